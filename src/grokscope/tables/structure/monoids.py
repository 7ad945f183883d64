"""Split a monoid into its largest groups, one around each idempotent."""

import math
from collections.abc import Callable

import numpy as np

from grokscope.groups.cayley import Cayley, frozen
from grokscope.tables.laws import Laws
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure.fit import NamedGroup, name_group
from grokscope.tables.structure.result import MonoidClass, Structure, Undecided
from grokscope.tables.symmetry import as_operation, positions

_LISTED = 8  # classes named in a sentence


def find_monoid(table: PlainTable, get_laws: Callable[[], Laws]) -> Structure | None:
    """Return the structure if the table is full, associative and has an identity."""
    if table.n_undefined or (operation := as_operation(table)) is None:
        return None
    laws = get_laws()
    if laws.identity is None or laws.associative is False:
        return None
    if laws.associative is None:
        raise Undecided("it is a monoid, because the check of associativity reached its limit")
    labels, elements = table.input_labels[0], np.arange(len(operation))
    idempotents = _idempotent_powers(operation)
    in_a_group = operation[elements, idempotents] == elements
    is_multiplication = labels == tuple(map(str, elements)) and np.array_equal(
        operation, np.outer(elements, elements) % len(elements)
    )
    indices = [positions(labels, other) for other in (*table.input_labels, table.value_labels)]
    named: dict[bytes, NamedGroup] = {}  # many classes may have one table
    classes = {}
    for identity in np.unique(idempotents).tolist():
        members = np.flatnonzero(in_a_group & (idempotents == identity))
        product = np.searchsorted(members, operation[np.ix_(members, members)])
        if (key := product.tobytes()) not in named:
            named[key] = name_group(Cayley(product))
        name = f"identity {labels[identity]}"
        if is_multiplication:
            name = f"gcd(a, {len(labels)}) = {math.gcd(identity, len(labels))}"
        classes[labels[identity]] = _class(name, named[key], members, indices)
    units = classes[laws.identity]
    ordered = sorted(classes.values(), key=lambda one: (-one.group.order, one.members[0]))
    sentences = _sentences(ordered, int(np.sum(~in_a_group)), len(labels), is_multiplication)
    return Structure("monoid", sentences, units.group, units.group_name, classes=tuple(ordered))


def _idempotent_powers(operation: np.ndarray) -> np.ndarray:
    """Return the one idempotent among the powers of each element."""
    elements = powers = np.arange(len(operation))
    while not (is_idempotent := operation[powers, powers] == powers).all():
        powers = np.where(is_idempotent, powers, operation[powers, elements])
    return powers


def _class(
    name: str, named: NamedGroup, members: np.ndarray, indices: list[np.ndarray]
) -> MonoidClass:
    by_element = members[np.argsort(named.image)]
    inputs = [np.full(len(index), -1, np.int32) for index in indices[:-1]]
    for elements, index in zip(inputs, indices, strict=False):
        elements[index[by_element]] = np.arange(len(members))
    outputs = frozen(indices[-1][by_element])
    return MonoidClass(name, named.group, named.name, tuple(map(frozen, inputs)), outputs)


def _sentences(
    classes: list[MonoidClass], outside: int, size: int, is_multiplication: bool
) -> tuple[str, ...]:
    sentences = ["It is a monoid: associative, with an identity, but not a group."]
    if classes[0].group.order == 1:
        return (*sentences, "Every group inside it has one element, so irreps say nothing of it.")
    listed = ", ".join(f"{one.group.name} ({one.name})" for one in classes[:_LISTED])
    listed += f" and {len(classes) - _LISTED:,} more" if len(classes) > _LISTED else ""
    if not outside:
        return (*sentences, f"It is made of {len(classes):,} groups: {listed}.")
    cause = f", because {size} is divisible by a square" if is_multiplication else ""
    return (
        *sentences,
        f"The largest groups inside it are {listed}.",
        f"They leave out {outside:,} of its {size:,} elements{cause}: no higher power of such an "
        "element returns to it.",
    )
