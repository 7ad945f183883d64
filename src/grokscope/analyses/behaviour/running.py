"""What the answers of a model of running products show besides its accuracy."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Rows, Section
from grokscope.analyses.behaviour.confidence import answer_logits
from grokscope.analyses.behaviour.coset_stages import Stage, commutator_order, find_subgroup, stages
from grokscope.analyses.behaviour.sequences import SequenceAccuracy, SequenceAnalysis
from grokscope.analyses.subject import SequenceSubject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow
from grokscope.groups import Group
from grokscope.results import SOLVED, Rate, Result, percent
from grokscope.tasks.base import Task
from grokscope.tasks.sequences.examples import SequenceExamples
from grokscope.tasks.sequences.running.task import RunningTask

_NEAR = 0.15  # of the ceiling
_AT_EACH_STEP = 1000  # sequences


class RunningAccuracy(SequenceAccuracy):
    last: Rate
    """At the last position of a sequence of the training length."""
    is_unseen: bool
    """Whether the sequences were kept out of training."""
    by_position: list[float]
    from_mean_state: Rate | None = None
    """On four further elements, when the state is first replaced by the mean for its product."""
    chance: float
    """At one position: 1 / |G|."""
    ceiling: float
    """1 / |[G, G]|: the most that a model can get on long sequences if it ignores their order."""

    @property
    def guessed(self) -> float:
        return max(self.chance ** len(self.by_position), 1 / self.sequences)


class StateIrrep(Result):
    name: str
    dim: int
    share: float
    """Of the variance of the state after the last element."""
    even_share: float
    """The same if every product had a direction of its own, so that no irrep was preferred."""


class RunningAnalysis(SequenceAnalysis):
    """How far a model tracks a running product. See docs/reference/sequences.md."""

    group: str
    order: int
    length: int
    accuracy: RunningAccuracy
    stages: list[Stage]
    state_share: float | None = None
    """The share of the state's variance that is a function of the product."""
    irreps: list[StateIrrep] = Field(default_factory=list)

    def table(self) -> pd.DataFrame:
        """Return one row for each irrep but the trivial one."""
        rows = pd.DataFrame([dict(one) for one in self.irreps], columns=[*StateIrrep.model_fields])
        return rows.set_index("name").rename_axis("irrep")


class RunningProducts(Analyser):
    title, fields = "Positions and stages", RunningAnalysis
    curves = {"stage_history": ("accuracy", "subgroup")}  # noqa: RUF012
    columns = SweepColumns(
        {
            "last_accuracy": Column(
                "Last position", ".2%", chart=("Right at the last position", "~%")
            )
        }
    )

    def needs(self, task: Task) -> bool:
        return isinstance(task, RunningTask)

    def measure(self, subject: SequenceSubject, known: Known) -> Measured:
        group, examples = _group(subject), subject.samples.fresh
        is_right = _predicted(subject, examples) == examples.targets
        accuracy = {
            "last": Rate.of(is_right[:, -1]),
            "is_unseen": subject.samples.is_unseen,
            "chance": 1 / group.order,
            "by_position": is_right.mean(0).tolist(),
            "ceiling": 1 / commutator_order(group),
        }
        history = known.curves and known.curves.get("stage_history")
        found = [*stages(group, history)] if isinstance(history, pd.DataFrame) else []
        about = {"group": group.name, "order": group.order, "length": is_right.shape[1]}
        return Measured({**about, "accuracy": accuracy, "stages": found})

    def claims(self, result: RunningAnalysis, subject: Any, curves: Curves | None) -> Claims:
        return Claims([*_positions(result), *map(_stage, result.stages)])

    def at_step(self, subject: SequenceSubject, final: SequenceSubject) -> Rows:
        examples = final.samples.fresh[:_AT_EACH_STEP]
        late = slice(examples.tokens.shape[1] // 2, None)
        given, true = (
            x[:, late].ravel() for x in (_predicted(subject, examples), examples.targets)
        )
        subgroup = np.array(find_subgroup(_group(subject), given, true), float).item()
        return {"stage_history": [{"accuracy": np.mean(given == true), "subgroup": subgroup}]}

    def section(self, result: RunningAnalysis, subject: Any, curves: Any, examples: Any) -> Section:
        from grokscope.figures import charts  # a sweep's workers need no Altair
        from grokscope.figures.figure import Figure
        from grokscope.figures.plot import number

        rows = [*enumerate(result.accuracy.by_position, 1)]
        x = number("position", "Position", axis={"tickMinStep": 1})
        plot = charts.scatter(
            pd.DataFrame(rows, columns=["position", "value"]),
            {"x": x, "y": charts.value_axis("Accuracy", "%", (0, 1))},
        )
        caption = "Each dot is a position. Later ones need more of the sequence."
        task = f"After each element of the group {result.group}, name the product of all so far."
        formation = [_COSETS, *map(_stage, result.stages)] if result.stages else []
        return Section(
            {"learned": [Figure("by_position", plot, caption)]},
            sentences={"task": [task], "learned": _positions(result), "formation": formation},
        )

    def sweep_row(self, result: RunningAnalysis, curves: Curves) -> SweepRow:
        orders = " ".join(str(stage.order) for stage in result.stages)
        return SweepRow({"last_accuracy": result.accuracy.last.value, "stage_orders": orders})


_COSETS = (
    "A model may first learn the product q only up to a subgroup H. It then answers with any "
    "element of the coset Hq, and is right once in as many times as H has elements. The test for "
    "that is from Zhang and Li (2026)."
)


def _group(subject: SequenceSubject) -> Group:
    assert isinstance(subject.task, RunningTask)
    return subject.task.group


def _predicted(subject: SequenceSubject, examples: SequenceExamples) -> np.ndarray:
    """The sequences are of one length, so the batches keep their order."""
    batches = answer_logits(subject, examples)
    order = _group(subject).order
    return np.concatenate([logits[..., :order].argmax(-1) for _, logits in batches])


def _positions(result: RunningAnalysis) -> list[str]:
    accuracy, chance = result.accuracy, result.accuracy.chance
    sentences = [
        f"At the last position it is right on {percent(accuracy.last.value)} of "
        f"{accuracy.last.count:,} sequences, where guessing gets {percent(chance)}."
    ]
    if accuracy.last.value >= SOLVED:
        return sentences
    solved = next(i for i, share in enumerate(accuracy.by_position) if share < SOLVED)
    sentences.append(
        f"It stays above {SOLVED:.0%} for the first {solved} of {result.length} positions."
        if solved
        else f"It is below {SOLVED:.0%} from the first position."
    )
    if accuracy.ceiling < 1:
        is_near = abs(accuracy.last.value / accuracy.ceiling - 1) <= _NEAR
        is_near &= accuracy.ceiling > chance  # or guessing gets as much
        sentences.append(
            "On long sequences, a model that ignores their order can get at most "
            f"{percent(accuracy.ceiling)}.{' That is about what this one gets.' if is_near else ''}"
        )
    return sentences


def _stage(stage: Stage) -> str:
    when = f"From step {stage.first_step:,} to {stage.last_step:,}"
    when = f"At step {stage.first_step:,}" if stage.first_step == stage.last_step else when
    return (
        f"{when}, in the second half of a sequence, its answers gave only the product's coset of "
        f"{stage.name}, a subgroup of {stage.order} elements."
    )
