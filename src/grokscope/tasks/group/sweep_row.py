"""A group network's row in a sweep."""

import numpy as np
import pandas as pd

from grokscope.results import SOLVED
from grokscope.tasks.group.accounts.verdict import NAMES
from grokscope.tasks.group.analysis.dynamics import learning_steps
from grokscope.tasks.group.analysis.result import Analysis
from grokscope.tasks.sweep_row import Column, SweepColumns, SweepRow

_PREDICTORS = ("logit_similarity", "W_a", "W_b", "W_U", "hidden_ab")
"""The curves from which a sweep tries to predict a run's final irreps."""

_SHARES = "The shares of variance that the key irreps explain."
_ACCOUNTS = "The neurons that read cosets, and the share of the logits that each account predicts."
_ZHONG = "A pizza has a symmetricity near 1 and a low distance irrelevance, and a clock neither."
_CLOCK_OR_PIZZA = {
    "gradient_symmetricity": ("Gradient symmetricity", -1),
    "distance_irrelevance": ("Distance irrelevance", 0),
    "circularity": ("Circularity", 0),
}

COLUMNS = SweepColumns(
    {
        "key_count": Column("Key irreps", ".1f", terminal="key irreps", chart=("Key irreps", "~f")),
        "coset_neurons": Column("Coset neurons", ".0f", _ACCOUNTS),
        "test_loss": Column("Test loss", ".1e"),
        "excluded_loss": Column("Excluded", ".1f"),
        "restricted_loss": Column("Restricted", ".1e"),
        "test_accuracy": Column(None, ".2%"),
        "logit_fve": Column("Logits", ".1%", _SHARES),
        **{name: Column(name, ".1%", _SHARES) for name in ("W_a", "W_b", "W_U")},
        "hidden": Column("Hidden", ".1%", _SHARES),
        "hidden_ab": Column("ρ(ab)", ".1%", _SHARES),
        "lower_bound": Column("Proven", ".1%"),
        "characters_share": Column("Characters", ".0%", _ACCOUNTS),
        "rho_sets_share": Column("ρ-sets", "z.0%", _ACCOUNTS, least=-np.inf),
        "cosets_share": Column("Cosets", "z.0%", _ACCOUNTS, least=-np.inf),
        "neurons_share": Column("Rank-one neurons", "z.0%", _ACCOUNTS, least=-np.inf),
        "symmetry_share": Column("Symmetric", ".0%", _ACCOUNTS),
        **{
            name: Column(title, ".3f", _ZHONG, is_score=True, least=least)
            for name, (title, least) in _CLOCK_OR_PIZZA.items()
        },
    },
    accuracy="test_accuracy",
)


def summarise(
    result: Analysis, history: pd.DataFrame | None, irrep_history: pd.DataFrame | None
) -> SweepRow:
    history = None if history is None else history.set_index("step")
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

    grokked = None if history is None else history.index[history["test_accuracy"] >= SOLVED]
    accounts = dict.fromkeys(NAMES) | {one.name: one for one in result.accounts}
    row = {
        "outcome": result.outcome,
        "generalised": result.outcome == "generalised",
        "explained": result.explained,
        "grok_step": None if grokked is None or grokked.empty else grokked[0],
        "test_accuracy": result.accuracy.test,
        "unleaked_accuracy": result.accuracy.unleaked,
        "test_loss": result.loss.test,
        "excluded_loss": result.loss.excluded,
        "restricted_loss": result.loss.restricted,
        "key_irreps": " ".join(irrep.name for irrep in key),
        "key_count": len(key),
        "used_irreps": " ".join(irrep.name for irrep in key if irrep.name in result.used_irreps),
        "logit_fve": result.logit_fve,
        **{place: share(place) for place in ("W_a", "W_b", "W_U", "hidden_ab")},
        "hidden": share("hidden_a", "hidden_b", "hidden_ab"),
        **{f"{name}_share": one and one.logit_share for name, one in accounts.items()},
        **{f"{name}_loss": one and one.loss for name, one in accounts.items()},
        "coset_neurons": result.cosets and result.cosets.coset_neurons,
        **{name: getattr(result.clock_or_pizza, name, None) for name in _CLOCK_OR_PIZZA},
        "clock_or_pizza": result.clock_or_pizza and result.clock_or_pizza.call,
        "lower_bound": result.certificate.lower_bound,
    }
    irreps = tuple(
        {"irrep": irrep.name, "dim": irrep.dim}
        | {"key": irrep.name in result.key_irreps, "learned_step": learned.get(irrep.name)}
        | {"used": irrep.name in result.used_irreps}
        | {"logit_similarity": irrep.logit_similarity, **dict(irrep.fve)}
        for irrep in result.irreps[1:]
    )
    return SweepRow(row, history, irreps, irrep_history)
