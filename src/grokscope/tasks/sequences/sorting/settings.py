"""The settings and hints that are particular to sorting."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field
from typing_extensions import TypedDict

from grokscope.spec import Count, Number, Schedule, Size, Whole
from grokscope.tasks.sequences.settings import ListSettings
from grokscope.tasks.sequences.sorting.lists import ListSampler
from grokscope.tasks.sequences.task import SequenceSpec

_Values: TypeAlias = Annotated[Whole, Field(ge=2, le=1024)]
_HardShare: TypeAlias = Annotated[Number, Field(ge=0, le=0.9)]


class SortingSettings(ListSettings, total=False):
    positional: bool
    """Sorting: give the model a positional embedding, as by default if the length is fixed."""
    repeats: bool
    """Sorting: let a list hold a value more than once."""
    hard_share: _HardShare
    """Sorting: the share of training lists that are drawn from narrow ranges."""


class SortingHints(TypedDict, total=False):
    length: Size
    """A sorter's list length, or the greatest length of a built-in task."""
    min_length: Size
    """The least length, if they vary."""
    values: _Values
    """How many values a sorter or a built-in task has."""
    repeats: bool
    """Whether a sorter is meant for lists with repeats."""
    start: bool
    """Whether a sorter's input begins with a START token."""
    mid: Count
    """The token that stands between a sorter's list and its answer."""


class SortingRunSpec(SequenceSpec):
    task: Literal["sort"] = "sort"
    min_length: Size | None = None
    values: _Values
    repeats: bool
    positional: bool
    hard_share: _HardShare
    half_life: Size | None = None
    """None for the paper's schedule, which cuts the rate on a plateau."""

    @property
    def sampler(self) -> ListSampler:
        return ListSampler(self.length, self.values, self.repeats, self.min_length, self.split_seed)

    @property
    def has_positions(self) -> bool:
        return self.positional and super().has_positions

    @property
    def schedule(self) -> Schedule:
        return Schedule(half_life=self.half_life, cuts_on_plateau=not self.half_life)
