"""The product in a group that a network's own answers follow, whether or not they are right."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from jaxtyping import Bool, Int

from grokscope.groups import Group
from grokscope.models.folded import INPUT_NAMES
from grokscope.tasks.tables.task import FixedTask

Cells: TypeAlias = Int[np.ndarray, "examples inputs"]
Numbers: TypeAlias = Int[np.ndarray, "examples"]

_FEWEST_VOTES = 3  # examples that must agree before one entry of a map is changed


@dataclass(frozen=True, eq=False)
class Product:
    """Turn each input into an element, multiply those, and turn the result into a value."""

    group: Group
    inputs: tuple[np.ndarray, ...]
    """For each input, the element of each index, or -1 if it stands for none."""
    order: tuple[int, ...]
    """The inputs in the order in which they are multiplied."""
    outputs: np.ndarray
    """The value of each element, or -1 if no cell has that product."""
    otherwise: int | None = None
    """The value if some input stands for no element, as 0 does in multiplication."""

    def covers(self, cells: Cells) -> Bool[np.ndarray, "examples"]:
        return np.asarray(np.min(self.factors(cells), axis=0) >= 0)

    def factors(self, cells: Cells) -> list[Numbers]:
        return [elements[column] for elements, column in zip(self.inputs, cells.T, strict=True)]

    def results(self, cells: Cells) -> Numbers:
        """Return the product for each cell, all of which it must cover."""
        return self._multiply(self.factors(cells), self.order)

    def agreement(self, cells: Cells, answers: Numbers) -> float:
        return float(np.mean(self.outputs[self.results(cells)] == answers))

    def ignores(self, elements: Numbers) -> bool:
        """Whether multiplying by these elements leaves every value as it is."""
        return bool(np.all(self.outputs[self.group.table[elements]] == self.outputs))

    def fitted(self, cells: Cells, answers: Numbers) -> "Product":
        """Return the variant that gives most of these answers: it may subtract, or swap values."""
        inside = self.covers(cells)
        others, cells, answers = answers[~inside], cells[inside], answers[inside]
        if not len(cells):
            return self

        def agreement(one: Product) -> float:
            return one.agreement(cells, answers)

        # Votes come last, as they would also mend a wrong variant with a table of values.
        variants = [x for one in self._variants() for x in (one, one.shifted(cells, answers))]
        if agreement(best := max(variants, key=agreement)) > 0.5:
            variants = [best]
        best = max((one.outvoted(cells, answers) for one in variants), key=agreement)
        return replace(best, otherwise=int(np.bincount(others).argmax())) if len(others) else best

    def _variants(self) -> Iterator["Product"]:
        """Yield it with some inputs inverted, in its own order and in reverse."""
        inverses = np.append(self.group.inverses, -1)
        for order in [self.order, self.order[::-1]][: 1 if self.group.is_abelian else 2]:
            for inputs in itertools.product(*([one, inverses[one]] for one in self.inputs)):
                yield replace(self, inputs=inputs, order=order)

    def shifted(self, cells: Cells, answers: Numbers) -> "Product":
        """Multiply every result by the one element that fits best."""
        table, given = self.group.table, self.elements(answers)
        shifts = table[self.group.inverses[self.results(cells)], given][given >= 0]
        return replace(self, outputs=self.outputs[table[:, np.bincount(shifts, None, 1).argmax()]])

    def outvoted(self, cells: Cells, answers: Numbers) -> "Product":
        """Let the examples vote on each element's value, and then on each index's element."""
        table, inverses = self.group.table, self.group.inverses
        best = replace(self, outputs=_majority(self.outputs, self.results(cells), answers))
        is_known = best.elements(answers) >= 0
        known, given = cells[is_known], best.elements(answers)[is_known]
        for place, axis in enumerate(self.order if len(known) else ()):
            sides = self.order[:place], self.order[place + 1 :]
            before, after = (inverses[self._multiply(best.factors(known), x)] for x in sides)
            inputs, solved = [*best.inputs], table[table[before, given], after]
            inputs[axis] = _majority(inputs[axis], known[:, axis], solved)
            other = replace(best, inputs=tuple(inputs))
            best = max(best, other, key=lambda one: one.agreement(cells, answers))
        return best

    def elements(self, values: Numbers) -> Numbers:
        """Return an element that has each value, or -1."""
        elements = np.full(max(values.max(), self.outputs.max()) + 2, -1)
        elements[self.outputs] = np.arange(self.group.order)
        return np.asarray(elements[values])

    def _multiply(self, factors: Sequence[Numbers], order: Sequence[int]) -> Numbers:
        result = np.full(len(factors[0]), self.group.identity)
        for axis in order:
            result = self.group.table[result, factors[axis]]
        return result


def product_of(task: FixedTask) -> Product | None:
    """Return the task as a product in which each input is one factor, if it is one."""
    if task.is_group and (group := task.whole_group):
        elements = np.arange(group.order)
        return Product(group, (elements, elements), (0, 1), elements)
    found = task.table.structure
    factors = (found.word or "").split("*")
    is_plain = all(re.fullmatch(r"\w(\^-1)?", factor) for factor in factors)
    if found.group is None or found.outputs is None or found.kind == "monoid" or not is_plain:
        return None
    order = tuple(INPUT_NAMES.index(factor[0]) for factor in factors)
    if sorted(order) != [*range(task.values.ndim)]:
        return None
    inverses = np.append(found.group.inverses, -1)
    pairs = zip(INPUT_NAMES, found.inputs, strict=False)
    inputs = tuple(elements if name in factors else inverses[elements] for name, elements in pairs)
    return Product(found.group, inputs, order, np.asarray(found.outputs), found.absorbing)


def _majority(known: np.ndarray, keys: Numbers, votes: Numbers) -> np.ndarray:
    """Return a map with each entry replaced on which over half of that key's votes agree."""
    size = votes.max() + 1
    pairs, counts = np.unique(keys * size + votes, return_counts=True)
    wins = (counts >= _FEWEST_VOTES) & (2 * counts > np.bincount(keys)[pairs // size])
    result = known.copy()
    result[pairs[wins] // size] = pairs[wins] % size
    return result
