"""The default settings for a group: the paper's, and those of the quick preset."""

from typing import Any

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.spec import Architecture, EngineName, Options
from grokscope.tasks.group.settings import GroupRunSpec

ATTENTION = {"layers": 1, "heads": 4, "d_head": 32, "layer_norm": False}
_SIZES = {
    "mlp": {"d_model": 256, "d_mlp": 128},
    "transformer": {"d_model": 128, "d_mlp": 512, **ATTENTION},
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


# With the paper's beta2, one spike at the MLP's rate can kill every neuron.
_QUICK = {
    "mlp": {
        "lr": 0.05,
        "weight_decay": 1.0,
        "beta1": 0.7,
        "beta2": 0.95,
        "cycle": 800,
        "steps": 9600,
    },
    "transformer": {"lr": 0.003, "weight_decay": 5.0, "beta1": 0.8, "cycle": 500, "steps": 5000},
}


def complete(group: Group, settings: Options, engine: EngineName) -> GroupRunSpec:
    preset, seed = settings.get("preset", "quick"), settings.get("seed", 1)
    model = settings.get("model", "mlp")
    if model == "mlp" and (given := [name for name in ATTENTION if name in settings]):
        raise GrokscopeError(f"An MLP has no setting {given[0]}. Add model transformer.")
    if model == "mlp" and settings.get("d_mlp") == 0:
        raise GrokscopeError("d_mlp cannot be 0: an MLP needs at least one neuron.")
    recipe = _paper(group, model, seed) if preset == "paper" else _quick(group, model)
    fixed = {
        "model": model,
        "group": group.name,
        "engine": engine,
        "stops_early": preset == "quick",
    }
    return GroupRunSpec.from_preset(_SIZES[model] | recipe | fixed, settings)


def _paper(group: Group, model: Architecture, seed: int) -> dict[str, Any]:
    fraction, steps = _PAPER.get(group.name, _PAPER["S5"])[model]
    if (group.name, model) == ("S6", "mlp") and seed != 1:
        steps = 100_000  # the authors cut it short after its first seed
    return {"lr": 1e-3, "weight_decay": 1.0, "cycle": 0, "train_fraction": fraction, "steps": steps}


def _quick(group: Group, model: Architecture) -> dict[str, Any]:
    return _QUICK[model] | {"train_fraction": _quick_fraction(group, model)}


def _quick_fraction(group: Group, model: Architecture) -> float:
    """A small table holds few examples, so a network has to see more of it to generalise."""
    if group.name in _PAPER:
        return _PAPER[group.name][model][0]
    return 0.8 if group.order < 40 else 0.6 if group.order < 100 or model != "mlp" else 0.5
