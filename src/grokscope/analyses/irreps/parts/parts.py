"""The groups in a table, each with the cells and logits on which its characters can be tested."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from grokscope.analyses.causal.examples import Examples
from grokscope.groups import Group
from grokscope.tables.formula.evaluate import evaluate
from grokscope.tables.formula.expression import INPUT_NAMES
from grokscope.tables.formula.parser import parse
from grokscope.tables.structure import MonoidClass, Structure
from grokscope.tables.symmetry import positions
from grokscope.tables.table import Table

MOST_CLASSES = 16
"""Of a monoid's classes, only this many are analysed."""

_MOST_LOGITS, _MOST_PREDICTIONS = 2**22, 2**24  # beyond these, cells and results are sampled


@dataclass(frozen=True, eq=False)
class Part:
    """The cells whose value comes from one group. Each has a result: an element, or a point.

    Attributes:
        name: The group's name, or for a monoid the name of the class.
        group: The group.
        inputs: For each input, the element of each index, or -1 if it is not in the group.
        results: The result of each cell, or -1 if the cell is not in this part.
        moves: `moves[g, r]` is the result to which the element g moves the result r.
        outputs: The value index of each result, or -1 if no cell has it.
        point_input: In an action, the input whose `inputs` are points and not elements.
        is_product: Whether each input is one factor, and so holds the same irreps as the logits.
    """

    name: str
    group: Group
    inputs: tuple[np.ndarray, ...]
    results: Int[np.ndarray, "*sizes"]
    moves: Int[np.ndarray, "order results"]
    outputs: Int[np.ndarray, "results"]
    point_input: int | None = None
    is_product: bool = True

    @cached_property
    def own(self) -> "Part":
        """The same part, on only the cells whose inputs all lie in the group."""
        results = self.results.copy()
        for axis, elements in enumerate(self.inputs):
            np.moveaxis(results, axis, 0)[elements < 0] = -1
        return self if np.array_equal(results, self.results) else replace(self, results=results)

    @cached_property
    def logits(self) -> Int[np.ndarray, "logits"]:
        """The value indices that this part can give, in increasing order."""
        return np.unique(self.outputs[self.outputs >= 0])

    @cached_property
    def sample(self) -> Int[np.ndarray, "cells"]:
        """The flat indices of its cells, or of a fixed random sample if they are too many."""
        rng, results = np.random.default_rng(0), self.results.ravel()
        most = max(1, _MOST_PREDICTIONS // (len(self.group.irreps) * len(self.logits)))
        chosen = rng.permutation(np.unique(results[results >= 0]))[:most]
        cells = rng.permutation(np.flatnonzero(np.isin(results, chosen)))
        return cells[: _MOST_LOGITS // len(self.logits)]

    def examples(self, most: int | None = None) -> Examples:
        """Return the sample's cells, each with its value as the target."""
        cells = self.sample[:most]
        inputs = (torch.from_numpy(x.copy()) for x in np.unravel_index(cells, self.results.shape))
        targets = torch.from_numpy(self.outputs[self.results.flat[cells]]).long()
        return Examples(tuple(inputs), targets)

    @cached_property
    def predictions(self) -> Float[Tensor, "irreps results logits"]:
        """For each result in the sample, each irrep's part of one-hot logits, centred.

        If the values are the elements, it is χ(r c⁻¹) rank / (order dim) for the logit c.
        """
        group = self.group
        weights = [
            irrep.character * irrep.rank / (group.order * irrep.dim) for irrep in group.irreps
        ]
        characters, results = torch.from_numpy(np.stack(weights)), self.results.flat[self.sample]
        # The results that no cell has go to one more column, which is then dropped.
        columns = np.where(
            self.outputs < 0, len(self.logits), self.logits.searchsorted(self.outputs)
        )
        empty = characters.new_zeros(len(characters), len(self.logits) + 1)
        rows = [
            empty.index_add(1, torch.from_numpy(columns[self.moves[:, result]]), characters)
            for result in np.unique(results)
        ]
        stacked = torch.stack(rows, 1)[..., :-1]
        return stacked - stacked.mean(2, keepdim=True)


@lru_cache(maxsize=1)
def find_parts(table: Table) -> tuple[Part, ...]:
    """Return the parts that have at least two values. That of `structure.group` comes first."""
    structure = table.structure
    if structure.kind == "monoid":
        identity = positions([table.laws.identity or ""], table.value_labels)
        classes = sorted(structure.classes, key=lambda one: identity not in one.outputs)
        parts = [_of_class(table, one) for one in classes[:MOST_CLASSES] if one.group.order > 1]
    else:
        parts = [part] if (part := _of_structure(table, structure)) else []
    return tuple(part for part in parts if len(part.logits) > 1)


def _of_class(table: Table, one: MonoidClass) -> Part:
    elements = np.full(table.n_values, -1)
    elements[one.outputs] = np.arange(one.group.order)
    results = elements[table.values]
    return Part(one.name, one.group, one.inputs, results, one.group.table, one.outputs)


def _of_structure(table: Table, structure: Structure) -> Part | None:
    group, inputs, outputs = structure.group, structure.inputs, structure.outputs
    if group is None or outputs is None:
        return None
    if structure.action is not None:
        points = np.full(table.n_values + 1, -1)  # the last is for undefined cells
        points[outputs] = np.arange(len(outputs))
        point_input = 0 if structure.acting_input else 1
        results = points[table.values]
        return Part(group.name, group, inputs, results, structure.action, outputs, point_input)
    word = structure.word or ""
    results = np.where(table.values >= 0, evaluate(parse(word)[0], group, inputs), -1)
    is_product = sorted(word.split("*")) == [*INPUT_NAMES[: len(inputs)]]
    return Part(group.name, group, inputs, results, group.table, outputs, is_product=is_product)
