"""The default model and optimiser of each preset, for any table."""

from typing import Any

from grokscope.models.registry import architecture, model_name
from grokscope.spec import Options

ATTENTION = {"layers": 1, "heads": 4, "d_head": 32, "layer_norm": False}
_SIZES: dict[str, dict[str, Any]] = {
    "mlp": {"d_model": 256, "d_mlp": 128},
    "transformer": {"d_model": 128, "d_mlp": 512, **ATTENTION},
}
_USUAL = {"lr": 1e-3, "weight_decay": 1.0, "cycle": 0}  # of nearly every paper on grokking

# The quick recipes: each model's sizes, and AdamW's settings for it.
_TUNED_SIZES: dict[str, dict[str, Any]] = {
    "mlp": {"d_model": 64, "d_mlp": 256},
    "transformer": {"d_model": 64, "d_head": 16, "d_mlp": 256},
}
# The large eps keeps the weight decay strong once the gradients are small, which removes the
# irreps that the network does not need.
_TUNED: dict[str, dict[str, Any]] = {
    "mlp": {"lr": 0.04, "weight_decay": 1.6, "eps": 2e-5, "cycle": 1000, "steps": 8000},
    "transformer": {
        "lr": 0.01,
        "weight_decay": 1.5,
        "eps": 1e-5,
        "warmup": 20,
        "cycle": 800,
        "steps": 5600,
    },
}
# The sizes of table, in examples, on which those work. On larger ones the gradients are too small
# for their eps, and that transformer just memorises smaller ones.
_SUITED = {"mlp": range(200**2 + 1), "transformer": range(90**2, 200**2 + 1)}
_FOR_OTHER_SIZES: dict[str, dict[str, Any]] = {
    "mlp": {"lr": 0.05, "beta1": 0.7, "beta2": 0.95, "cycle": 800, "steps": 9600},
    "transformer": {"lr": 0.003, "weight_decay": 5.0, "beta1": 0.8, "cycle": 500, "steps": 5000},
}
_OTHER_OPTIMIZERS: dict[str, dict[str, Any]] = {
    "adam": {"weight_decay": 0.0},
    "sgd": {"lr": 0.1, "weight_decay": 0.0},
    "muon": {"lr": 0.01},
}


def is_tuned(preset: str, model: str, examples: int) -> bool:
    """Whether a tuned quick recipe applies. It decides the network whatever the optimiser."""
    return preset == "quick" and examples in _SUITED.get(model, ())


def model_of(settings: Options) -> str:
    is_transformers = settings.get("preset") in ("power", "nanda")
    return model_name(settings, "transformer" if is_transformers else "mlp")


def defaults(
    settings: Options, examples: int, fraction: float, steps: int, *, is_abelian: bool
) -> dict[str, Any]:
    """Return the preset's values for a table with this many examples.

    `fraction` is the task's own default share to train on, and `steps` the paper preset's length.
    """
    preset, model = settings.get("preset", "quick"), model_of(settings)
    architecture(model).check(settings)
    values = (_SIZES.get(model) or architecture(model).values()) | _USUAL
    values |= {"model": model, "train_fraction": fraction, "steps": steps}
    if preset == "quick":
        values |= _quick_optimizer(settings, model, examples, is_abelian=is_abelian)
        if is_tuned(preset, model, examples):
            values |= _TUNED_SIZES[model]
            values |= {"train_fraction": max(fraction, 0.5)} if model == "transformer" else {}
    elif preset == "nanda":
        values |= {"train_fraction": 0.3, "warmup": 10, "steps": 40_000}
    elif preset == "power":
        half = int(settings.get("train_fraction", 0.5) * examples / 2)
        values |= {"train_fraction": 0.5, "warmup": 10, "steps": 100_000}
        values |= {"batch_size": max(1, min(512, half))}
        values |= {"layers": 2, "layer_norm": True} if model == "transformer" else {}
    return values | {"stops_early": preset == "quick"}


def _quick_optimizer(
    settings: Options, model: str, examples: int, *, is_abelian: bool
) -> dict[str, Any]:
    optimizer = settings.get("optimizer", "adamw")
    if optimizer != "adamw":
        return {"steps": 10_000} | _OTHER_OPTIMIZERS.get(optimizer, {})
    if model not in _TUNED:
        return {"steps": 10_000, "lr": architecture(model).values()["lr"]}
    if not is_tuned("quick", model, examples):
        return _FOR_OTHER_SIZES[model]
    # More decay often leaves a transformer only two frequencies, too few to be stable.
    return _TUNED[model] | ({"weight_decay": 0.7} if is_abelian and model == "transformer" else {})
