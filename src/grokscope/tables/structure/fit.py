"""Check proposed maps into a group against a whole table. Every search ends here."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups import Group, named_group
from grokscope.groups.cayley import MAX_ORDER, Cayley, frozen, powers
from grokscope.groups.identify import identify, isomorphism
from grokscope.groups.names import parse_name
from grokscope.groups.specs import as_group
from grokscope.tables.formula.evaluate import evaluate
from grokscope.tables.formula.expression import INPUT_NAMES
from grokscope.tables.formula.parser import parse
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure.result import Kind, Structure


class NamedGroup(NamedTuple):
    """A group in the order that its name gives, and the new number of each original element."""

    group: Group
    name: str | None
    image: np.ndarray


@dataclass(frozen=True)
class Fit:
    """Maps that reproduce every defined cell of a table. The fields are those of `Structure`."""

    group: Group
    group_name: str | None
    word: str
    inputs: tuple[np.ndarray, ...]
    outputs: np.ndarray
    absorbing: int | None
    input_formulas: tuple[str | None, ...]
    frequencies_of: str | None = None
    logarithm_base: int | None = None

    @property
    def is_one_to_one(self) -> bool:
        """Whether different products always give different values."""
        reached = self.outputs[self.outputs >= 0]
        return len(np.unique(reached)) == len(reached)

    def as_structure(self, kind: Kind, sentences: Sequence[str]) -> Structure:
        return Structure(kind, tuple(sentences), **vars(self))


def largest_order(table: PlainTable) -> int:
    """Return the largest order searched. Any table is part of a large enough group's, trivially."""
    return min(sum(table.shape) - 1, MAX_ORDER)


def name_group(found: Cayley) -> NamedGroup:
    """Return the familiar form of a group, or the group itself if it has none."""
    same = np.arange(found.order)
    if isinstance(found, Group):
        with suppress(GrokscopeError):
            if parse_name(found.name).name == found.name:
                return NamedGroup(found, found.name, same)
    if name := identify(found):
        named = named_group(name)
        if np.array_equal(named.table, found.table):
            return NamedGroup(named, named.name, same)
        if found.is_abelian:  # `isomorphism` backtracks, which is slow with many cyclic factors
            return NamedGroup(named, named.name, _by_basis(named)[np.argsort(_by_basis(found))])
        if (image := isomorphism(found, named)) is not None:
            return NamedGroup(named, named.name, image)
    return NamedGroup(
        found if isinstance(found, Group) else as_group(Cayley(found.table)), None, same
    )


def _by_basis(abelian: Cayley) -> np.ndarray:
    """List an abelian group's elements by their coordinates in its cyclic factors, largest first.

    The next factor is the largest cyclic subgroup that meets the span so far in the identity alone.
    """
    span = np.array([abelian.identity])
    is_spanned = np.arange(abelian.order) == abelian.identity
    for g in np.argsort(-abelian.element_orders, kind="stable").tolist():
        if not is_spanned[g] and not is_spanned[(cycle := powers(abelian, g))[1:]].any():
            span = abelian.table[np.ix_(span, cycle)].ravel()
            is_spanned[span] = True
    return span


def product_word(order: Sequence[int]) -> str:
    return "*".join(INPUT_NAMES[axis] for axis in order)


def read_outputs(values: np.ndarray, products: np.ndarray, order: int) -> np.ndarray | None:
    """Return the value of each product, or None if one product has two values.

    An extra last entry holds the value of the cells that are set aside.
    """
    defined = values >= 0
    values, products = values[defined], products[defined]
    outputs = np.full(order + 1, -1, np.int32)
    outputs[products] = values
    return outputs if np.array_equal(outputs[products], values) else None


def fit(
    table: PlainTable, found: Cayley, inputs: Sequence[np.ndarray], word: str | None = None
) -> Fit | None:
    """Return the fit if the table's value depends only on the word in these elements of a group.

    The word defaults to the product of all inputs. An input of -1 is set aside.
    """
    word = word or product_word(range(len(inputs)))
    outputs = read_outputs(table.values, evaluate(parse(word)[0], found, inputs), found.order)
    if outputs is None:
        return None
    named = name_group(found)
    image = np.append(named.image, -1)
    return Fit(
        named.group,
        named.name,
        word,
        tuple(frozen(image[elements]) for elements in inputs),
        frozen(outputs[np.argsort(named.image)].astype(np.int64)),
        int(outputs[-1]) if outputs[-1] >= 0 else None,
        input_formulas=(None,) * len(inputs),
    )
