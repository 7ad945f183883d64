"""Split each layer's activations into functions of a, of b and of ab, and ablate the last."""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor

from grokscope.analyses.causal.edits import Add, Edit, Rows
from grokscope.analyses.causal.engine import score
from grokscope.analyses.causal.examples import random_pairs
from grokscope.analyses.irreps.results.layers import Layer, Layers, Shares
from grokscope.analyses.irreps.spectrum import Spectrum, ratio
from grokscope.interop.hooked import HookedNetwork
from grokscope.interop.places import Place
from grokscope.models.network import Network

_BLOCK = 2**21  # activations held at once, unless one row of the table has more
_SAMPLE = 512  # pairs on which each ablation is scored
_LISTED = 0.02  # of the variance: a share of the answer, or of an irrep, that is worth a look
_ABOVE_CHANCE = 3
_DESTROYED, _HURT, _INTACT = (0.1, 0.25), 0.75, 0.9  # of the accuracy above chance
_CONSTANT = 1e-10


class _Means:
    """One place's mean activation for each a, each b and each ab, and its variance."""

    def __init__(self, order: int, first: Float[Tensor, "pos width"]) -> None:
        # Subtracting an origin keeps the sums precise enough in float32.
        self._origin = first.to(torch.promote_types(first.dtype, torch.float32))
        self._sums = self._origin.new_zeros(3, order, *first.shape)
        self.squares = first.new_zeros(len(first), dtype=torch.float64)

    def add(self, a: int, by_ab: Int[Tensor, "b"], values: Float[Tensor, "b pos width"]) -> None:
        """Add a row of the table. `by_ab` lists its columns in the order of their products."""
        moved = values - self._origin
        self._sums[0, a] = moved.sum(0)
        self._sums[1] += moved
        self._sums[2] += moved.index_select(0, by_ab)
        self.squares += torch.linalg.vector_norm(moved, dim=2).double().square().sum(0)

    def parts(self, position: int) -> tuple[Float[Tensor, "3 n width"], Tensor]:
        """Return what a, b and ab add to the mean, and the total variance."""
        n = self._sums.shape[1]
        means = self._sums[:, :, position].double() / n
        mean = means[0].mean(0)
        variance = self.squares[position] / n**2 - mean.square().sum()
        is_constant = variance <= _CONSTANT * self._origin[position].double().square().sum()
        return means - mean, 0 * variance if is_constant else variance


def measure_layers(
    network: Network, module: HookedNetwork, spectrum: Spectrum, used: Sequence[str]
) -> Layers:
    n, others = spectrum.group.order, [name for name in spectrum.names[1:] if name not in used]
    layers: list[Layer] = []
    removals: dict[tuple[int, str], list[Edit]] = {}
    for place, means in _all_means(module, spectrum).items():
        for position, label in enumerate(_position_labels(module, place, len(means.squares))):
            parts, variance = means.parts(position)
            if not variance > 0:
                continue
            layer = _layer(place, label, spectrum, used, parts, variance)
            # By chance, the answer takes one part in n - 1 of what a and b leave.
            chance = (1 - layer.a - layer.b) / max(n - 1, 1)
            if used and layer.answer >= max(_LISTED, min(_ABOVE_CHANCE * chance, 0.5)):
                for field, irreps in ("without_used", used), ("without_others", others):
                    if irreps:
                        change = Rows(-spectrum.project(parts[2], irreps), "target")
                        removals[len(layers), field] = [Add(place.name, change, at=(position,))]
            layers.append(layer)
    pairs = random_pairs(spectrum.table, _SAMPLE)
    intact, *scores = (one.accuracy.all for one in score(network, pairs, [], *removals.values()))
    for (i, field), accuracy in zip(removals, scores, strict=True):
        layers[i] = layers[i].model_copy(update={field: accuracy})
    first_answer, answer_layer = _locate(layers, intact, 1 / n)
    return Layers(
        layers=layers,
        first_answer=first_answer,
        answer_layer=answer_layer,
        accuracy=intact,
        sample=len(pairs),
    )


def activation_count(network: HookedNetwork) -> int:
    """Return how many numbers the hooks see for each pair."""
    zero = torch.zeros(2, dtype=torch.long, device="cpu")
    values = network.box.values(network.inputs(zero, zero), network.box.places)
    return sum(value[0].numel() for value in values.values())


def _all_means(network: HookedNetwork, spectrum: Spectrum) -> dict[Place, _Means]:
    n, box = spectrum.group.order, network.box
    found: dict[Place, _Means] = {}
    elements, by_ab = torch.arange(n, device="cpu"), spectrum.table.argsort(1)
    for rows in torch.split(elements, _BLOCK // (n * activation_count(network)) + 1):
        inputs = network.inputs(rows.repeat_interleave(n), elements.repeat(len(rows)))
        for place, values in box.values(inputs, box.places).items():
            if place not in found:
                found[place] = _Means(n, values[0].clone())
            for a, row in zip(rows.tolist(), torch.split(values, n), strict=True):
                found[place].add(a, by_ab[a], row)
    return found


def _layer(
    place: Place,
    position: str | None,
    spectrum: Spectrum,
    used: Sequence[str],
    parts: Float[Tensor, "3 n width"],
    variance: Tensor,
) -> Layer:
    energies = torch.stack([spectrum.energy(part).sum(1) for part in parts], 1)
    shares = ratio(energies, parts.shape[1] * variance).clamp(max=1)
    irreps = {
        name: Shares(a=row[0], b=row[1], answer=row[2])
        for name, row in zip(spectrum.names, shares.tolist(), strict=True)
        if name in used or sum(row) >= _LISTED
    }
    a, b, answer = shares.sum(0).clamp(max=1).tolist()
    return Layer(
        name=place.name.replace("._original_component", ""),  # TransformerLens 4's wrapper
        position=position,
        is_neurons=place.is_neurons,
        a=a,
        b=b,
        answer=answer,
        irreps=irreps,
    )


def _position_labels(network: HookedNetwork, place: Place, count: int) -> list[str | None]:
    *words, last = network.box.call.tokens.words
    if place.position_axis is None:
        return [None]
    if count != len(words) + 1:  # the module adds tokens of its own
        return [f"position {i}" for i in range(count)]
    names = [word if isinstance(word, str) else f"token {word}" for word in words]
    return [*names, last if isinstance(last, str) else "="]


def _locate(layers: Sequence[Layer], intact: float, chance: float) -> tuple[int | None, int | None]:
    """Return the first layer whose answer matters, and the first whose answer is indispensable."""
    if intact < _INTACT or intact <= chance:
        return None, None

    def kept(accuracy: float | None) -> float:
        return 1.0 if accuracy is None else (accuracy - chance) / (intact - chance)

    def below(share: float) -> list[int]:
        return [i for i, layer in enumerate(layers) if kept(layer.without_used) <= share]

    # The logits themselves always qualify, and so are the last resort.
    inner = [i for share in _DESTROYED for i in below(share) if i < len(layers) - 1]
    selective = [i for i in inner if kept(layers[i].without_others) >= _INTACT]
    found = selective or inner or below(_DESTROYED[-1])
    return next(iter(below(_HURT)), None), next(iter(found), None)
