"""Which irreps a network on a whole group reads and needs. docs/methods.md has the rules."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from grokscope.analyses.causal.examples import random_pairs
from grokscope.analyses.irreps.characters import HELD
from grokscope.analyses.irreps.inputs import SAMPLE, Span, measure_inputs
from grokscope.analyses.irreps.obstacles import does_without, find_obstacle, input_obstacle
from grokscope.analyses.irreps.results.whole import AblationScore, InputEvidence, Usage
from grokscope.analyses.irreps.whole.ablate import score_ablations
from grokscope.analyses.irreps.whole.ablation import keep, remove
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.irreps.whole.neurons import Neurons
from grokscope.analyses.irreps.whole.paper_ablations import NO_CHARACTER, excluded, restricted
from grokscope.results import SOLVED, Score

SPECIALISED = 0.85
"""The mean purity from which the neurons show what is read."""

_EMBEDDED = 1e-3  # of an embedding
_ABOVE_CHANCE = 1.5  # an irrep's share of an embedding, over its share by chance
_STRONG = 0.5  # of the largest logit similarity
_MOST_ADDED = 4
_NEEDED = 0.005  # of the way from the network's loss to a guess's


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
    characters, is_specialised = means.characters, (purity or 0) >= SPECIALISED
    is_spared, *spared = (
        does_without(characters, tested, x, means.order) for x in (removed, *others)
    )
    if spared:  # the skip connection may carry the same irreps, but be no second way to the answer
        without_skip, at_logits = spared
        is_spared = without_skip or (is_spared and at_logits)
    inputs = _measure_inputs(means, tested) if tested else None
    obstacle = find_obstacle(
        characters, tested, kept, is_spared=is_spared, is_specialised=is_specialised
    )
    return Usage(
        tested=tested,
        by_products=[name for name in means.key_irreps if name not in read],
        logit_fve=characters.fve(tested),
        lookup_fve=characters.lookup_fve,
        neuron_purity=purity,
        place="hidden" if in_hidden else "logits",
        kept=kept,
        keeps_mean=keeps_mean,
        removed=removed,
        removed_and_skip=others[0] if others else None,
        inputs=inputs,
        obstacle=obstacle or input_obstacle(inputs, is_specialised=is_specialised),
    )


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
    strong = means.characters.strong_irreps
    return purity, [name for name in key if name in strong or _exceeds(means, name, _ABOVE_CHANCE)]


def _is_held(means: ActivationMeans, neurons: Neurons | None, irrep: str) -> bool:
    """Whether the irrep has a neuron of its own, a fair share of an embedding, or much effect."""
    has_neuron = neurons is not None and irrep in neurons.inputs
    has_share = "W_a" not in means.fve or _exceeds(means, irrep, HELD)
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
