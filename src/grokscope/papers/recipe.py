"""A recipe: the runs that it needs, and how to compare them with the paper."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from grokscope.figures.figure import Figure
from grokscope.papers.context import RecipeContext
from grokscope.papers.request import RunRequest
from grokscope.papers.result import Claim

Findings: TypeAlias = Iterator[Claim | Figure]
Compare: TypeAlias = Callable[[RecipeContext], Findings]


class PaperSize(NamedTuple):
    """What replaces a recipe's runs and note under the paper preset."""

    runs: Sequence[RunRequest]
    note: str


class Recipe(NamedTuple):
    name: str
    title: str
    compare: Compare
    runs: Sequence[RunRequest]
    needs_curves: bool
    """Whether it needs curves across training, and not only the final weights."""
    deep: bool
    note: str
    paper: PaperSize | None
    """If this is given, `runs` are smaller than the paper's."""
    credit: str
    """The source of the printed values, if it is not the group paper or the sorting paper."""

    def at_paper_size(self) -> "Recipe":
        if not self.paper:
            return self
        return self._replace(runs=self.paper.runs, note=self.paper.note, paper=None)


def recipe(
    title: str,
    *runs: RunRequest,
    curves: bool = False,
    deep: bool = False,
    note: str = "",
    paper: PaperSize | None = None,
    credit: str = "",
) -> Callable[[Compare], Recipe]:
    """Turn a function into a recipe of its name."""

    def make(compare: Compare) -> Recipe:
        name = compare.__name__.replace("_", "-")
        return Recipe(name, title, compare, runs, curves, deep, note, paper, credit)

    return make
