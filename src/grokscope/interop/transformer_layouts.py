"""Rebuild a transformer from its weights, with the usual alternatives for what they do not show."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.interop import prompts
from grokscope.interop.black_box import BlackBox
from grokscope.interop.buffers import usable_subsets
from grokscope.interop.calls import Call
from grokscope.interop.layout import Choices, Layout, open_options
from grokscope.interop.prompts import Room, Shape, Tokens
from grokscope.interop.state_dicts import StateDict
from grokscope.interop.transformer_names import NoLayout, Renamed, rename, split_heads
from grokscope.models.folded import Prompt, freeze
from grokscope.models.network import Network
from grokscope.models.parts import ACTIVATIONS
from grokscope.models.transformer import Transformer
from grokscope.spec import Options

_LIKELY_HEADS = (4, 1, 2, 8, 3, 6, 12, 16)
_RATES = (1.0, 0.0, *(step / 10 for step in range(1, 10)))
_VARIANT = ("activation", "causal", "norm_first", "attention_rate", "attention_scale", "sinusoidal")
_DECISIVE = {
    "heads": len(_LIKELY_HEADS),
    **dict.fromkeys(("norm_first", "layer_norm", "sinusoidal", "is_transposed", "causal"), 2),
    **dict.fromkeys(("embedding_scale", "attention_rate", "is_pooled"), 2),
}


def transformer_layouts(
    weights: StateDict, hints: Options, settings: Options, shape: Shape | None, inputs: int
) -> Iterator[Layout]:
    try:
        renamed = _renamed(weights)
    except NoLayout:
        return
    usual = _alternatives(renamed)
    ours = renamed.weights
    if _completed(_with_heads(renamed, 1), layer_norm=False) is None:
        return
    normalization = settings.get("normalization", "")
    if normalization:
        settings = {**settings, "layer_norm": True, "is_rms": normalization.startswith("RMS")}
    # A setting that has no alternative here does not apply to this model.
    is_open = {name for name, values in usual.items() if len(values) > 1} | {"attention_rate"}
    settings = {k: v for k, v in settings.items() if k in is_open}
    if settings.get("heads", 1) < 1 or _inner_width(ours) % settings.get("heads", 1):
        del settings["heads"]
    given = {k: v for k, v in hints.items() if k in is_open}
    if _inner_width(ours) % given.get("heads", 1):
        raise GrokscopeError(
            f"{_inner_width(ours)} numbers do not split into {given['heads']} heads."
        )
    n_ctx = len(ours["pos_embed.W_pos"]) if "pos_embed.W_pos" in ours else None
    room = Room((len(ours["embed.W_E"]),) * inputs, ours["unembed.W_U"].shape[1])
    tokens = prompts.tokenisations(prompts.templates(hints, inputs, n_ctx), room, hints, shape)
    usual["tokens"] = [one for one in tokens if len(one.words) <= (n_ctx or len(one.words))]
    options, recorded = open_options(usual, given, settings)
    is_open = {name for name, values in options.items() if len(values) > 1}
    yield Layout(
        weights,
        options,
        _build,
        partial(_describe, is_open),
        decisive=_DECISIVE,
        recorded=recorded,
        is_guess=True,
        is_unfamiliar=not _is_split(ours) and "pos_embed.weight" not in weights,
    )


def as_transformer_weights(
    weights: StateDict, hints: Options
) -> Iterator[tuple[StateDict, list[str]]]:
    """Yield weights in TransformerLens's or Nanda et al.'s names under ours, with notes."""
    weights = usable_subsets(weights)[0]
    if "embed.W_E" not in weights and not {"embed.weight", "pos_embed.weight"} <= weights.keys():
        return
    with suppress(NoLayout):
        renamed = _renamed(weights)
        usual = _alternatives(renamed)
        given = {k: v for k, v in hints.items() if len(usual.get(k, ())) > 1}
        options, _ = open_options(usual, given, {})
        for heads in (n for n in options["heads"] if _inner_width(renamed.weights) % n == 0):
            for layer_norm in options["layer_norm"]:
                notes = []
                if len(options["heads"]) > 1:
                    notes.append(f"Its file does not say how many heads it has, and {heads} fit.")
                if layer_norm and "layer_norm" not in hints:
                    notes.append("It is taken to have LayerNorm without weights.")
                if whole := _completed(_with_heads(renamed, heads), layer_norm=layer_norm):
                    yield whole, notes


def _renamed(weights: StateDict, *, is_transposed: bool = False) -> Renamed:
    """Return the weights under our names. In TransformerLens's, the heads are split already."""
    if not {"embed.W_E", "unembed.W_U"} <= weights.keys() or not all(
        re.fullmatch(r"(blocks\.\d+\.)?\w+\.([Wb]_[A-Z]|[Wb]_(in|out|pos)|w|b)", n) for n in weights
    ):
        return rename(weights, is_transposed=is_transposed)
    if weights.get("blocks.0.attn.W_Q", torch.empty(0, 0, 0)).ndim != 3:
        return rename(weights, is_transposed=is_transposed)
    is_nandas = any(name.endswith("W_O") and w.ndim == 2 for name, w in weights.items())
    return Renamed(_from_nandas(weights) if is_nandas else weights, None, False)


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


