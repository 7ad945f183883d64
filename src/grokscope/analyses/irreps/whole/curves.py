"""The measurements across training (5.6, D.1)."""

from collections.abc import Mapping

from grokscope.analyses.base import Rows
from grokscope.analyses.causal.compiled import LEAST_ORDER
from grokscope.analyses.irreps.whole.ablate import score_ablations
from grokscope.analyses.irreps.whole.activation_means import HIDDEN, ActivationMeans
from grokscope.analyses.irreps.whole.paper_ablations import excluded, restricted, strongest
from grokscope.models.network import Network

_PLACES = ("W_a", "W_b", "W_U", *HIDDEN)


def measure_step(network: Network, final: ActivationMeans) -> Rows:
    """As in the paper, the progress measures apply the final model's key irreps to every step."""
    means = final
    if network is not final.network:
        if final.order >= LEAST_ORDER:  # a curve needs no more digits than float32 has
            network = network.plain_float32() or network
        means = ActivationMeans(network, final.spectrum, final.train_mask)
    singly, loss = strongest(final), means.score.loss
    sets = [final.key_irreps, *([name] for name in singly)]
    alone: list[float | None] = [None] * len(sets)
    without = alone
    if means.readout:
        alone = [s.loss.all for s in score_ablations(means, [*map(restricted, sets)])]
    if means.readout and means.train_mask is not None:
        scores = score_ablations(means, [*map(excluded, sets)], means.train_mask)
        without = [score.loss.train for score in scores]

    progress = {
        "restricted_loss": alone[0],
        "excluded_loss": without[0],
        "squared_weights": means.network.squared_weights,
        "test_over_restricted": loss.test / alone[0] if loss.test and alone[0] else None,
    }
    by_irrep: dict[str, Mapping[str, float | None]] = {
        "logit_similarity": means.logit_similarity,
        **{place: means.fve.get(place, {}) for place in _PLACES},
        "restricted_loss": dict(zip(singly, alone[1:], strict=True)),
        "excluded_loss": dict(zip(singly, without[1:], strict=True)),
    }
    irreps = [
        {"irrep": name} | {key: values.get(name) for key, values in by_irrep.items()}
        for name in means.spectrum.names
    ]
    return {"progress": [progress], "irrep_history": irreps}
