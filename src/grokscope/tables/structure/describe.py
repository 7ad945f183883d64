"""Decide whether a fit is a group, a group in disguise or a word, and say so in sentences."""

import numpy as np

from grokscope.tables.formula.expression import INPUT_NAMES
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure.fit import Fit, fit, largest_order
from grokscope.tables.structure.result import Structure
from grokscope.tables.symmetry import positions

_MAP_NAMES = "fgkl"


def describe(table: PlainTable, found: Fit) -> Structure:
    """Return the structure that a fit shows."""
    name = f"{found.group.name}, of order {found.group.order:,}"
    if own := _as_group(table, found):
        claim = "Its defined cells agree with" if table.n_undefined else "It is"
        sentences = [f"{claim} the table of the group {name}."]
        return own.as_structure("group", sentences + _formulas(own))
    if found.word == "a*b" and len(table.shape) == 2:
        is_whole = all(_count(elements) == found.group.order for elements in found.inputs)
        first = (
            f"It is {'the' if is_whole else 'part of the'} table of the group {name}, in disguise: "
            "the value is h(f(a) * g(b)), where * is the group's operation."
        )
        sentences = [first, *_formulas(found), *_remarks(table, found)]
        if not is_whole:
            sentences.append(
                f"Only groups of order at most {largest_order(table):,} were considered, because "
                "any table is part of a large enough group's."
            )
        return found.as_structure("disguised_group", sentences)
    word = found.word.replace("*", "+") if found.frequencies_of else found.word
    relabelled = "" if _keeps_labels(table, found) else ", after relabelling"
    first = f"It is the word {word} in the group {name}{relabelled}."
    return found.as_structure("word", [first, *_formulas(found), *_remarks(table, found)])


def _as_group(table: PlainTable, found: Fit) -> Fit | None:
    """Return the fit through one isomorphism, if inputs and values are one group's elements."""
    group, labels = found.group, table.input_labels[0]
    if found.word != "a*b" or table.shape != (group.order,) * 2:
        return None
    first, columns = found.inputs[0], positions(table.input_labels[1], labels)
    if columns.min() < 0 or _count(first) < group.order:
        return None
    # Prefer the elements' own names or order. Else use f(x) f(e)⁻¹, where e is the identity.
    candidates = [positions(labels, group.labels), np.arange(group.order)]
    own_values = positions(labels, table.value_labels)[columns]
    left_products = found.outputs[group.table[np.ix_(first, found.inputs[1])]]
    for identity in np.flatnonzero((left_products == own_values).all(1))[:1]:
        shifted = group.table[first, group.inverses[first[identity]]]
        candidates.insert(0 if found.logarithm_base else 2, shifted)
    for elements in candidates:
        own = fit(table, group, [elements, elements[columns]]) if elements.min() >= 0 else None
        if own and np.array_equal(own.outputs[elements], positions(labels, table.value_labels)):
            is_same = all(map(np.array_equal, own.inputs, found.inputs))
            return found if is_same else own
    return None


def _keeps_labels(table: PlainTable, found: Fit) -> bool:
    labels = found.group.labels
    reached = np.flatnonzero(found.outputs >= 0)
    return all(labels[g] == table.value_labels[found.outputs[g]] for g in reached) and all(
        np.array_equal(elements, positions(own, labels))
        for name, elements, own in zip(INPUT_NAMES, found.inputs, table.input_labels, strict=False)
        if name in found.word
    )


def _formulas(found: Fit) -> list[str]:
    named = list(zip(_MAP_NAMES, INPUT_NAMES, found.input_formulas, strict=False))
    sentences = []
    if any(formula not in (None, name) for _, name, formula in named):
        maps = " and ".join(f"{f}({name}) = {formula}" for f, name, formula in named if formula)
        sentences.append(f"Here {maps}, mod {found.group.order}.")
    if found.logarithm_base:
        sentences.append(f"Elements are discrete logarithms to the base {found.logarithm_base}.")
    return sentences


def _remarks(table: PlainTable, found: Fit) -> list[str]:
    sentences = []
    if found.absorbing is not None:
        label = table.value_labels[found.absorbing]
        sentences.append(f"The inputs that always give {label} are set aside.")
    merged = [
        f"{_count(elements):,} for {name}"
        for name, elements in zip(INPUT_NAMES, found.inputs, strict=False)
        if name in found.word and _count(elements) < np.sum(elements >= 0)
    ]
    if merged:
        sentences.append(f"Merging inputs that act alike leaves {' and '.join(merged)}.")
    if not found.is_one_to_one:
        sentences.append("Several elements give the same value, so another group may fit too.")
    return sentences


def _count(elements: np.ndarray) -> int:
    return len(np.unique(elements[elements >= 0]))
