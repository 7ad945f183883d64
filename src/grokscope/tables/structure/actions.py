"""Recognise a group that acts on points, and conjugation, where the points are its own elements."""

import numpy as np

from grokscope.groups.cayley import MAX_ORDER, Cayley, frozen, tabulate
from grokscope.tables.formula.expression import INPUT_NAMES
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure.describe import describe
from grokscope.tables.structure.fit import fit, name_group
from grokscope.tables.structure.result import Structure
from grokscope.tables.symmetry import has_repeats, positions


def find_action(table: PlainTable) -> Structure | None:
    """Return the structure if one input permutes the other, by permutations that form a group."""
    for acting, values in enumerate((table.values, table.values.T)):
        points = np.append(positions(table.value_labels, table.input_labels[1 - acting]), -1)
        acts = values.max(1) >= 0  # in a/b mod 15, only the units b do
        moves = points[values[acts]]
        if moves.min() >= 0 and not has_repeats(moves) and (found := _permutation_group(moves)):
            group, elements = found[0], np.full(len(values), -1)
            elements[acts] = found[1]
            conjugation = _conjugation(table, acting, group, elements)
            return conjugation or _action(table, acting, moves, group, elements)
    return None


def _permutation_group(moves: np.ndarray) -> tuple[Cayley, np.ndarray] | None:
    """Return the group of the distinct rows, and each row's element, if they are closed."""
    rows = [row.tobytes() for row in moves.astype(np.int64)]
    index = {row: i for i, row in enumerate(dict.fromkeys(rows))}
    if len(index) > MAX_ORDER or np.arange(moves.shape[1], dtype=np.int64).tobytes() not in index:
        return None

    def compose(first: bytes, second: bytes) -> bytes:
        return np.frombuffer(second, np.int64).take(np.frombuffer(first, np.int64)).tobytes()

    try:
        group = tabulate(list(index), compose, lambda row: str(index[row]))
    except KeyError:  # a product is not among the rows
        return None
    return group, np.array([index[row] for row in rows])


def _conjugation(
    table: PlainTable, acting: int, group: Cayley, elements: np.ndarray
) -> Structure | None:
    """Fit a b a⁻¹. Without a centre, each element is known by how it conjugates the others."""
    labels = table.input_labels[acting]
    if group.order != len(labels) or set(labels) != set(table.input_labels[1 - acting]):
        return None
    if elements.min() < 0:
        return None
    inputs = [group.inverses[elements[positions(one, labels)]] for one in table.input_labels]
    found = fit(table, group, inputs, "b*a*b^-1" if acting else "a*b*a^-1")
    return describe(table, found) if found else None


def _action(
    table: PlainTable, acting: int, moves: np.ndarray, group: Cayley, elements: np.ndarray
) -> Structure:
    named = name_group(group)
    elements = frozen(np.append(named.image, -1)[elements])
    points = frozen(np.arange(moves.shape[1]))
    action = np.empty((group.order, len(points)), np.int64)
    action[elements[elements >= 0]] = moves
    orbits = len(np.unique(action.min(0)))
    sentences = [
        f"It is an action: {INPUT_NAMES[acting]} is an element of {named.group.name}, of order "
        f"{group.order:,}, and moves {INPUT_NAMES[1 - acting]} among {len(points):,} points.",
        "Every point can reach every other." if orbits == 1 else f"There are {orbits:,} orbits.",
    ]
    if group.order < len(moves):
        sentences.append("Inputs that move all points in the same way count as one element.")
    return Structure(
        "action",
        tuple(sentences),
        named.group,
        named.name,
        inputs=(points, elements) if acting else (elements, points),
        outputs=frozen(positions(table.input_labels[1 - acting], table.value_labels)),
        action=frozen(action),
        acting_input=acting,
    )
