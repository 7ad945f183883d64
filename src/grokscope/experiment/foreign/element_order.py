"""Which group a foreign model multiplies in, and how it numbers the elements.

A wrong order of elements makes every analysis show noise, so accuracy is checked before all else.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.groups.cayley import Elements, Table
from grokscope.groups.identify import identify, isomorphism
from grokscope.groups.latin import MOST_WRONG, Numbering, mend, normalise
from grokscope.groups.names import parse_name
from grokscope.groups.orders import known_orders
from grokscope.groups.permutations import are_cycles
from grokscope.interop.evidence import far_above_chance
from grokscope.interop.layout import Candidate
from grokscope.interop.operations import Operation, answers_to, is_beyond_luck, recognise
from grokscope.interop.prompts import Shape
from grokscope.interop.reading import TOKEN_HINTS, Reader
from grokscope.interop.search import FITS, labels_of, sample_inputs, table_error, task_error
from grokscope.results import SOLVED, percent
from grokscope.tables import group_specs
from grokscope.tasks.tables.group import GroupTask
from grokscope.tasks.tables.task import FixedTask

_SAMPLE = 4096  # pairs on which an order is tried
_CLEARLY = 0.02  # by how much a less likely order must be more accurate


class Fit(NamedTuple):
    candidate: Candidate
    task: FixedTask
    numbering: Numbering | None = None
    """None if the model numbers the elements as the task does."""
    notes: Sequence[str] = ()
    instead: Operation | None = None
    """Another task, which the model does in place of that one."""

    @property
    def table(self) -> Table:
        """The right answers, in the model's own numbering."""
        values = self.task.values
        return _renumbered(values, self.numbering) if self.numbering else values


def _is_from_table(group: Group) -> bool:
    """Whether the user gave its table. A name or permutations leave the elements' order open."""
    with suppress(GrokscopeError):
        return not np.array_equal(parse_name(group.name).build().table, group.table)
    return not (group.name.startswith(("<", f"G{group.order}-")) and are_cycles(group.labels))


def as_named(reader: Reader, task: GroupTask) -> Fit:
    """Take the likeliest reading that has the group's order, however badly it fits."""
    if candidate := reader.likeliest(_shape(group := task.group)):
        return Fit(candidate, task)
    other = reader.likeliest()
    count = f"{other.tokens.shape.classes} elements" if other else "no room for the elements"
    raise GrokscopeError(
        f"The model has {count}, but {group.name} has {group.order}. Name another group, or none, "
        "or say where they lie in its vocabulary with input_offset and output_offset."
    )


def fit_group(reader: Reader, task: GroupTask, mask: Table | None) -> Fit:
    """Find how a model reads this group. A formula or a table is tried in its own order alone."""
    group = task.group
    is_numbered = task.is_numbered or _is_from_table(group)
    candidate = reader.likeliest(_shape(group))
    if (
        candidate
        and table_error(lambda _: [group.table], lambda _: mask)(candidate.build()) <= FITS
    ):
        return Fit(candidate, GroupTask(group))
    orders = [*itertools.islice(known_orders(group), 1 if is_numbered else None)]
    tables = [_renumbered(group.table, Numbering(x, x, x)) for _, x in orders]
    accuracy = 0.0
    if candidate := reader.search(task_error(tables, mask), _shape(group)):
        accuracy, best = _best_order(candidate, group, orders)
        if accuracy >= 1 - MOST_WRONG:
            return best
        if operation := recognise(candidate.build()):
            shuffled = None if is_numbered else as_group(candidate, operation, group)
            return shuffled or Fit(candidate, GroupTask(group), instead=operation)
        if far_above_chance(accuracy, 1 / group.order) and not candidate.tokens.is_trimmed:
            return best
    if (not candidate or candidate.tokens.is_trimmed) and (other := _other_group(reader)):
        raise GrokscopeError(
            f"The model multiplies in {other.name}, of order {other.order}, and not in "
            f"{group.name}, of order {group.order}. Name that group, or none."
        )
    orders_tried = "" if is_numbered else " in any known order of the elements"
    raise reader.failure(
        f"The model fits no group. On {group.name} it gets at most {percent(accuracy)} right"
        f"{orders_tried}, where guessing gets {percent(1 / group.order)}, and its predictions are "
        f"no group's table. {as_named(reader, task).candidate.description} Correct that with "
        f"{TOKEN_HINTS}. To analyse it all the same, such as for a control, use as_is."
    )


