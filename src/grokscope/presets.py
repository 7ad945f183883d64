"""The two recipes, which complete a user's settings."""

from typing import Any, Literal

from grokscope.groups import Group
from grokscope.spec import Settings, Spec

_SHARED = {"model": "mlp", "d_model": 256, "d_mlp": 128, "beta1": 0.9, "beta2": 0.98, "eps": 1e-8}

# From the authors' configuration files. Their paper gives only S5's.
_PAPER_FRACTIONS = {
    "C113": 0.3,
    "C118": 0.3,
    "D59": 0.3,
    "D61": 0.3,
    "S5": 0.4,
    "S6": 0.25,
    "A5": 0.5,
}


def complete(group: Group, settings: Settings, engine: Literal["fused", "torch"]) -> Spec:
    preset, seed = settings.get("preset", "quick"), settings.get("seed", 1)
    recipe = _paper(group, seed) if preset == "paper" else _quick(group)
    fields = _SHARED | recipe | {"preset": preset, "seed": seed, "split_seed": seed}
    fields |= {name: value for name, value in settings.items() if name in Spec.model_fields}
    stop_when_clean = preset == "quick" and "steps" not in settings
    return Spec.model_validate(
        fields | {"group": group.name, "engine": engine, "stop_when_clean": stop_when_clean}
    )


def _paper(group: Group, seed: int) -> dict[str, Any]:
    return {
        "lr": 1e-3,
        "weight_decay": 1.0,
        "train_fraction": _PAPER_FRACTIONS.get(group.name, _PAPER_FRACTIONS["S5"]),
        # The authors cut S6 short after its first seed.
        "steps": 100_000 if group.name == "S6" and seed != 1 else 250_000,
    }


def _quick(group: Group) -> dict[str, Any]:
    return {
        "lr": 0.03,
        "weight_decay": 1.0,
        "train_fraction": _PAPER_FRACTIONS.get(group.name, _quick_fraction(group.order)),
        "steps": 10_000,
    }


def _quick_fraction(order: int) -> float:
    """A small table holds few examples, so a network has to see more of it to generalise."""
    return 0.8 if order < 40 else 0.6 if order < 100 else 0.5
