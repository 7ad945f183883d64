"""The ablations of the paper's sections 5.1, 5.3 and 5.5."""

from collections.abc import Sequence

from grokscope.analyses.causal.ablation import Ablation, keep, remove
from grokscope.analyses.irreps.results.whole import AblationScore
from grokscope.analyses.irreps.whole.ablate import score_ablations, score_product_part
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.irreps.whole.matrices import ideal_product_part

RESTRICTED = "restricted: keep only the key ρ(ab)"
WITH_MEAN = "keep only the key ρ(ab) and the neurons' mean"
EXCLUDED = "excluded: remove the key ρ(ab)"
ONLY_CHARACTERS = "keep only the key characters"
NO_CHARACTERS = "remove the key characters"
NO_CHARACTER = "remove the character of {}"

MOST_SINGLE_ABLATIONS = 12
"""The number of key irreps that are also removed one at a time, the strongest first."""


def restricted(irreps: Sequence[str]) -> Ablation:
    """Keep only these irreps' ρ(ab). As in the paper, the skip connection is removed too."""
    return keep(irreps, at="hidden_ab") + remove(at="skip")


def excluded(irreps: Sequence[str]) -> Ablation:
    return remove(irreps, at="hidden_ab") + remove(at="skip")


def strongest(means: ActivationMeans) -> list[str]:
    key = means.key_irreps
    chosen = sorted(key, key=lambda name: -means.logit_similarity[name])[:MOST_SINGLE_ABLATIONS]
    return [name for name in key if name in chosen]


def score_paper_ablations(means: ActivationMeans) -> list[AblationScore]:
    key, singly, no_skip = means.key_irreps, strongest(means), remove(at="skip")
    ablations = {}
    if means.readout and means.readout.has_skip:
        ablations["remove the skip connection"] = no_skip
        ablations["keep only the skip connection"] = keep(neurons=[])
    if means.readout:
        ablations |= {
            RESTRICTED: restricted(key),
            WITH_MEAN: restricted(["trivial", *key]),
            EXCLUDED: excluded(key),
            **{f"remove ρ(ab) of {name}": excluded([name]) for name in singly},
            "remove the key ρ(a) and ρ(b)": remove(key, at=["hidden_a", "hidden_b"]) + no_skip,
            "remove the neurons' residual": keep("trivial", key, at="hidden") + no_skip,
        }
    ablations |= {
        "keep only the key irreps in W_U": keep(key, at="W_U"),
        "remove the key irreps from W_U": remove(key, at="W_U"),
        ONLY_CHARACTERS: keep(key, at="logits"),
        NO_CHARACTERS: remove(key, at="logits"),
        **{NO_CHARACTER.format(name): remove(name, at="logits") for name in singly},
    }
    scores = dict(zip(ablations, score_ablations(means, [*ablations.values()]), strict=True))
    if means.readout and key:
        ideal = sum((ideal_product_part(means, name) for name in key), 0 * means.mean)
        scores["replace the neurons by the key ρ(ab)"] = score_product_part(means, ideal)
    named = {Ablation().name: means.score} | scores
    return [AblationScore(name=name, **dict(score)) for name, score in named.items()]
