"""A recipe: the runs that it needs, and how to hold them against the paper."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from grokscope.papers.result import Claim
from grokscope.report.figure import Figure
from grokscope.spec import SORT, Settings

if TYPE_CHECKING:
    from grokscope.papers.bench import Bench

Findings: TypeAlias = Iterator[Claim | Figure]
Compare: TypeAlias = Callable[["Bench"], Findings]


class Wanted(NamedTuple):
    """A run, by what sets it apart from its preset."""

    task: str
    settings: Settings

    @property
    def shelf(self) -> str:
        """The sweep that holds it, for all recipes."""
        if self.task != SORT:
            return "groups"
        return "zero-layer" if self.settings.get("layers") == 0 else "sorters"


class Recipe(NamedTuple):
    name: str
    title: str
    compare: Compare
    runs: Sequence[Wanted]
    needs_curves: bool
    """If not, final weights suffice."""
    deep: bool
    note: str


def recipe(
    title: str, *runs: Wanted, curves: bool = False, deep: bool = False, note: str = ""
) -> Callable[[Compare], Recipe]:
    """Turn a function into a recipe of its name."""
    return lambda compare: Recipe(
        compare.__name__.replace("_", "-"), title, compare, runs, curves, deep, note
    )
