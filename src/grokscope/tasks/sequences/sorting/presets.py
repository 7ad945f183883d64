"""The default settings for sorting: the paper's, and those of the quick preset."""

from typing import Any

from grokscope.errors import GrokscopeError
from grokscope.spec import EngineName, Options
from grokscope.tasks.sequences.sorting.settings import SortingRunSpec

_SORTER: dict[str, Any] = {
    "model": "transformer",
    "d_model": 128,
    "d_mlp": 0,
    "layers": 1,
    "heads": 1,
    "d_head": 32,
    "layer_norm": True,
    "bias": True,
    "positional": True,
    "beta2": 0.999,
    "weight_decay": 0.0,
    "length": 5,
    "values": 64,
    "repeats": False,
}


def complete(settings: Options, engine: EngineName) -> SortingRunSpec:
    if settings.get("model") == "mlp":
        raise GrokscopeError("Only a transformer sorts. To give it neurons, set d_mlp.")
    if (preset := settings.get("preset", "quick")) not in ("quick", "paper"):
        raise GrokscopeError(f"Sorting has no preset {preset!r}. Use quick or paper.")
    has_layers = settings.get("layers") != 0
    recipe: dict[str, Any]
    if settings.get("preset") == "paper":
        recipe = {"lr": 1e-3, "batch_size": 128, "hard_share": 0, "steps": 20_000}
        # The authors went from Adam to AdamW for their smaller and their larger models.
        recipe["weight_decay"] = 0.0 if has_layers and not settings.get("d_mlp") else 0.01
    elif has_layers:
        recipe = _quick_sorter(
            *(settings.get(k, _SORTER[k]) for k in ("length", "values", "repeats"))
        )
    else:  # it can only learn the lists' statistics, so those must not be skewed
        recipe = {"lr": 0.01, "batch_size": 512, "hard_share": 0, "half_life": 200, "steps": 1000}
    fixed = {"engine": engine, "stops_early": True}
    spec = SortingRunSpec.from_preset(_SORTER | recipe | fixed, settings)
    if spec.length > spec.values and not spec.repeats:
        raise GrokscopeError(
            f"A list of {spec.length} cannot be drawn from {spec.values} values without repeats. "
            "Lower length, raise values, or allow repeats."
        )
    if (spec.min_length or 0) > spec.length:
        raise GrokscopeError(f"min_length cannot be above length, which is {spec.length}.")
    return spec


def _quick_sorter(length: int, values: int, repeats: bool) -> dict[str, Any]:
    """Return the quick preset. Repeats need more steps, and many values a wider model too."""
    recipe = {"lr": 0.01, "weight_decay": 0.03, "beta2": 0.98, "d_model": 64, "half_life": 300}
    recipe |= {
        "batch_size": min(512, max(32, 2560 // length)),
        "hard_share": 0.5 if length <= 20 else 0.2,
    }
    if values > 100:
        recipe |= {"lr": 0.005, "d_model": 128, "d_head": 64, "half_life": 800}
    if repeats:
        recipe |= {"weight_decay": 0.01, "half_life": 1500}
    if repeats or values > 100:
        recipe["batch_size"] = min(recipe["batch_size"], 256)
    return recipe | {"steps": max(3000, 7 * recipe["half_life"])}
