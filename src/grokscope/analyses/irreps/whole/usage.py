"""Which irreps a network uses, and whether they explain it better than a lookup table would.

A lookup table's logits are a sum of all characters, and any faithful set of them gives every
product. So the paper's ablations alone would call it explained. docs/methods.md has the rules.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.causal.examples import random_pairs
from grokscope.analyses.irreps.results.whole import AblationScore, InputEvidence, Obstacle, Usage
from grokscope.analyses.irreps.whole.ablate import score_ablations
from grokscope.analyses.irreps.whole.ablation import keep, remove
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.irreps.whole.inputs import SAMPLE, Span, input_obstacle, measure_inputs
from grokscope.analyses.irreps.whole.neurons import Neurons
from grokscope.analyses.irreps.whole.paper_ablations import NO_CHARACTER, excluded, restricted
from grokscope.results import SOLVED, Score

SPECIALISED = 0.85
"""The mean purity from which the neurons show what is read."""

_EMBEDDED = 1e-3  # of an embedding
_FAINT = 0.1  # of the largest logit similarity, where nothing else shows what is read
_ABOVE_CHANCE, _HELD = 1.5, 0.5  # an irrep's share of an embedding, over its share by chance
_STRONG = 0.5  # of the largest logit similarity
_MOST_ADDED = 4
_NEEDED = 0.005  # of the way from the network's loss to a guess's
_LEFT_OUT = 0.25  # the unused irreps' strength, over the used ones'
_LOOKUP, _FAR_FROM_LOOKUP = 0.9, 0.6  # shares of the logits
_COMPRESSED = 0.75  # the used irreps' share of all dimensions
_NECESSARY = 0.5  # of a guess's loss
_SECOND_CIRCUIT = 0.5, 0.05  # accuracy without the irreps, and the share of the logit that gives it


def is_embedded(means: ActivationMeans, irrep: str) -> bool:
    """Whether the irrep has a share of either embedding. True if they are unknown."""
    shares = [means.fve[side][irrep] for side in ("W_a", "W_b") if side in means.fve]
    return max(shares, default=1) >= _EMBEDDED


def find_usage(
    means: ActivationMeans, neurons: Neurons | None, ablations: Sequence[AblationScore]
) -> Usage:
    """`ablations` are the paper's, which are reused where they apply."""
    usage = _test(means, neurons, ablations, in_hidden=means.readout is not None)
    if (
        means.readout
        and means.readout.has_skip
        and usage.kept.accuracy.all < SOLVED <= means.score.accuracy.all
    ):
        # The answer may arise beside the last neurons, which then say nothing about it.
        return _test(means, None, ablations, in_hidden=False)
    return usage


def _test(
    means: ActivationMeans,
    neurons: Neurons | None,
    ablations: Sequence[AblationScore],
    *,
    in_hidden: bool,
) -> Usage:
    purity, read = _read(means, neurons)
    tested = _needed(means, read, ablations)
    kept, keeps_mean = _score_kept(means, tested, in_hidden)
    for more in _larger_sets(means, neurons, read, purity) if kept.accuracy.all < SOLVED else ():
        if (score := _score_kept(means, more, in_hidden))[0].accuracy.all >= SOLVED:
            tested, read, (kept, keeps_mean) = more, more, score
            break
    has_skip = in_hidden and means.readout and means.readout.has_skip
    removals = [remove(tested, at="hidden_ab" if in_hidden else "logits")]
    removals += [excluded(tested), remove(tested, at="logits")] if has_skip else []
    removed, *others = score_ablations(means, removals)
    usage = Usage(
        tested=tested,
        by_products=[name for name in means.key_irreps if name not in read],
        logit_fve=sum(means.logit_similarity[name] ** 2 for name in tested),
        lookup_fve=float(_similarities(means) @ _lookup_similarities(means)) ** 2,
        neuron_purity=purity,
        place="hidden" if in_hidden else "logits",
        kept=kept,
        keeps_mean=keeps_mean,
        removed=removed,
        removed_and_skip=others[0] if others else None,
        inputs=_measure_inputs(means, tested) if tested else None,
        obstacle=None,
    )
    # The skip connection may carry the same irreps, but it must not be a second way to the answer.
    is_spared = _is_spared(means, tested, removed)
    if others:
        without_skip, at_logits = (_is_spared(means, tested, one) for one in others)
        is_spared = without_skip or (is_spared and at_logits)
    return usage.model_copy(update={"obstacle": _obstacle(means, usage, is_spared)})


