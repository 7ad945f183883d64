"""The two recipes, which complete a user's settings."""

from typing import Any, Literal

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.spec import Architecture, Settings, Spec

_SHARED = {"activation": "relu", "bias": False, "beta1": 0.9, "beta2": 0.98, "eps": 1e-8}
_ATTENTION = {"layers": 1, "heads": 4, "d_head": 32, "layer_norm": False}
_SIZES = {
    "mlp": {"d_model": 256, "d_mlp": 128},
    "transformer": {"d_model": 128, "d_mlp": 512, **_ATTENTION},
}

# Train fraction and steps, from the authors' configuration files. Their paper gives only S5's.
_PAPER = {
    "C113": {"mlp": (0.3, 250_000), "transformer": (0.3, 50_000)},
    "C118": {"mlp": (0.3, 250_000), "transformer": (0.3, 50_000)},
    "D59": {"mlp": (0.3, 250_000), "transformer": (0.3, 100_000)},
    "D61": {"mlp": (0.3, 250_000), "transformer": (0.3, 100_000)},
    "S5": {"mlp": (0.4, 250_000), "transformer": (0.6, 50_000)},
    "S6": {"mlp": (0.25, 250_000), "transformer": (0.4, 20_000)},
    "A5": {"mlp": (0.5, 250_000), "transformer": (0.6, 250_000)},
}


def complete(group: Group, settings: Settings, engine: Literal["fused", "torch"]) -> Spec:
    preset, seed = settings.get("preset", "quick"), settings.get("seed", 1)
    model = settings.get("model", "mlp")
    if model == "mlp" and (given := [name for name in _ATTENTION if name in settings]):
        raise GrokscopeError(f"An MLP has no setting {given[0]}. Add model transformer.")
    if model == "mlp" and settings.get("d_mlp") == 0:
        raise GrokscopeError("d_mlp cannot be 0: an MLP needs at least one neuron.")
    recipe = _paper(group, model, seed) if preset == "paper" else _quick(group, model)
    fields = _SHARED | _SIZES[model] | recipe
    fields |= {"model": model, "preset": preset, "seed": seed, "split_seed": seed}
    fields |= {name: value for name, value in settings.items() if name in Spec.model_fields}
    stop_when_clean = preset == "quick" and "steps" not in settings
    return Spec.model_validate(
        fields | {"group": group.name, "engine": engine, "stop_when_clean": stop_when_clean}
    )


def _paper(group: Group, model: Architecture, seed: int) -> dict[str, Any]:
    fraction, steps = _PAPER.get(group.name, _PAPER["S5"])[model]
    if (group.name, model) == ("S6", "mlp") and seed != 1:
        steps = 100_000  # the authors cut it short after its first seed
    return {"lr": 1e-3, "weight_decay": 1.0, "train_fraction": fraction, "steps": steps}


def _quick(group: Group, model: Architecture) -> dict[str, Any]:
    return {
        "lr": 0.03 if model == "mlp" else 0.005,
        "weight_decay": 1.0 if model == "mlp" else 5.0,
        "train_fraction": _quick_fraction(group, model),
        "steps": 10_000 if model == "mlp" else 5_000,
    }


def _quick_fraction(group: Group, model: Architecture) -> float:
    """A small table holds few examples, so a network has to see more of it to generalise."""
    if group.name in _PAPER:
        return _PAPER[group.name][model][0]
    return 0.8 if group.order < 40 else 0.6 if group.order < 100 or model != "mlp" else 0.5
