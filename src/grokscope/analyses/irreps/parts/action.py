"""The neurons of an MLP on a group that moves points. In conjugation the points are its elements.

The hypothesis is that each neuron belongs to one irrep ρ, and has two directions u and v in it:

    it reads   uᵀρ(g)v   of the element g,
    it reads   vᵀφ(x)    of the point x,
    it writes  uᵀψ(c)    to the logit of the point c,

where φ and ψ turn with the group: φ(gx) = ρ(g)φ(x). It may also read and write a constant for each
orbit. Summed over directions, the product of the three is ψ(c)ᵀφ(gx), a function of the answer.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from grokscope.analyses.causal.edits import Edit, Weights
from grokscope.analyses.causal.engine import run
from grokscope.analyses.causal.scoring import score_logits
from grokscope.analyses.irreps.accounts.folded_weights import FoldedWeights
from grokscope.analyses.irreps.accounts.fourier import COPIES, rank_one_parts
from grokscope.analyses.irreps.accounts.neuron_by_neuron import LEAST_FIT
from grokscope.analyses.irreps.parts.parts import Part, find_parts
from grokscope.analyses.irreps.results.parts import ActionFit, ActionIrrep, Removals
from grokscope.analyses.irreps.spectrum import ratio, spectrum_of
from grokscope.groups import Group
from grokscope.models.folded import INPUT_NAMES
from grokscope.models.network import Network
from grokscope.results import SOLVED
from grokscope.tables.table import Table

_MOST_CELLS = 2**20
_TIE = 1e-9
_FITS = 0.8  # of the logits
_GAIN, _LEAST_GAIN = 0.5, 0.01  # over shuffled elements: of what they leave, and of the logits
_NECESSARY = 0.25  # the most accuracy left by a removal, on the way from guessing to 100%


class Action(NamedTuple):
    group: Group
    acting_input: int
    elements: Int[Tensor, "tokens"]
    values: Int[Tensor, "tokens points"]

    @classmethod
    def of(cls, table: Table) -> Self | None:
        """Return the action that the table is, if it is one and has no empty cell."""
        structure, parts = table.structure, find_parts(table)
        if structure.kind not in ("action", "word") or len(table.shape) != 2:
            return None
        for axis, values in enumerate((table.values, table.values.T)) if parts else ():
            group, elements = parts[0].group, parts[0].inputs[axis]
            if axis != parts[0].point_input and _is_action(group, elements, values):
                return cls(group, axis, torch.tensor(elements).long(), torch.tensor(values).long())
        return None

    @property
    def orbits(self) -> tuple[Int[Tensor, "points"], Int[Tensor, "points"]]:
        """The orbit of each point and of each value, named by the least value in it."""
        of_points = self.values.amin(0)
        return of_points, of_points[self.values[0].argsort()]

    def push(self, weights: Tensor, on_points: Tensor) -> Float[Tensor, "points neurons"]:
        """Move a function of the points by each element, and add the results with these weights."""
        return _weighted_sum(weights, on_points, self.values.argsort(1))

    def pull(self, weights: Tensor, on_values: Tensor) -> Float[Tensor, "points neurons"]:
        """Apply the transpose of `push`."""
        return _weighted_sum(weights, on_values, self.values)


class _Weights(NamedTuple):
    element: Float[Tensor, "tokens neurons"]
    point: Float[Tensor, "points neurons"]
    output: Float[Tensor, "points neurons"]


def fit_action(network: Network, table: Table) -> ActionFit | None:
    """Test the hypothesis. Return None unless this is a one-layer MLP on an action."""
    if not (table.values.size <= _MOST_CELLS and (model := network.mlp())):
        return None
    if not (action := Action.of(table)):
        return None
    layer = FoldedWeights.of(model)
    sides = (layer.right, layer.left) if action.acting_input else (layer.left, layer.right)
    real = _Weights(*sides, layer.unembed.T)
    scorer = _Scorer(layer, action, find_parts(table)[0])
    in_irreps, is_own = _parts_in_irreps(action, real)
    share, accuracy, _ = scorer(_idealise(action, real, in_irreps))

    order = torch.from_numpy(np.random.default_rng(0).permutation(action.group.order))
    shuffled = action._replace(elements=order[action.elements])
    control = scorer(_idealise(action, real, _parts_in_irreps(shuffled, real)[0])).share
    removed = {
        name: scorer(real._replace(**{name: whole - part})).accuracy
        for name, whole, part in zip(_Weights._fields, real, in_irreps, strict=True)
    }
    guess = len(np.unique(action.orbits[0])) / action.values.shape[1]
    is_needed = max(removed.values()) <= guess + _NECESSARY * (1 - guess)
    beats_control = share - control >= max(_GAIN * (1 - control), _LEAST_GAIN)
    return ActionFit(
        element=INPUT_NAMES[action.acting_input],
        point=INPUT_NAMES[1 - action.acting_input],
        irreps=[*_irreps(action, real, in_irreps, is_own, scorer)],
        neurons=is_own.shape[1],
        parameters=_parameter_count(action, is_own),
        logit_fve=share,
        shuffled_fve=control,
        kept_accuracy=accuracy,
        removed_accuracy=Removals(**removed),
        orbit_accuracy=guess,
        passes=share >= _FITS and beats_control and accuracy >= SOLVED and is_needed,
    )


def _is_action(group: Group, elements: np.ndarray, values: np.ndarray) -> bool:
    """Whether the rows permute the values, and compose as their elements do in either order."""
    is_permutation = (np.sort(values) == np.arange(values.shape[1])).all()
    if not is_permutation or not np.array_equal(np.unique(elements), np.arange(group.order)):
        return False
    rows = values[np.unique(elements, return_index=True)[1]]
    moves = np.argsort(rows[group.identity])[rows]
    return any(
        all(np.array_equal(moves[s][moves], moves[products[s]]) for s in group.generators)
        for products in (group.table, group.table.T)
    )


def _parts_in_irreps(
    action: Action, real: _Weights
) -> tuple[_Weights, Bool[Tensor, "irreps neurons"]]:
    """Return the parts uᵀρ(g)v, vᵀφ(x) and uᵀψ(c), and the irrep of each neuron that has them."""
    group, centred = action.group, real.element - real.element.mean(0)
    by_element = _means(centred, action.elements)
    own = spectrum_of(group).energy(by_element).argmax(0)
    is_own = own == torch.arange(len(group.irreps), device="cpu")[:, None]
    entry = rank_one_parts(by_element, group.irreps, is_own)[action.elements]
    fits = entry.square().sum(0) > LEAST_FIT * centred.square().sum(0)
    # Weighted by uᵀρ(g)v, `push` takes vᵀφ to a multiple of uᵀφ, and all that is orthogonal to 0.
    point = _along(action.pull(entry, action.push(entry, real.point)), real.point)
    output = _along(action.push(entry, action.pull(entry, real.output)), real.output)
    return _Weights(entry * fits, point * fits, output * fits), is_own & fits


def _idealise(action: Action, real: _Weights, in_irreps: _Weights) -> _Weights:
    """Add the constants to the parts in the irreps. A neuron that fits no irrep has only them."""
    of_points, of_values = action.orbits
    return _Weights(
        in_irreps.element + real.element.mean(0),
        in_irreps.point + _means(real.point, of_points)[of_points],
        in_irreps.output + _means(real.output, of_values)[of_values],
    )


def _irreps(
    action: Action, real: _Weights, in_irreps: _Weights, is_own: Tensor, scorer: "_Scorer"
) -> Iterator[ActionIrrep]:
    intact = scorer(real).loss
    for irrep, members in zip(action.group.irreps, is_own, strict=True):
        if members.any():
            without = scorer(real._replace(element=real.element - in_irreps.element * members))
            yield ActionIrrep(
                name=irrep.name,
                neurons=int(members.sum()),
                removed_accuracy=without.accuracy,
                is_needed=without.loss > 1.01 * intact,
            )


def _parameter_count(action: Action, is_own: Bool[Tensor, "irreps neurons"]) -> int:
    """Count u and v, the weights of the irrep's copies in φ and ψ, and the orbits' constants."""
    group = action.group
    rows = action.values.numpy()[np.unique(action.elements, return_index=True)[1]]
    fixed_points, orbits = (rows == rows[group.identity]).sum(1), len(np.unique(action.orbits[0]))
    sizes = [
        2 * (one.dim + round(one.character @ fixed_points / group.order) + orbits)
        - COPIES[one.type]
        for one in group.irreps
    ]
    return int(is_own.sum(1).numpy() @ sizes)


class _Score(NamedTuple):
    share: float
    """Of the variance of the real network's logits."""
    accuracy: float
    loss: float


