"""The analysis of a model of running products, as the shared code calls it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from grokscope.models.recurrent import Recurrent
from grokscope.report.page import Page
from grokscope.results import Rate
from grokscope.runs.records import Origin
from grokscope.tasks.base import Analyser
from grokscope.tasks.running import cosets, state
from grokscope.tasks.running.circuit import RunningCircuit, draw_sequences
from grokscope.tasks.running.page import page
from grokscope.tasks.running.result import (
    RunningAccuracy,
    RunningAnalysis,
    RunningCurves,
    StateIrrep,
)
from grokscope.tasks.running.verdict import conclude
from grokscope.tasks.sweep_row import Column, SweepColumns, SweepRow
from grokscope.training.data import Sequences

_LONGER = 4  # times the training length
_NEW = 10  # times as many sequences as were trained on, from which a random one counts as unseen


class RunningAnalyser(Analyser):
    activity = "computes running products"
    analysis_type, curves_type = RunningAnalysis, RunningCurves
    sweep_columns = SweepColumns(
        {
            "last_accuracy": Column(
                "Last position",
                ".2%",
                terminal="last",
                chart=("Right at the last position", "~%"),
                sentence="accuracy at the last position",
            ),
            "longer_accuracy": Column("4 times as long", ".2%"),
            "state_share": Column("Product's share of the state", ".1%"),
        },
        accuracy="last_accuracy",
        averages_all_runs=True,  # a transformer's ceiling is a result
    )

    def curves(
        self, circuits: Iterable[tuple[int, RunningCircuit]], final: RunningCircuit
    ) -> RunningCurves:
        (tokens, products), late = final._sample, slice(final._length // 2, None)
        history, irreps, stages = [], [], []
        for step, circuit in circuits:
            predicted = circuit.predict(tokens)
            history.append((step, np.mean(predicted == products)))
            irreps += [(step, *share) for share in state.irrep_shares(circuit).items()]
            given, true = predicted[:, late].ravel(), products[:, late].ravel()
            stages.append(
                (step, np.mean(given == true), cosets.find_subgroup(final.group, given, true))
            )
        return RunningCurves(
            pd.DataFrame(history, columns=["step", "all_accuracy"]),
            pd.DataFrame(irreps, columns=["step", "irrep", "share"]),
            pd.DataFrame(stages, columns=["step", "accuracy", "subgroup"]).astype(
                {"subgroup": float}
            ),
        )

    def explain(
        self, circuit: RunningCircuit, curves: RunningCurves, notes: Sequence[str], *, deep: bool
    ) -> RunningAnalysis:
        group, shares = circuit.group, state.irrep_shares(circuit)
        total = min(1.0, sum(shares.values()))
        measured = RunningAnalysis(
            task=f"running {group.name}",
            group=group.name,
            order=group.order,
            length=circuit._length,
            accuracy=_accuracy(circuit, int(curves.history["step"].max())),
            state_share=total,
            irreps=[
                StateIrrep(
                    name=one.name,
                    dim=one.dim,
                    share=shares[one.name],
                    even_share=total * one.rank / (group.order - 1),
                )
                for one in group.irreps[1:]
            ],
            stages=[*cosets.stages(group, curves.stage_history)],
            notes=[*notes],
            deep=deep,
            # The verdict is drawn from all of the above.
            outcome="unfitted",
            explained=False,
            headline="",
            findings=[],
            warnings=[],
        )
        return measured.model_copy(update=conclude(measured))

    def page(
        self,
        analysis: RunningAnalysis,
        circuit: RunningCircuit,
        curves: RunningCurves,
        origin: Origin,
        examples: Sequence[Any],
    ) -> Page:
        return page(analysis, circuit, curves, origin)

    def sweep_row(self, analysis: RunningAnalysis, tables: Mapping[str, pd.DataFrame]) -> SweepRow:
        accuracy = analysis.accuracy
        row = {
            "outcome": analysis.outcome,
            "generalised": analysis.outcome == "generalised",
            "explained": analysis.explained,
            "last_accuracy": accuracy.last.value,
            "longer_accuracy": accuracy.longer and accuracy.longer.value,
            "state_share": analysis.state_share,
            "stage_orders": " ".join(str(stage.order) for stage in analysis.stages),
        }
        return SweepRow(row, tables["history"].set_index("step"))


def _accuracy(circuit: RunningCircuit, steps: int) -> RunningAccuracy:
    def is_right(sequences: Sequences) -> np.ndarray:
        return np.asarray(circuit.predict(sequences.tokens) == sequences.labels)

    group, right, longer = circuit.group, is_right(circuit._sample), None
    if isinstance(circuit._model, Recurrent):
        longer = Rate.of(
            is_right(draw_sequences(group, _LONGER * circuit._length, 1000, (0, 4)))[:, -1]
        )
    return RunningAccuracy(
        last=Rate.of(right[:, -1]),
        is_unseen=group.order**circuit._length >= _NEW * steps * circuit._batch_size,
        by_position=right.mean(0).tolist(),
        longer=longer,
        from_mean_state=state.accuracy_from_mean_states(circuit),
        chance=1 / group.order,
        ceiling=1 / cosets.commutator_order(group),
    )
