"""The analysis of a sorter, as a typed value. None stands for what does not apply."""

import builtins
from typing import Literal, TypeAlias

import pandas as pd
from pydantic import Field

from grokscope.analyses.behaviour.lengths import HasLengths
from grokscope.results import Certificate, ModelVerdict, Rate, Result
from grokscope.tasks.sequences.sorting.sorter import ForwardPass

Role: TypeAlias = Literal["copies", "suppresses copies", "idle", "unclear"]
SharingKind: TypeAlias = Literal["split", "partly split", "single", "redundant", "joint", "mixed"]


class Accuracy(Result):
    """Under greedy decoding, with 95% intervals."""

    list: float
    token: float
    all: float
    """The same as `list`, under the name that every sequence task uses."""
    test: float | None
    """On those of the lists that were kept out of training."""
    unseen: Rate | None = None
    """The same, with its interval and count."""
    longer: float | None = None
    list_interval: tuple[float, float]
    token_interval: tuple[float, float]
    teacher_forced: float
    """By token, when the model is given the right answer so far. The paper reports this."""
    lists: int
    held_out: bool | None
    """Whether all these lists were kept out of training. None if that is not known."""
    by_length: builtins.list[Rate]
    """By list, from the shortest length up."""


class Failure(Result):
    given: list[int]
    written: list[int]


class HardCase(Result):
    name: str
    accuracy: Rate
    in_task: bool
    """Whether the model was meant for such lists."""
    failures: list[Failure]


class EqualValues(Result):
    """Attention to the value just written, on lists with a repeat."""

    when_due: float
    """To all its copies in the list, when it has to be written again."""
    when_done: float
    by_position: list[float | None]
    """To one copy of a repeated value, by its place in the list."""


class Interventions(Result):
    """Lists sorted, with one head changed."""

    intact: float
    ablated: float
    ideal_pattern: float
    uniform_pattern: float


class SortingHead(Result):
    layer: int
    head: int
    lists: int
    """The number of full-length lists on which it is measured, given the right answer so far."""
    ordering_score: float
    """Its mean attention to the list's copies of the value that is to be written next."""
    chance: float
    """The score of uniform attention."""
    top_share: float
    """How often its strongest attention is there."""
    mid_to_minimum: float
    by_step: list[float]
    """The score for each value of the answer."""
    by_position: list[float]
    """The score, by the place of that value in the list."""
    by_rank: dict[int, float]
    """Attention to one value, by how many places after the next one it comes in the answer."""
    by_distance: dict[int, float]
    """Attention to one value, by how much larger it is than the one just written."""
    equal_values: EqualValues | None
    interventions: Interventions


class HeadRole(Result):
    """One head's part in the work. Lists of numbers are by the value that is to be written."""

    head: int
    role: Role
    values: list[int]
    """The values that it copies, and that need this head and no other."""
    copying: list[float]
    """What it adds to the right logit by attending to that value more than by chance."""
    ablated: list[float | None]
    """How often the value is right without this head. None if the value was too rare to tell."""
    ablated_entropy: float


class Sharing(Result):
    """How the heads of a one-layer model share the work."""

    kind: SharingKind
    heads: list[HeadRole]
    redundant: list[int]
    """The values that can do without any one head."""
    joint: list[int]
    """The values that need several heads."""
    entropy: float
    """The mean entropy of the intact model's predictions, in nats."""


class Corruption(Result):
    name: str
    accuracy: Rate | None
    token_only: Rate | None
    """With the other tokens at their usual positions."""
    shift_only: Rate | None
    """With the usual tokens, at the shifted positions."""
    example: Failure | None
    """Its `given` is the whole prompt."""


class ZeroLayer(Result):
    """A model that sees only the last token and its position. The figures are exact."""

    accuracy: float
    """Teacher-forced, by token."""
    optimum: float
    successors: list[int]
    """What it most often writes after each value, and last after MID."""


class SortingCertificate(Certificate):
    by_step: list[float] = Field(default_factory=list)
    """At full length, the share of lists on which each value is proven, given the earlier ones."""
    unrefined: float | None = None
    """The bound before failing cases were split."""
    counterexamples: list[Failure] = Field(default_factory=list)
    """Lists from the unproven cases that the model really gets wrong."""


class SortingAnalysis(ModelVerdict, HasLengths):
    """How well a transformer sorts, and how. See docs/reference/sorting.md."""

    task: Literal["sort"] = "sort"
    length: int
    min_length: int
    values: int
    repeats: bool
    start: int | None
    mid: int
    forward_pass: ForwardPass
    """How the network whose weights were analysed relates to the user's model."""
    accuracy: Accuracy
    failures: list[Failure]
    hard_cases: list[HardCase]
    heads: list[SortingHead]
    sharing: Sharing | None
    """For a model that sorts with one layer of several heads."""
    corruptions: list[Corruption]
    zero_layer: ZeroLayer | None
    certificate: SortingCertificate

    def table(self) -> pd.DataFrame:
        """One row for each head."""
        fields = ["layer", "head", "ordering_score", "chance", "top_share", "mid_to_minimum"]
        rows = [dict(head) | dict(head.interventions) for head in self.heads]
        table = pd.DataFrame(rows, columns=[*fields, *Interventions.model_fields])
        return table.set_index(["layer", "head"])

    def _summary(self) -> pd.DataFrame | None:
        return self.table() if self.heads else None
