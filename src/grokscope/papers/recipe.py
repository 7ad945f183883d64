"""A recipe: the runs that it needs, and how to compare them with the paper."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from grokscope.papers.context import RecipeContext
from grokscope.papers.request import RunRequest
from grokscope.papers.result import Claim
from grokscope.report.figure import Figure

Findings: TypeAlias = Iterator[Claim | Figure]
Compare: TypeAlias = Callable[[RecipeContext], Findings]


class Recipe(NamedTuple):
    name: str
    title: str
    compare: Compare
    runs: Sequence[RunRequest]
    needs_curves: bool
    """Whether it needs curves across training, and not only the final weights."""
    deep: bool
    note: str


def recipe(
    title: str, *runs: RunRequest, curves: bool = False, deep: bool = False, note: str = ""
) -> Callable[[Compare], Recipe]:
    """Turn a function into a recipe of its name."""
    return lambda compare: Recipe(
        compare.__name__.replace("_", "-"), title, compare, runs, curves, deep, note
    )