def _measure_inputs(means: ActivationMeans, irreps: list[str]) -> InputEvidence | None:
    span = Span(np.arange(means.order), means.spectrum.basis(irreps).numpy())
    return measure_inputs(means.network, [span, span], random_pairs(means.spectrum.table, SAMPLE))


def _read(means: ActivationMeans, neurons: Neurons | None) -> tuple[float | None, list[str]]:
    """Return the neurons' mean purity above chance, and the key irreps that the network reads."""
    key, purity = [name for name in means.key_irreps if _is_held(means, neurons, name)], None
    if neurons and neurons.effect.any():
        own = neurons.input_shares.argmax(0)
        chance = means.spectrum.ranks.numpy()[own] / max(means.order - 1, 1)
        above_chance = (neurons.input_shares.max(0) - chance) / np.maximum(1 - chance, 1e-9)
        is_live = np.array(neurons.inputs) != "dead"
        purity = float(np.average(above_chance.clip(0, 1), weights=np.sqrt(neurons.effect)))
        if purity >= SPECIALISED:
            read = {means.spectrum.names[i] for i in own[is_live & (above_chance > 0.5)]}
            return purity, [name for name in key if name in read]
    least = _FAINT * max(means.logit_similarity.values())
    return purity, [
        name
        for name in key
        if means.logit_similarity[name] >= least or _exceeds(means, name, _ABOVE_CHANCE)
    ]


def _is_held(means: ActivationMeans, neurons: Neurons | None, irrep: str) -> bool:
    """Whether the irrep has a neuron of its own, a fair share of an embedding, or much effect."""
    has_neuron = neurons is not None and irrep in neurons.inputs
    has_share = "W_a" not in means.fve or _exceeds(means, irrep, _HELD)
    is_strong = means.logit_similarity[irrep] >= _STRONG * max(means.logit_similarity.values())
    return (has_neuron or has_share or is_strong) and is_embedded(means, irrep)


def _exceeds(means: ActivationMeans, irrep: str, times: float) -> bool:
    """Whether the irrep has over so many times its chance share of an embedding."""
    sides = means.fve.keys() & {"W_a", "W_b"}
    return any(means.fve[side][irrep] > times * means.chance[side][irrep] for side in sides)


def _needed(
    means: ActivationMeans, irreps: list[str], ablations: Sequence[AblationScore]
) -> list[str]:
    """Return the irreps without whose character the loss rises."""
    known = {one.name: one.loss.all for one in ablations}
    losses = {name: known.get(NO_CHARACTER.format(name)) for name in irreps}
    missing = [name for name, loss in losses.items() if loss is None]
    scores = score_ablations(means, [remove(name, at="logits") for name in missing])
    losses |= {name: score.loss.all for name, score in zip(missing, scores, strict=True)}
    # On a log scale, so that the rule hardly depends on the scale of the logits.
    intact, guess = means.score.loss.all, math.log(means.order)
    least = max(intact, intact ** (1 - _NEEDED) * guess**_NEEDED)
    return [name for name, loss in losses.items() if loss and loss > least]


