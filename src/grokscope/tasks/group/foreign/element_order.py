"""Which group a foreign model multiplies in, and how it numbers the elements.

A wrong order of elements makes every analysis show noise, so accuracy is checked before all else.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from grokscope import groups
from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.groups.cayley import MAX_ORDER, Table
from grokscope.groups.identify import identify, isomorphism
from grokscope.groups.latin import MOST_WRONG, Numbering, mend, normalise
from grokscope.groups.orders import known_orders
from grokscope.interop.layout import Candidate
from grokscope.interop.prompts import Shape
from grokscope.interop.reading import Reader, answers, answers_to, far_above_chance
from grokscope.interop.search import labels_of, sample_inputs, table_error, usual_tables
from grokscope.models.network import Network
from grokscope.results import SOLVED, percent

_SAMPLE = 4096  # pairs on which an order is tried
_CLEARLY = 0.02  # by how much a less likely order must be more accurate
_NEARLY_LATIN = 0.6  # as `table_error` measures it


class Fit(NamedTuple):
    candidate: Candidate
    group: Group
    numbering: Numbering | None
    """None if the model numbers the elements as the group does."""
    notes: list[str]

    @property
    def table(self) -> Table:
        """The right answers, in the model's own numbering."""
        return _renumbered(self.group, self.numbering) if self.numbering else self.group.table


def as_named(reader: Reader, group: Group) -> Fit:
    """Take the likeliest reading that has the group's order, however badly it fits."""
    if candidate := reader.likeliest(_shape(group)):
        return Fit(candidate, group, None, [])
    other = reader.likeliest()
    count = f"{other.tokens.shape.classes} elements" if other else "no room for the elements"
    raise GrokscopeError(
        f"The model has {count}, but {group.name} has {group.order}. Name another group, or none, "
        "or say where they lie in its vocabulary with input_offset and output_offset."
    )


def find_fit(reader: Reader, group: Group | None, train_mask: Table | None = None) -> Fit:
    """Try the group's known orders, and then read the table off the model's answers."""
    accuracy, best = 0.0, None
    if group:
        own = table_error(lambda _: [group.table], lambda _: train_mask)
        candidate = reader.likeliest(_shape(group))
        if not candidate or own(candidate.build()) > _CLEARLY:
            tables = [_renumbered(group, Numbering(x, x, x)) for _, x in known_orders(group)]
            error = table_error(lambda _: tables, lambda _: train_mask, or_latin=True)
            candidate = reader.search(error, _shape(group))
        if candidate:
            accuracy, best = _best_known_order(candidate, group)
            if accuracy >= 1 - MOST_WRONG:
                return best
            if recovered := _from_answers(candidate, group):
                return recovered
            if far_above_chance(accuracy, 1 / group.order) and not candidate.tokens.is_trimmed:
                return best

    error = table_error(lambda shape: [*usual_tables(shape).values()], or_latin=True)
    has_the_order = best and not best.candidate.tokens.is_trimmed
    any_size = None if has_the_order else reader.search(error)
    if any_size and (recovered := _from_answers(any_size, group)):
        return recovered
    if any_size and (modulus := _modulus_of_product(any_size.build())):
        raise GrokscopeError(
            f"The model multiplies mod {modulus}, which is no group because 0 has no inverse. Give "
            f'task="a*b mod {modulus}". For a prime, input_offset=1, output_offset=1 drops 0.'
        )
    if not group:
        likeliest = reader.likeliest()
        raise reader.failure(
            "The model fits no group: its predictions are not a multiplication table, even with a "
            "few entries mended. If it has not grokked, name its group or task. "
            + (reader.assumptions(likeliest) if likeliest else "")
        )
    assumed = reader.assumptions(as_named(reader, group).candidate)
    raise reader.failure(
        f"The model fits no group. On {group.name} it gets at most {percent(accuracy)} right in "
        f"any known order of the elements, where guessing gets {percent(1 / group.order)}, and its "
        f"predictions are no group's table. {assumed} Correct that with template, input_offset "
        "and output_offset. To analyse it all the same, such as for a control, use as_is."
    )


def _shape(group: Group) -> Shape:
    return Shape((group.order, group.order), group.order)