def _is_split(ours: StateDict) -> bool:
    return "blocks.0.attn.W_Q" not in ours or ours["blocks.0.attn.W_Q"].ndim == 3


def _inner_width(ours: StateDict) -> int:
    return 1 if _is_split(ours) else ours["blocks.0.attn.W_Q"].shape[1]


def _with_heads(renamed: Renamed, heads: int) -> StateDict:
    return renamed.weights if _is_split(renamed.weights) else split_heads(renamed.weights, heads)


def _alternatives(renamed: Renamed) -> dict[str, list[Any]]:
    """List the values that each detail could have, given these weights."""
    ours = renamed.weights
    width = ours["embed.W_E"].shape[-1]
    layers = sum(name.endswith("attn.W_Q") for name in ours)
    has_norm = any(name.endswith(".w") for name in ours)
    has_norm_bias = any(name.endswith(".b") for name in ours)
    heads = [n for n in _LIKELY_HEADS if _inner_width(ours) % n == 0]

    def either(usual: Any, other: Any, *, is_open: bool) -> list[Any]:
        return [usual, other] if is_open else [usual]

    # Without a final norm, PyTorch's default and Power et al.'s choice are the likelier.
    is_final = "ln_final.w" in ours or not has_norm
    return {
        "heads": [renamed.heads] if renamed.heads else heads,
        "is_transposed": either(False, True, is_open=renamed.has_bare_squares),
        "layer_norm": either(False, True, is_open=not has_norm),
        "norm_first": either(is_final, not is_final, is_open=layers > 0),
        "is_rms": either(False, True, is_open=not has_norm_bias),
        "causal": either(True, False, is_open=layers > 1 or not _is_split(ours)),
        "sinusoidal": either(False, True, is_open="pos_embed.W_pos" not in ours),
        "embedding_scale": either(1.0, math.sqrt(width), is_open=not _is_split(ours)),
        "is_pooled": either(False, True, is_open=not _is_split(ours)),
        "attention_scale": [None, 1.0, 1 / math.sqrt(width)],
        "attention_rate": list(_RATES if _is_split(ours) else _RATES[:1]),
        "activation": [*ACTIVATIONS] if "blocks.0.mlp.W_in" in ours else ["relu"],
    }


