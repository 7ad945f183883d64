"""Transformers' weights: ours, TransformerLens's old and new, and Nanda et al.'s."""

import re
from collections.abc import Iterator

import torch

from grokscope.errors import GrokscopeError
from grokscope.interop.state_dicts import StateDict
from grokscope.models.transformer import Transformer
from grokscope.spec import Options

# Causal masks, and the copies of W_E that Chughtai et al. saved.
_LEFTOVERS = r"blocks\.[0-9]+\.attn\.mask|[xy]_embed"
_LIKELY_HEADS = (4, 1, 2, 8, 3, 6, 12, 16)


def as_transformer_weights(
    weights: StateDict, hints: Options
) -> Iterator[tuple[StateDict, list[str]]]:
    """Each under `Transformer`'s names, with what it assumes."""
    weights = {name: w for name, w in weights.items() if not re.fullmatch(_LEFTOVERS, name)}
    for classic, notes in _classic(weights, hints.get("heads")):
        if "ln_final.w" in classic:
            norms: list[tuple[bool, list[str]]] = [(True, [])]
        elif "layer_norm" in hints:
            norms = [(hints["layer_norm"], [])]
        else:
            norms = [(False, []), (True, ["It is taken to have LayerNorm without weights."])]
        for layer_norm, assumed in norms:
            if (whole := _completed(classic, layer_norm)) is not None:
                yield whole, notes + assumed


def _classic(weights: StateDict, heads: int | None) -> Iterator[tuple[StateDict, list[str]]]:
    if "embed.W_E" in weights:
        is_nandas = any(name.endswith("W_O") and w.ndim == 2 for name, w in weights.items())
        yield _from_nandas(weights) if is_nandas else weights, []
    elif "embed.weight" in weights and "pos_embed.weight" in weights:
        width = len(weights.get("blocks.0.attn.q.weight", [0]))
        for count in [heads] if heads else _LIKELY_HEADS:
            if width % count == 0:
                note = f"Its file does not say how many heads it has, and {count} fit."
                yield _from_bridge(weights, count), [note] * (not heads)


def _from_nandas(weights: StateDict) -> StateDict:
    """Most matrices are transposed, and W_O has its heads side by side."""
    converted = {}
    for name, w in weights.items():
        is_transposed = name.endswith(("W_E", "W_Q", "W_K", "W_V", "W_O", "W_in", "W_out"))
        converted[name] = w.mT if is_transposed and w.ndim > 1 else w
        heads = len(weights.get(name.replace("W_O", "W_Q"), w))
        if name.endswith("W_O") and w.shape[-1] % heads == 0:
            converted[name] = torch.unflatten(w.T, 0, (heads, -1))
    return converted


def _from_bridge(weights: StateDict, heads: int) -> StateDict:
    """TransformerLens 4 keeps each matrix in an `nn.Linear`."""
    letters = {"embed": "E", "pos_embed": "pos", "unembed": "U", "in": "in", "out": "out"}
    converted = {}
    for name, w in weights.items():
        owner, _, kind = name.rpartition(".")
        path, _, part = owner.rpartition(".")
        if part.startswith("ln"):
            converted[f"{owner}.{kind[0].lower()}"] = w
            continue
        value = w.T if w.ndim == 2 and part not in ("embed", "pos_embed") else w
        if part in ("q", "k", "v") and len(w) % heads == 0:
            value = torch.unflatten(value, -1, (heads, -1)).movedim(-2, 0)
        elif part == "o" and w.ndim == 2 and len(value) % heads == 0:
            value = torch.unflatten(value, 0, (heads, -1))
        prefix = {"weight": "W", "bias": "b"}.get(kind, kind)
        converted[f"{path or part}.{prefix}_{letters.get(part, part.upper())}"] = value
    return converted


def _completed(weights: StateDict, layer_norm: bool) -> StateDict | None:
    """With absent biases at 0 and gains at 1. None unless every tensor then has its place."""
    neutral = {"unembed.b_U": torch.zeros(0)} | (
        {"ln_final.w": torch.zeros(0)} if layer_norm else {}
    )
    try:
        blank = Transformer._like(weights | neutral).state_dict()
    except (KeyError, ValueError, IndexError, GrokscopeError):
        return None
    whole = {name: w for name, w in blank.items() if ".W_" not in name} | weights
    shapes = [{name: w.shape for name, w in one.items()} for one in (whole, blank)]
    return whole if shapes[0] == shapes[1] else None