def _larger_sets(
    means: ActivationMeans, neurons: Neurons | None, read: list[str], purity: float | None
) -> Iterator[list[str]]:
    """Yield the sets to try if the needed irreps do not suffice: faint ones can matter together."""
    yield read
    if (purity or 0) < SPECIALISED:  # then `read` was not judged by the neurons
        faint = [k for k in means.key_irreps if k not in read and _is_held(means, neurons, k)]
        faint.sort(key=lambda name: -means.logit_similarity[name])
        for count in range(1, min(len(faint), _MOST_ADDED) + 1):
            yield [name for name in means.key_irreps if name in (*read, *faint[:count])]


def _score_kept(means: ActivationMeans, irreps: list[str], in_hidden: bool) -> tuple[Score, bool]:
    """Score the irreps alone. Also return whether they need the neurons' mean beside them."""
    if not in_hidden:
        return score_ablations(means, [keep(irreps, at="logits")])[0], False
    alone, with_mean = score_ablations(
        means, [restricted(irreps), restricted(["trivial", *irreps])]
    )
    keeps_mean = alone.accuracy.all < min(SOLVED, with_mean.accuracy.all)
    return with_mean if keeps_mean else alone, keeps_mean


def _obstacle(means: ActivationMeans, usage: Usage, is_spared: bool) -> Obstacle | None:
    is_specialised = (usage.neuron_purity or 0) >= SPECIALISED
    if len(means.spectrum.names) <= 2:
        return "one_irrep"
    if not usage.tested:
        return "insufficient"
    if not _beats_lookup(means, usage.tested, is_specialised, usage.lookup_fve):
        return "lookup"
    if usage.kept.accuracy.all < SOLVED:
        return "insufficient"
    if is_spared:
        return "unnecessary"
    return input_obstacle(usage.inputs, is_specialised=is_specialised)


def _is_spared(means: ActivationMeans, irreps: list[str], removed: Score) -> bool:
    """Whether the network does without these irreps, given its score once they are removed."""
    loss = removed.loss.all if removed.loss.train is None else removed.loss.train
    # The loss depends on the scale of the logits. A faint lookup table shows in the accuracy.
    right_logit = _similarities(means) * _lookup_similarities(means)
    other_share = float(1 - right_logit @ means.spectrum.mask(irreps) / right_logit.sum())
    accuracy, share = _SECOND_CIRCUIT
    has_second_circuit = removed.accuracy.all > accuracy and other_share > share
    return loss < _NECESSARY * math.log(means.order) or has_second_circuit


def _beats_lookup(
    means: ActivationMeans, irreps: list[str], is_specialised: bool, lookup_fve: float
) -> bool:
    omits = _omits_irreps(means, irreps)
    if is_specialised:  # a lookup table's neurons are not
        return lookup_fve < (_LOOKUP if omits else _FAR_FROM_LOOKUP)
    # Noise lowers `lookup_fve`, and could so hide a lookup table. It does not change the ranks.
    rank = float(means.spectrum.ranks @ means.spectrum.mask(irreps))
    return omits and rank <= _COMPRESSED * (means.order - 1)


def _omits_irreps(means: ActivationMeans, irreps: list[str]) -> bool:
    """Whether the other irreps are far weaker than these. In a lookup table all are as strong."""
    ranks = means.spectrum.ranks
    strengths = _similarities(means) / ranks.sqrt()
    is_used = means.spectrum.mask(irreps) > 0
    is_other = ~is_used
    is_other[0] = False  # the trivial irrep
    if not is_other.any():
        return False
    typical = strengths[is_used].repeat_interleave(ranks[is_used].long()).median()
    others = (strengths[is_other].square() @ ranks[is_other] / ranks[is_other].sum()).sqrt()
    return bool(others < _LEFT_OUT * typical)


def _similarities(means: ActivationMeans) -> Float[Tensor, "irreps"]:
    return means.spectrum.ranks.new_tensor([*means.logit_similarity.values()])


def _lookup_similarities(means: ActivationMeans) -> Float[Tensor, "irreps"]:
    """Return the logit similarities of one-hot logits."""
    similarities = (means.spectrum.ranks / max(means.order - 1, 1)).sqrt()
    similarities[0] = 0
    return similarities