def _build(weights: StateDict, chosen: Choices) -> Network:
    tokens: Tokens = chosen["tokens"]
    ours = _with_heads(_renamed(weights, is_transposed=chosen["is_transposed"]), chosen["heads"])
    ours = ours | {"embed.W_E": chosen["embedding_scale"] * ours["embed.W_E"]}
    whole = _completed(ours, layer_norm=chosen["layer_norm"], is_final=chosen["norm_first"])
    if whole is None:
        raise GrokscopeError("The weights do not make one transformer.")
    if chosen["is_rms"] and not chosen["sinusoidal"] and any(n.endswith(".w") for n in whole):
        whole = _mirrored(whole)
    model = Transformer.from_weights(whole, **{name: chosen[name] for name in _VARIANT})
    if chosen["is_pooled"]:
        return BlackBox(_MeanOverPositions(model).requires_grad_(False), Call(tokens))
    prompt = Prompt(*tokens.shape, tokens.words, tokens.offsets[0], tokens.output_offset)
    network = freeze(model, prompt)
    if len(set(tokens.offsets)) == 1:
        return network
    spans = zip(tokens.offsets, tokens.shape.sizes, strict=True)
    return network.with_embeddings(*(whole["embed.W_E"][start:][:size] for start, size in spans))


class _MeanOverPositions(nn.Module):
    def __init__(self, model: Transformer) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.model(tokens)
        return logits.mean(1)


def _completed(weights: StateDict, *, layer_norm: bool, is_final: bool = True) -> StateDict | None:
    """Fill in absent biases and gains. Return None unless every tensor then has its place."""
    needed = ["unembed.b_U"]
    if layer_norm:
        needed += ["blocks.0.ln1.w", "ln_final.w"] if is_final else ["blocks.0.ln1.w"]
    try:
        blank = Transformer._like(weights | dict.fromkeys(needed, torch.zeros(0))).state_dict()
    except (KeyError, ValueError, IndexError, GrokscopeError):
        return None
    whole = {name: w for name, w in blank.items() if ".W_" not in name} | weights
    shapes = [{name: w.shape for name, w in one.items()} for one in (whole, blank)]
    return whole if shapes[0] == shapes[1] else None


def _mirrored(weights: StateDict) -> StateDict:
    """Turn RMSNorm into LayerNorm, by writing the residual stream as [x, -x], whose mean is 0."""
    mirrored = dict(weights)
    for name, w in weights.items():
        if name.endswith(("W_E", "W_pos", "W_O", "b_O", "W_out", "b_out", ".b")):
            mirrored[name] = torch.cat([w, -w], -1)
        elif name.endswith(".w"):
            mirrored[name] = torch.cat([w, w])
        elif name.endswith(("W_Q", "W_K", "W_V", "W_in", "W_U")):
            mirrored[name] = torch.cat([w, 0 * w], -2)
    return mirrored


def _describe(is_open: set[str], chosen: Choices) -> list[str]:
    scale, rate = chosen["attention_scale"], chosen["attention_rate"]
    has_norm = chosen["layer_norm"] or "layer_norm" not in is_open
    norm = "RMSNorm" if chosen["is_rms"] else "LayerNorm"
    weightless = " without weights" if chosen["layer_norm"] else ""
    place = "before each sublayer" if chosen["norm_first"] else "after each residual sum"
    phrases = {
        "heads": f"{chosen['heads']} head{'s' if chosen['heads'] > 1 else ''}",
        "causal": "a causal mask" if chosen["causal"] else "no mask",
        "attention_scale": f"scores scaled by {f'{scale:.3g}' if scale else '1/√d_head'}",
        "attention_rate": "" if rate == 1 else f"an attention rate of {rate:.3g}",
        "norm_first": f"{norm}{weightless} {place}" if has_norm else "no LayerNorm",
        "sinusoidal": "sinusoidal positions" if chosen["sinusoidal"] else "no positions",
        "embedding_scale": "" if chosen["embedding_scale"] == 1 else "embeddings times √d_model",
    }
    assumed = ", ".join(words for name, words in phrases.items() if words and name in is_open)
    where = "averaged over the positions" if chosen["is_pooled"] else "at the last position"
    notes = [
        f"Its input is taken to be {chosen['tokens']}, {where}.",
        f"It is taken to be a transformer with {assumed}.",
    ]
    if "activation" in is_open:
        notes.append(f"The activation is taken to be {chosen['activation']}.")
    return notes