def _other_group(reader: Reader) -> Group | None:
    """Return the group whose table the model's answers nearly are, if there is one."""
    candidate = reader.search(task_error())
    operation = candidate and recognise(candidate.build())
    if candidate and operation and is_beyond_luck(operation.table):
        fit = as_group(candidate, operation, None)
        return fit and fit.task.whole_group
    return None


def _shape(group: Group) -> Shape:
    return Shape((group.order, group.order), group.order)


def _renumbered(products: Table, numbering: Numbering) -> Table:
    table = np.empty_like(products)
    table[np.ix_(numbering.left, numbering.right)] = numbering.out[products]
    return table


def _best_order(
    candidate: Candidate, group: Group, orders: Sequence[tuple[str, Elements]]
) -> tuple[float, Fit]:
    pairs = sample_inputs(group.table, None, _SAMPLE)
    found = answers_to(candidate.build(), pairs)
    highest, best = 0.0, Fit(candidate, GroupTask(group))
    for k, (name, numbers) in enumerate(orders):
        note = f"The model does not fit {group.name} as numbered here. It fits in {name}."
        fit = (
            Fit(candidate, GroupTask(group), Numbering(numbers, numbers, numbers), [note])
            if k
            else best
        )
        accuracy = float((found == labels_of(fit.table, pairs)).double().mean())
        if not k or accuracy > highest + _CLEARLY or accuracy >= SOLVED:
            highest, best = accuracy, fit
        if highest >= SOLVED:
            break
    return highest, best


def as_group(candidate: Candidate, operation: Operation, named: Group | None) -> Fit | None:
    """Return the group that an operation is, if one numbering serves its inputs and its outputs.

    Subtraction is a group's table with the inputs renumbered, and so is addition that is off by
    one. Neither is the group's product.
    """
    latin = operation.table
    if latin.ndim != 2 or (latin < 0).any() or mend(latin) is not latin:
        return None
    # The identity is the element that is its own square.
    squares = np.flatnonzero(latin.diagonal() == np.arange(len(latin)))
    found, numbering = normalise(latin, squares[0] if len(squares) else 0)
    if not np.array_equal(found.table, latin):
        return None
    name = identify(found)
    if not (group := named or (name and group_specs.group(name))):
        note = "The group has no familiar name, so its elements keep the model's numbers."
        return Fit(candidate, GroupTask(group_specs.group(latin)), notes=[note])
    for words, numbers in known_orders(group):
        if np.array_equal(
            latin, _renumbered(group.table, one := Numbering(numbers, numbers, numbers))
        ):
            return Fit(
                candidate,
                GroupTask(group),
                one,
                [f"It is {group.name}, with the elements in {words}."],
            )
        natural, _ = normalise(latin, numbers[group.identity])
        if np.array_equal(
            natural.table, _renumbered(group.table, one)
        ):  # a constant factor is added
            return None
    if (images := isomorphism(group, found)) is None:
        return None
    notes = [f"It is {group.name}, with the elements in an order that was read off its answers."]
    if alike := _swappable_irreps(group):
        notes.append(
            f"Irrep names hold only up to the group's automorphisms, which may permute {alike}."
        )
    return Fit(candidate, GroupTask(group), numbering.reindexed(images), notes)


def _swappable_irreps(group: Group) -> str:
    """Name the irreps that an automorphism may swap: those alike on elements of each order."""
    keys = {
        irrep.name: np.sort(irrep.character.round(6) + 1j * group.element_orders).tobytes()
        for irrep in group.irreps
    }
    counts = Counter(keys.values())
    names = [name for name, key in keys.items() if counts[key] > 1]
    return ", ".join(names[:4]) + " and others" * (len(names) > 4)
