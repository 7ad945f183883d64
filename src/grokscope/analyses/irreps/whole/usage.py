"""What a network's irreps do in its last hidden layer, its logits and its embeddings."""

import numpy as np

from grokscope.analyses.causal.ablation import keep, remove
from grokscope.analyses.causal.examples import random_pairs
from grokscope.analyses.irreps.inputs import SAMPLE, Span, measure_inputs
from grokscope.analyses.irreps.results.whole import InputEvidence, Usage
from grokscope.analyses.irreps.variables.mechanism import Mechanism
from grokscope.analyses.irreps.variables.selection import EMBEDDED
from grokscope.analyses.irreps.whole.ablate import score_ablations
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.irreps.whole.neurons import Neurons
from grokscope.analyses.irreps.whole.paper_ablations import excluded, restricted
from grokscope.results import SOLVED, Score


def is_embedded(means: ActivationMeans, irrep: str) -> bool:
    """Whether the irrep has a share of either embedding. True if they are unknown."""
    shares = [means.fve[side][irrep] for side in ("W_a", "W_b") if side in means.fve]
    return max(shares, default=1) >= EMBEDDED


def find_usage(means: ActivationMeans, neurons: Neurons | None, mechanism: Mechanism) -> Usage:
    """Ablate the mechanism's irreps, or if it has none the strongest in the logits."""
    tested = [*mechanism.weights] or means.characters.strong_irreps
    in_hidden, has_skip = bool(means.readout), bool(means.readout and means.readout.has_skip)
    kept, keeps_mean = _score_kept(means, tested, in_hidden)
    if has_skip and kept.accuracy.all < SOLVED <= means.score.accuracy.all:
        # The answer may arise beside the last neurons, which then say nothing about it.
        in_hidden = has_skip = False
        kept, keeps_mean = _score_kept(means, tested, in_hidden)
    removals = [remove(tested, at="hidden_ab" if in_hidden else "logits")]
    removed, *others = score_ablations(means, removals + [excluded(tested)] * has_skip)
    return Usage(
        tested=tested,
        by_products=[name for name in means.key_irreps if name not in tested],
        logit_fve=means.characters.fve(tested),
        lookup_fve=means.characters.lookup_fve,
        neuron_purity=_purity(means, neurons) if neurons and neurons.effect.any() else None,
        place="hidden" if in_hidden else "logits",
        kept=kept,
        keeps_mean=keeps_mean,
        removed=removed,
        removed_and_skip=others[0] if others else None,
        inputs=_measure_inputs(means, tested) if tested else None,
        obstacle=mechanism.obstacle,
    )


def _measure_inputs(means: ActivationMeans, irreps: list[str]) -> InputEvidence | None:
    span = Span(np.arange(means.order), means.spectrum.basis(irreps).numpy())
    return measure_inputs(means.network, [span, span], random_pairs(means.spectrum.table, SAMPLE))


def _purity(means: ActivationMeans, neurons: Neurons) -> float:
    chance = means.spectrum.ranks.numpy()[neurons.input_shares.argmax(0)] / max(means.order - 1, 1)
    above_chance = (neurons.input_shares.max(0) - chance) / np.maximum(1 - chance, 1e-9)
    return float(np.average(above_chance.clip(0, 1), weights=np.sqrt(neurons.effect)))


def _score_kept(means: ActivationMeans, irreps: list[str], in_hidden: bool) -> tuple[Score, bool]:
    """Score the irreps alone. Also return whether they need the neurons' mean beside them."""
    if not in_hidden:
        return score_ablations(means, [keep(irreps, at="logits")])[0], False
    alone, with_mean = score_ablations(
        means, [restricted(irreps), restricted(["trivial", *irreps])]
    )
    keeps_mean = alone.accuracy.all < min(SOLVED, with_mean.accuracy.all)
    return with_mean if keeps_mean else alone, keeps_mean
