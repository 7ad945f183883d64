"""A group network's row in a sweep."""

import numpy as np
import pandas as pd

from grokscope.analyses.irreps.characters import KEY_SIMILARITY
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.analyses.irreps.whole.dynamics import LEARNED_SIMILARITY, learning_steps
from grokscope.analyses.sweep_row import Column, PartKind, SweepColumns, SweepRow

_PREDICTORS = ("logit_similarity", "W_a", "W_b", "W_U", "hidden_ab")
"""The curves from which a sweep tries to predict a run's final irreps."""

_SHARES = "The shares of variance that the key irreps explain."

COLUMNS = SweepColumns(
    {
        "key_count": Column("Key irreps", ".1f", terminal="key irreps", chart=("Key irreps", "~f")),
        "excluded_loss": Column("Loss without key irreps", ".1f"),
        "restricted_loss": Column("Loss with only key irreps", ".1e"),
        "logit_fve": Column("Logits", ".1%", _SHARES),
        "W_a": Column("Left embedding", ".1%", _SHARES),
        "W_b": Column("Right embedding", ".1%", _SHARES),
        "W_U": Column("Unembedding", ".1%", _SHARES),
        "hidden": Column("Neurons", ".1%", _SHARES),
        "hidden_ab": Column("Neurons, by the product alone", ".1%", _SHARES),
    },
    accuracy="test_accuracy",
    parts=PartKind(
        "irrep",
        "irreps",
        "logit_similarity",
        KEY_SIMILARITY,
        LEARNED_SIMILARITY,
        thresholds=(0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1),
        traits=("dim",),
        in_words=lambda name: name.replace("freq_", "frequency "),
    ),
)


def summarise(result: Analysis, irrep_history: pd.DataFrame | None) -> SweepRow:
    learned: dict[str, int | None] = {}
    if irrep_history is not None:
        known = [name for name in result.key_irreps if name in set(irrep_history["irrep"])]
        learned = learning_steps(irrep_history, known)
        predictors = [name for name in _PREDICTORS if name in irrep_history]
        irrep_history = irrep_history.pivot(index="step", columns="irrep", values=predictors)
    key = [irrep for irrep in result.irreps if irrep.name in result.key_irreps]
    steps = {name: step for name, step in learned.items() if step is not None}
    key.sort(key=lambda irrep: (steps.get(irrep.name, np.inf), -irrep.logit_similarity))

    def share(*places: str) -> float | None:
        parts = [getattr(irrep.fve, place) for irrep in key for place in places]
        return None if None in parts else sum(parts)

    row = {
        "excluded_loss": result.loss.excluded,
        "restricted_loss": result.loss.restricted,
        "key_irreps": " ".join(irrep.name for irrep in key),
        "key_count": len(key),
        "used_irreps": " ".join(irrep.name for irrep in key if irrep.name in result.used_irreps),
        "logit_fve": result.logit_fve,
        **{place: share(place) for place in ("W_a", "W_b", "W_U", "hidden_ab")},
        "hidden": share("hidden_a", "hidden_b", "hidden_ab"),
    }
    irreps = tuple(
        {"irrep": irrep.name, "dim": irrep.dim}
        | {"key": irrep.name in result.key_irreps, "learned_step": learned.get(irrep.name)}
        | {"used": irrep.name in result.used_irreps}
        | {"logit_similarity": irrep.logit_similarity, **dict(irrep.fve)}
        for irrep in result.irreps[1:]
    )
    return SweepRow(row, None, irreps, irrep_history)
