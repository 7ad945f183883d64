"""Try each kind of structure in turn, the most specific first."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from grokscope.groups.cayley import MAX_ORDER
from grokscope.tables.laws import Laws, find_laws
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure import residues
from grokscope.tables.structure.abelian import fit_abelian
from grokscope.tables.structure.actions import find_action
from grokscope.tables.structure.core import Core, merge, set_aside
from grokscope.tables.structure.describe import describe
from grokscope.tables.structure.fit import Fit
from grokscope.tables.structure.many_to_one import fit_many_to_one
from grokscope.tables.structure.monoids import find_monoid
from grokscope.tables.structure.products import fit_product
from grokscope.tables.structure.result import Structure, Undecided
from grokscope.tables.structure.translations import fit_whole_group
from grokscope.tables.structure.unused import has_gaps, of_used_inputs, unused_inputs
from grokscope.tables.structure.words import fit_given_word, fit_short_word
from grokscope.tables.symmetry import has_repeats

Search: TypeAlias = Callable[[], Fit | Structure | None]

_NOT_FOUND = "The search could not find a structure."
_TRIED_WITH_TWO = (
    "It looked for a monoid, a group action, and a group's table under any relabelling.",
    "Two cases were tried only in their common forms: a word in a group, and part of a group's "
    "table in which several elements share a value.",
)
_NEEDS_EVERY_CELL = "it has another structure, because the other tests need every cell"
_TRIED_WITH_MORE = ("Only products in a group, with each input as one factor, were tried.",)


def find_structure(table: PlainTable, get_laws: Callable[[], Laws]) -> Structure:
    """Return what a table is. Whatever is reported has been checked on every defined cell."""
    unused = unused_inputs(table.values)
    if unused and not fit_given_word(table):
        return of_used_inputs(table, unused, lambda rest: _search(rest, partial(find_laws, rest)))
    found = _search(table, get_laws)
    return describe(table, found) if isinstance(found, Fit) else found


def _search(table: PlainTable, get_laws: Callable[[], Laws]) -> Fit | Structure:
    doubts = []
    for search in _searches(table, get_laws):
        try:
            if (found := search()) is not None:
                return found
        except Undecided as doubt:
            doubts.append(f"Could not tell whether {doubt}.")
    if doubts:
        return Structure("none", (_NOT_FOUND, *doubts), settled=False)
    tried = _TRIED_WITH_TWO if len(table.shape) == 2 else _TRIED_WITH_MORE
    return Structure("none", (_NOT_FOUND, *tried))


def _searches(table: PlainTable, get_laws: Callable[[], Laws]) -> Iterator[Search]:
    arity, core = len(table.shape), set_aside(table.values)
    if table.named_group and arity == 2 and not unused_inputs(table.values):
        yield partial(
            fit_product, table, core, table.named_group, np.arange(table.named_group.order)
        )
    yield partial(fit_given_word, table)
    yield partial(_find_trivial, table)
    if not (core.is_full or core.is_overdetermined):
        yield partial(_give_up, "it has any, because so few cells would fit a group by chance")
        return
    has_product = not unused_inputs(core.values)
    if has_product:
        yield partial(residues.fit_values, table, core)
    yield partial(residues.fit_formula_part, table)
    if arity > 2:
        yield partial(_fit_from_slice, table, core)
        if has_gaps(table):
            yield partial(_give_up, _NEEDS_EVERY_CELL)
        return
    if has_product and core.is_full:
        yield partial(residues.fit_shifts, table, core)
    if has_product:
        yield partial(_fit_one_to_one, table, core)
    yield partial(find_monoid, table, get_laws)
    yield partial(fit_short_word, table)
    yield partial(find_action, table)
    if has_gaps(table):
        yield partial(_give_up, _NEEDS_EVERY_CELL)
    if has_product and core.is_full:
        yield partial(residues.fit_powers, table)
        yield partial(fit_many_to_one, table, merge(core, overlap=1))


def _give_up(doubt: str) -> None:
    raise Undecided(doubt)


def _find_trivial(table: PlainTable) -> Structure | None:
    if len(table.shape) == 1:
        return Structure("none", ("It has one input, so there is no operation to look for.",))
    return None


def _fit_one_to_one(table: PlainTable, core: Core) -> Fit | None:
    """Fit h(f(a) g(b)) with h one-to-one. Two rows that agree in one cell are then one element."""
    core = merge(core, overlap=1)
    if has_repeats(core.values) or has_repeats(core.values.T):
        return None
    if core.n_values <= MAX_ORDER and (found := fit_whole_group(table, core)):
        return found
    if core.is_full and core.values.shape == (core.n_values,) * 2:
        return None  # a Latin square inside a group's table is a whole group's, relabelled
    if not core.is_overdetermined:
        raise Undecided(
            "it is part of a group's table, because too few of its values repeat to show one"
        )
    if found := fit_abelian(table, core):
        return found
    raise Undecided(
        "it is part of the table of a group that is not abelian, because that search needs one "
        "input to cover the group, with few empty cells"
    )


def _fit_from_slice(table: PlainTable, core: Core) -> Fit | None:
    """Find the group with all but two inputs fixed, and then fit a product of all inputs in it."""
    slices = core.values.reshape(*core.values.shape[:2], -1)
    values = slices[:, :, np.sum(slices >= 0, axis=(0, 1)).argmax()]
    labels = tuple(tuple(map(str, range(size))) for size in values.shape)
    pair = PlainTable(table.name, values, labels, table.value_labels)
    if unused_inputs(values) or not (found := _fit_one_to_one(pair, set_aside(values))):
        return None
    if found.absorbing is not None:
        return None  # a product has no constant lines besides those that were set aside already
    reached = np.flatnonzero(found.outputs >= 0)
    elements = np.full(table.n_values, -1)
    elements[found.outputs[reached]] = reached
    if elements[core.values[core.values >= 0]].min() < 0:
        raise Undecided("it is a product in a group, because two inputs do not give every value")
    return fit_product(table, core, found.group, elements)
