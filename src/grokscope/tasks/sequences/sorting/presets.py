"""The default settings for sorting: the paper's, and those of the quick preset."""

from typing import Any

from grokscope.spec import Options

_LISTS: dict[str, Any] = {"length": 5, "values": 64, "repeats": False, "positional": True}
_SORTER: dict[str, Any] = {
    "d_model": 128,
    "d_mlp": 0,
    "layers": 1,
    "heads": 1,
    "d_head": 32,
    "layer_norm": True,
    "bias": True,
    "warmup": 0,
    "weight_decay": 0.0,
}


def defaults(settings: Options, model: str) -> Options:
    has_layers = settings.get("layers") != 0
    recipe: dict[str, Any]
    if settings.get("preset") == "paper":
        recipe = {"lr": 1e-3, "batch_size": 128, "hard_share": 0, "steps": 20_000}
        # The authors went from Adam to AdamW for their smaller and their larger models.
        recipe["weight_decay"] = 0.0 if has_layers and not settings.get("d_mlp") else 0.01
    elif model != "transformer":
        recipe = {"hard_share": 0.2, "half_life": 1500}
    elif has_layers:
        recipe = _quick_sorter(
            *(settings.get(k, _LISTS[k]) for k in ("length", "values", "repeats"))
        )
    else:  # it can only learn the lists' statistics, so those must not be skewed
        recipe = {"lr": 0.01, "batch_size": 512, "hard_share": 0, "half_life": 200, "steps": 1000}
    if model != "transformer":
        return _LISTS | recipe
    return _LISTS | _SORTER | recipe | {"positional": _has_positions(settings)}


def _has_positions(settings: Options) -> bool:
    """On lists of varying length, the quick preset has none, and so sorts longer lists too."""
    if "positions" in settings:
        return bool(settings["positions"] != "none")
    length = settings.get("length", _LISTS["length"])
    is_quick = settings.get("preset") != "paper" and settings.get("layers") != 0
    return not (is_quick and settings.get("min_length", length) < length)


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
