"""What a model's own settings say about its forward pass, under the names that projects use."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import nn

from grokscope.interop.pickles import SkippedObject
from grokscope.interop.state_dicts import StateDict
from grokscope.models.layers import Variant
from grokscope.models.parts import ACTIVATIONS

CHECKPOINT_SUFFIXES = (
    ".pt",
    ".pth",
    ".pkl",
    ".npy",
    ".npz",
    ".safetensors",
    ".ckpt",
    ".bin",
    ".eqx",
)

_NAMES: dict[str, tuple[type | tuple[type, ...], str]] = {
    "heads": (int, "n_heads n_head nhead nheads num_heads heads num_attention_heads"),
    "activation": (
        str,
        "activation act_fn act_type act non_linearity hidden_act activation_function",
    ),
    "attention_rate": ((int, float), "attention_rate attn_coeff"),
    "pooling": (str, "pooling pool pool_type pooling_type"),
    "causal": (bool, "causal is_causal"),
    "norm_first": (bool, "norm_first pre_norm prenorm"),
    "width": (int, "d_model embed_dim n_embd embedding_dim dim_model"),
    "attention_dir": (str, "attention_dir"),
    "use_attn_scale": (bool, "use_attn_scale scale_attn_weights"),
    "scale_by_layer": (bool, "scale_attn_by_inverse_layer_idx"),
    "attention_scale": (float, "attention_scale"),
    "norm_eps": (float, "layer_norm_epsilon layer_norm_eps norm_eps"),
    "context": (int, "n_ctx n_positions block_size"),
    "normalization": (str, "normalization_type"),
    "positions": (str, "positional_embedding_type"),
    "run": (str, "runid run_id"),
}
_ACTIVATIONS = {
    **dict.fromkeys(("quad", "quadratic", "squared"), "square"),
    **dict.fromkeys(("gelu_pytorch_tanh", "gelu_fast"), "gelu_new"),
    "swish": "silu",
}
_POOLINGS = {
    **{name: name for name in ("last", "first", "mean", "sum", "max")},
    **dict.fromkeys(("avg", "average"), "mean"),
    "cls": "first",
}
_SUPPORTED = {
    "activation": {*ACTIVATIONS},
    "positions": {"standard"},
}
_LARGEST_FILE = 2**20


def recognise(saved: Any) -> dict[str, Any]:
    """Return the settings in a dictionary, an object or a module, under our names."""
    entries = dict(reversed([*_entries(saved, 0)]))
    found = {
        ours: entries[name]
        for ours, (kind, names) in _NAMES.items()
        for name in reversed(names.split())
        if isinstance(entries.get(name), kind)
    }
    if not 0 <= found.get("attention_rate", 1) <= 1:
        del found["attention_rate"]
    if name := found.pop("activation", "").strip().lower():
        found["activation"] = _ACTIVATIONS.get(name, name)
    if pooling := _POOLINGS.get(found.pop("pooling", "").strip().lower()):
        found["pooling"] = pooling
    if direction := found.pop("attention_dir", None):
        # Zhong et al.'s code, which has attn_coeff, never applies its mask.
        found["causal"] = direction != "bidirectional" and "attn_coeff" not in entries
    is_of_a_norm = isinstance(saved, nn.Module) or "normalization" in found  # and not of Adam
    if is_of_a_norm and isinstance(entries.get("eps"), float):
        found.setdefault("norm_eps", entries["eps"])
    if found.pop("use_attn_scale", True) is False:
        found["attention_scale"] = "none"
    elif "normalization" in found and isinstance(divisor := entries.get("attn_scale"), float):
        found |= {"attention_scale": 1 / divisor} if divisor > 0 else {}  # TransformerLens's
    if entries.get("model_type") == "B" and "d_hidden" in entries:  # an MLP of Zhong et al.'s
        found |= {"activation": "relu", "pooling": "sum", "last_activation": True, "layers": 2}
    return found


def supported(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the settings whose values our models do not have."""
    return {k: v for k, v in settings.items() if k not in _SUPPORTED or v in _SUPPORTED[k]}


def beside(checkpoint: Path, weights: StateDict) -> tuple[Path, dict[str, Any]] | None:
    """Find the one JSON file in a checkpoint's folder that holds its settings."""
    widths = {size for w in weights.values() for size in w.shape}
    others = [p for p in checkpoint.parent.glob("*") if p.suffix in CHECKPOINT_SUFFIXES]
    own, shared = [], []
    for path in sorted(checkpoint.parent.glob("*.json")):
        settings = recognise(read_json(path))
        if not settings.keys() - {"run"} or settings.get("width", min(widths)) not in widths:
            continue
        # The words that tie a settings file to a checkpoint, as in config_ID.json and model_ID.pt.
        marks = (_words(path.stem) | _words(settings.get("run", ""))) - {"model", "config", "cfg"}
        if marks and marks <= _words(checkpoint.stem):
            own.append((path, settings))
        elif not any(marks & _words(other.stem) for other in others) and not any(
            re.search("[0-9]", word) for word in _words(path.stem)
        ):
            shared.append((path, settings))
    found = own or shared
    return found[0] if len(found) == 1 else None


def read_json(path: Path) -> Any:
    """Return a small JSON file's content, or None if it has none that can be read."""
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file() and path.stat().st_size <= _LARGEST_FILE:
            return json.loads(path.read_bytes())
    return None


def _words(text: str) -> set[str]:
    return set(re.findall("[a-z0-9]+", text.lower()))


def _entries(saved: Any, depth: int) -> Iterator[tuple[Any, Any]]:
    """Yield each key and value, the outermost first."""
    if isinstance(saved, nn.Module):
        for part in saved.modules():
            yield from vars(part).items()
            if isinstance(variant := vars(part).get("variant"), Variant):
                yield from variant._asdict().items()
            for holder in "cfg", "config":
                config = vars(part).get(holder)
                yield from _entries(getattr(config, "__dict__", None) or config, depth + 1)
    elif isinstance(saved, SkippedObject):
        yield from _entries(saved.fields, depth)
    elif isinstance(saved, Mapping) and depth < 3:
        yield from saved.items()
        for key in sorted(saved, key=str):
            yield from _entries(saved[key], depth + 1)
