"""How well a model tracks a running product, and which of its irreps the state holds."""

from functools import partial
from typing import Any

import numpy as np

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Rows, Section
from grokscope.analyses.behaviour.outcome import Performance, find_outcome
from grokscope.analyses.irreps.results.states import RunningAccuracy, RunningAnalysis, StateIrrep
from grokscope.analyses.irreps.states import cosets, state
from grokscope.analyses.irreps.states.circuit import RunningCircuit
from grokscope.analyses.irreps.states.verdict import conclude
from grokscope.analyses.subject import SequenceSubject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow
from grokscope.models.recurrent import Recurrent
from grokscope.models.transformer import Transformer
from grokscope.results import SOLVED, Rate
from grokscope.tasks.base import Task
from grokscope.tasks.sequences.running.products import draw_sequences
from grokscope.tasks.sequences.running.task import RunningSpec, RunningTask
from grokscope.training.data import Sequences

_LONGER = 4  # times the training length
_NEW = 10  # times as many sequences as were trained on, from which a random one counts as unseen


class IrrepsInStates(Analyser):
    title, fields, judges = "The state", RunningAnalysis, True
    curves = {  # noqa: RUF012
        "history": (),
        "irrep_history": ("irrep", "share"),
        "stage_history": ("accuracy", "subgroup"),
    }
    columns = SweepColumns(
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

    def needs(self, task: Task) -> bool:
        return isinstance(task, RunningTask)

    def obstacle(self, subject: SequenceSubject) -> str | None:
        if isinstance(subject.model, Recurrent | Transformer):
            return None
        return "Its state is not analysed, which is known only in our own sequence models."

    def measure(self, subject: SequenceSubject, known: Known) -> Measured:
        circuit = self.circuit(subject)
        group, shares = circuit.group, state.irrep_shares(circuit)
        total, accuracy = min(1.0, sum(shares.values())), _accuracy(circuit, subject.step)
        last = accuracy.last
        seen: Any = {"unseen": last} if accuracy.is_unseen else {"train": last.value}
        assert known.curves
        fields = {
            "task": subject.task.name,
            "outcome": find_outcome(Performance(last.value, accuracy.chance, **seen)),
            "group": group.name,
            "order": group.order,
            "length": circuit.length,
            "accuracy": accuracy,
            "state_share": total,
            "irreps": [
                StateIrrep(
                    name=one.name,
                    dim=one.dim,
                    share=shares[one.name],
                    even_share=total * one.rank / (group.order - 1),
                )
                for one in group.irreps[1:]
            ],
            "stages": [*cosets.stages(group, known.curves.stage_history)],
        }
        patched = accuracy.from_mean_state
        return Measured(fields, shows_mechanism=patched is not None and patched.value >= SOLVED)

    def claims(self, result: RunningAnalysis, subject: Any, curves: Curves | None) -> Claims:
        return conclude(result)

    def at_step(self, subject: SequenceSubject, final: SequenceSubject) -> Rows:
        circuit, (tokens, products) = self.circuit(subject), self.circuit(final).sample
        predicted, late = circuit.predict(tokens), slice(circuit.length // 2, None)
        given, true = predicted[:, late].ravel(), products[:, late].ravel()
        subgroup = cosets.find_subgroup(circuit.group, given, true)
        shares = state.irrep_shares(circuit).items()
        return {
            "history": [{"all_accuracy": np.mean(predicted == products)}],
            "irrep_history": [{"irrep": name, "share": share} for name, share in shares],
            "stage_history": [
                {"accuracy": np.mean(given == true), "subgroup": np.array(subgroup, float).item()}
            ],
        }

    def section(
        self,
        result: RunningAnalysis,
        subject: SequenceSubject,
        curves: Curves | None,
        examples: Any,
    ) -> Section:
        from grokscope.analyses.irreps.states.page import section  # which loads Altair

        assert curves
        return section(result, self.circuit(subject), curves)

    def sweep_row(self, result: RunningAnalysis, curves: Curves) -> SweepRow:
        accuracy = result.accuracy
        row = {
            "last_accuracy": accuracy.last.value,
            "longer_accuracy": accuracy.longer and accuracy.longer.value,
            "state_share": result.state_share,
            "stage_orders": " ".join(str(stage.order) for stage in result.stages),
        }
        return SweepRow(row)

    def circuit(self, subject: SequenceSubject) -> RunningCircuit:
        task, spec = subject.task, subject.setup and subject.setup.spec
        assert isinstance(task, RunningTask)
        assert isinstance(spec, RunningSpec)
        make = partial(RunningCircuit, subject.model, task.group, spec.length, spec.batch_size)
        return subject.shared(RunningCircuit, make)


def _accuracy(circuit: RunningCircuit, steps: int) -> RunningAccuracy:
    def is_right(sequences: Sequences) -> np.ndarray:
        return np.asarray(circuit.predict(sequences.tokens) == sequences.labels)

    group, right, longer = circuit.group, is_right(circuit.sample), None
    if isinstance(circuit.model, Recurrent):
        longer = Rate.of(
            is_right(draw_sequences(group, _LONGER * circuit.length, 1000, (0, 4)))[:, -1]
        )
    return RunningAccuracy(
        last=Rate.of(right[:, -1]),
        is_unseen=group.order**circuit.length >= _NEW * steps * circuit.batch_size,
        by_position=right.mean(0).tolist(),
        longer=longer,
        from_mean_state=state.accuracy_from_mean_states(circuit),
        chance=1 / group.order,
        ceiling=1 / cosets.commutator_order(group),
    )