class _Scorer:
    """Scores the network with other weights, on the table or on a sample of a large one."""

    def __init__(self, layer: FoldedWeights, action: Action, part: Part) -> None:
        self._network, self._acting_input = layer.network(), action.acting_input
        self._examples = part.examples()
        self._labels, self._real = self._examples.targets, self._logits([])

    def __call__(self, weights: _Weights) -> _Score:
        embeddings = weights[1::-1] if self._acting_input else weights[:2]
        logits = self._logits([Weights(embeddings, weights.output.T)])
        total = self._real.square().sum()
        share = ratio(total - (self._real - logits).square().sum(), total)
        # Where a removal leaves only rounding errors, they must not decide the answer.
        logits[range(len(logits)), self._labels] -= _TIE * self._real.abs().max()
        loss, accuracy, _ = score_logits(logits, self._labels).mean(0).tolist()
        return _Score(float(share), accuracy, loss)

    def _logits(self, edits: list[Edit]) -> Float[Tensor, "cells points"]:
        logits = run(self._network, self._examples, edits)
        return logits - logits.mean(1, keepdim=True)


def _weighted_sum(weights: Tensor, functions: Tensor, indices: Tensor) -> Tensor:
    total = torch.zeros_like(functions)
    for weight, index in zip(weights, indices, strict=True):
        total.addcmul_(functions[index], weight)
    return total


def _means(rows: Tensor, labels: Tensor) -> Tensor:
    """Return the mean of the rows with each label, or zeros if there are none."""
    counts = labels.bincount()[:, None]
    return ratio(rows.new_zeros(len(counts), rows.shape[1]).index_add(0, labels, rows), counts)


def _along(direction: Tensor, columns: Tensor) -> Tensor:
    """Project each column onto the same column of `direction`."""
    return direction * ratio((direction * columns).sum(0), direction.square().sum(0))
