"""Which group a foreign model multiplies in, and how it numbers the elements.

A wrong order of elements makes every analysis show noise, so accuracy is checked before all else.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from grokscope import groups
from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.groups.cayley import MAX_ORDER, Table
from grokscope.groups.identify import identify, isomorphism
from grokscope.groups.latin import MOST_WRONG, Numbering, mend, normalise
from grokscope.groups.orders import known_orders
from grokscope.interop.candidates import Candidate
from grokscope.models.network import Network
from grokscope.results import SOLVED, percent
from grokscope.tasks.group.analysis.scoring import pair_blocks
from grokscope.tasks.group.analysis.verdict import far_above_chance

_SAMPLE = 4096  # pairs on which an order is tried
_CLEARLY = 0.02  # by how much a less likely reading must be more accurate


class Fit(NamedTuple):
    candidate: int
    group: Group
    numbering: Numbering | None
    """None if the model numbers the elements as the group does."""
    notes: list[str]


def as_named(candidates: Sequence[Candidate], group: Group) -> Fit:
    for i, candidate in enumerate(candidates):
        if candidate.order == group.order and not candidate.is_trimmed:
            return Fit(i, group, None, [])
    raise GrokscopeError(
        f"The model has {candidates[0].order} elements, but {group.name} has {group.order}. Name "
        "another group, or none."
    )


def find_fit(candidates: Sequence[Candidate], group: Group | None) -> Fit:
    accuracy, best = _best_known_order(candidates, group) if group else (0.0, None)
    if best and accuracy >= 1 - MOST_WRONG:
        return best
    for i, candidate in enumerate(candidates):
        predictions = _predictions(candidate.build())
        if predictions is not None and (table := mend(predictions)) is not None:
            return _identify_table(i, table, int((table != predictions).sum()), group)
    if not group:
        raise GrokscopeError(
            "The model fits no group: its predictions are not a multiplication table, even with a "
            f"few entries mended. If it has not grokked, name its group. {_assumptions(candidates)}"
        )
    as_named(candidates, group)
    if (
        best
        and far_above_chance(accuracy, group.order)
        and not candidates[best.candidate].is_trimmed
    ):
        return best
    raise GrokscopeError(
        f"The model fits no group. On {group.name} it gets at most {percent(accuracy)} right in "
        f"any known order of the elements, where guessing gets {percent(1 / group.order)}, and its "
        f"predictions are no group's table. {_assumptions(candidates)} To analyse it all the same, "
        "such as for a control, use as_is."
    )


def _assumptions(candidates: Sequence[Candidate]) -> str:
    return " ".join(candidates[0].notes) or "It may be untrained."


def _best_known_order(candidates: Sequence[Candidate], group: Group) -> tuple[float, Fit | None]:
    n, best = group.order, None
    a, b = np.divmod(np.random.default_rng(0).permutation(n * n)[:_SAMPLE], n)
    highest = 0.0
    for i, candidate in enumerate(candidates):
        if candidate.order != n:
            continue
        network = candidate.build()
        for k, (name, numbers) in enumerate(known_orders(group)):
            logits = network.run(torch.from_numpy(numbers[a]), torch.from_numpy(numbers[b])).logits
            accuracy = float(np.mean(_answers(logits) == numbers[group.table[a, b]]))
            if not best or accuracy > highest + _CLEARLY or accuracy >= SOLVED:
                note = f"The model does not fit {group.name} as numbered here. It fits in {name}."
                renumbered = Fit(i, group, Numbering(numbers, numbers, numbers), [note])
                highest, best = accuracy, renumbered if k else Fit(i, group, None, [])
            if highest >= SOLVED:
                return highest, best
    return highest, best


def _answers(logits: torch.Tensor) -> np.ndarray:
    if not logits.isfinite().all():
        raise GrokscopeError("The model's logits hold NaN or infinity, so it has no analysis.")
    return logits.argmax(1).numpy()


def _predictions(network: Network) -> Table | None:
    """Return the table of answers, or None if a few rows are far from a Latin square."""
    n = network.classes
    elements = torch.arange(n, device="cpu")
    rows = [network.run(0 * elements + a, elements).logits for a in range(0, n, n // 8 + 1)]
    distinct = np.mean([len(set(_answers(row))) for row in rows]) / n
    if not 1 < n <= MAX_ORDER or distinct < 1 - 2 * MOST_WRONG:
        return None
    blocks = [_answers(network.run(a, b).logits) for a, b in pair_blocks(np.ones((n, n), bool))]
    return np.concatenate(blocks).reshape(n, n)


def _identify_table(candidate: int, latin: Table, mended: int, named: Group | None) -> Fit:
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