def _renumbered(group: Group, numbering: Numbering) -> Table:
    table = np.empty_like(group.table)
    table[np.ix_(numbering.left, numbering.right)] = numbering.out[group.table]
    return table


def _best_known_order(candidate: Candidate, group: Group) -> tuple[float, Fit]:
    pairs = sample_inputs(group.table, None, _SAMPLE)
    found = answers_to(candidate.build(), pairs)
    highest, best = 0.0, Fit(candidate, group, None, [])
    for k, (name, numbers) in enumerate(known_orders(group)):
        note = f"The model does not fit {group.name} as numbered here. It fits in {name}."
        fit = Fit(candidate, group, Numbering(numbers, numbers, numbers), [note]) if k else best
        accuracy = float((found == labels_of(fit.table, pairs)).double().mean())
        if not k or accuracy > highest + _CLEARLY or accuracy >= SOLVED:
            highest, best = accuracy, fit
        if highest >= SOLVED:
            break
    return highest, best


def _from_answers(candidate: Candidate, named: Group | None) -> Fit | None:
    """Mend the table of the model's answers into a group's, if it is nearly one."""
    network = candidate.build()
    if network.sizes != (network.classes,) * 2 or not 1 < network.classes <= MAX_ORDER:
        return None
    if table_error(lambda _: [], or_latin=True)(network) > _NEARLY_LATIN:
        return None
    found = answers(network)
    if (table := mend(found)) is None:
        return None
    return _identify_table(candidate, table, int((table != found).sum()), named)


def _modulus_of_product(network: Network) -> int | None:
    product = usual_tables(Shape(network.sizes, network.classes)).get("*")
    is_product = product is not None and table_error(lambda _: [product])(network) < MOST_WRONG
    return network.classes if is_product else None


def _identify_table(candidate: Candidate, latin: Table, mended: int, named: Group | None) -> Fit:
    fixes = f", with {mended:,} mended by associativity" if mended else ""
    notes = [
        f"The table was read off the model's own predictions{fixes}. Accuracy is measured against "
        "that recovered table, and not against the data that the model was trained on."
    ]
    # If one vocabulary serves throughout, the identity is the element that is its own square.
    squares = np.flatnonzero(latin.diagonal() == np.arange(len(latin)))
    found, numbering = normalise(latin, squares[0] if len(squares) else 0)
    name = identify(found)
    if not (group := named or (name and groups.group(name))):
        notes.append("The group has no familiar name, so its elements keep the model's numbers.")
        return Fit(
            candidate, groups.group(found.table), numbering, notes + _renumbering_note(numbering)
        )

    for words, numbers in known_orders(group) if group.order == len(latin) else ():
        natural, by_output = normalise(latin, numbers[group.identity])
        if np.array_equal(natural.table[np.ix_(numbers, numbers)], numbers[group.table]):
            notes.append(f"It is {group.name}, with the outputs in {words}.")
            return Fit(
                candidate, group, by_output.reindexed(numbers), notes + _renumbering_note(by_output)
            )
    if (images := isomorphism(group, found)) is None:
        raise GrokscopeError(
            f"The model multiplies in {name or 'an unfamiliar group'}, of order {found.order}, and "
            f"not in {group.name}, of order {group.order}. Name that group, or none."
        )
    notes.append(f"It is {group.name}, with the elements in no known order.")
    if alike := _swappable_irreps(group):
        notes.append(
            f"Irrep names hold only up to the group's automorphisms, which may permute {alike}."
        )
    return Fit(candidate, group, numbering.reindexed(images), notes + _renumbering_note(numbering))


def _renumbering_note(numbering: Numbering) -> list[str]:
    if all(np.array_equal(side, numbering.out) for side in numbering):
        return []
    return [
        "Its inputs are numbered differently from its outputs, as in subtraction, division or "
        "separate vocabularies. They were renumbered to make the operation the group's product."
    ]


def _swappable_irreps(group: Group) -> str:
    """Name the irreps that an automorphism may swap: those alike on elements of each order."""
    keys = {
        irrep.name: np.sort(irrep.character.round(6) + 1j * group.element_orders).tobytes()
        for irrep in group.irreps
    }
    counts = Counter(keys.values())
    names = [name for name, key in keys.items() if counts[key] > 1]
    return ", ".join(names[:4]) + " and others" * (len(names) > 4)
