"""The forward passes that a transformer's weights allow, and our `Transformer` for each."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from grokscope.errors import GrokscopeError
from grokscope.interop.layout import Choices, open_options
from grokscope.interop.state_dicts import StateDict
from grokscope.interop.transformer_names import NoLayout, Renamed, rename, split_heads
from grokscope.models.layers import LN_EPS
from grokscope.models.parts import ACTIVATIONS
from grokscope.models.transformer import Transformer
from grokscope.spec import Options

_LIKELY_HEADS = (4, 1, 2, 8, 3, 6, 12, 16)
_RATES = (1.0, 0.0, *(step / 10 for step in range(1, 10)))
_POOLINGS = ("mean", "sum", "first", "max", "mean_before_norm")
_VARIANT = ("activation", "causal", "norm_first", "attention_rate", "sinusoidal", "norm_eps")
# Names that give away a project or library, and the details that it leaves to its users.
_LEFT_OPEN = {
    r"embed\.W_E$": {"activation"},  # TransformerLens, Nanda et al. and ours
    r"wte\.weight$": {"activation", "heads"},  # GPT-2, minGPT and nanoGPT
    r"^pos_emb$": {"activation", "heads"},  # minGPT before 2022
    r"^blocks\.0\.attn\.q\.weight$": {"activation", "heads"},  # TransformerLens 4
    r"attn_heads\.0\.Wq\.weight$": {"activation"},  # Power et al.
}
DECISIVE = {
    "heads": len(_LIKELY_HEADS),
    **dict.fromkeys(("norm_first", "layer_norm", "sinusoidal", "transposed", "causal"), 2),
    **dict.fromkeys(("scaled_embedding", "attention_rate"), 2),
    "pooling": 4,
}


class ForwardPasses(NamedTuple):
    """What some weights show about their transformer, and what they leave open."""

    options: dict[str, Sequence[Any]]
    """For each detail, its possible values, the likeliest first."""
    recorded: set[str]
    """Details whose first value comes from the model's own settings."""
    expected: set[str]
    """Details whose first value is that of the project which gives its weights these names."""
    is_unfamiliar: bool
    tokens: int
    logits: int
    n_ctx: int | None

    def describe(self, chosen: Choices) -> list[str]:
        """Return the notes that say what was assumed."""
        is_open = {name for name, values in self.options.items() if len(values) > 1}
        scale, rate = chosen["attention_scale"], chosen["attention_rate"]
        factor = f"1/√{scale}" if isinstance(scale, str) else f"{scale:.3g}"
        has_norm = chosen["layer_norm"] or "layer_norm" not in is_open
        norm = "RMSNorm" if chosen["rms_norm"] else "LayerNorm"
        weightless = " without weights" if chosen["layer_norm"] else ""
        place = "before each sublayer" if chosen["norm_first"] else "after each residual sum"
        scores = "unscaled scores" if scale == "none" else f"scores scaled by {factor}"
        phrases = {
            "heads": f"{chosen['heads']} head{'s' if chosen['heads'] > 1 else ''}",
            "causal": "a causal mask" if chosen["causal"] else "no mask",
            "attention_scale": scores,
            "attention_rate": "" if rate == 1 else f"an attention rate of {rate:.3g}",
            "norm_first": f"{norm}{weightless} {place}" if has_norm else "no LayerNorm",
            "sinusoidal": "sinusoidal positions" if chosen["sinusoidal"] else "no positions",
            "scaled_embedding": "embeddings times √d_model" * chosen["scaled_embedding"],
        }
        assumed = ", ".join(words for name, words in phrases.items() if words and name in is_open)
        notes = [f"It is taken to be a transformer with {assumed}."] * bool(assumed)
        if "activation" in is_open:
            notes.append(f"The activation is taken to be {chosen['activation']}.")
        return notes


def forward_passes(
    weights: StateDict, hints: Options, settings: Options, *, has_one_answer: bool
) -> ForwardPasses | None:
    """Return None unless these are the weights of a transformer, and nothing else.

    A model that `has_one_answer` may pool its positions. Any other gives logits at each.
    """
    try:
        renamed = _renamed(weights)
    except NoLayout:
        return None
    if _completed(_with_heads(renamed, 1), layer_norm=False) is None:
        return None
    usual, ours = _alternatives(renamed, has_one_answer), renamed.weights
    if normalization := settings.get("normalization", ""):
        settings = {**settings, "layer_norm": True, "rms_norm": normalization.startswith("RMS")}
    usual["scale_by_layer"] = [settings.get("scale_by_layer", False)]
    usual["norm_eps"] = [settings.get("norm_eps", LN_EPS)]
    expected = _expected(weights, usual)
    if not has_one_answer and len(usual["activation"]) > 1 and (own := _gpt_activation(weights)):
        usual["activation"].sort(key=lambda name: name != own)
        expected.add("activation")
    # A setting that has no alternative here does not apply to this model.
    is_open = {name for name, values in usual.items() if len(values) > 1} | {"attention_rate"}
    settings = {k: v for k, v in settings.items() if k in is_open}
    if settings.get("pooling") == "mean" and "ln_final.w" in ours:  # before the norm, or after?
        del settings["pooling"]
    if settings.get("heads", 1) < 1 or _inner_width(ours) % settings.get("heads", 1):
        del settings["heads"]
    given = {k: v for k, v in hints.items() if k in is_open}
    if given.get("pooling", "last") not in usual["pooling"]:
        raise GrokscopeError(f"This model's pooling can be {', '.join(usual['pooling'])}.")
    if _inner_width(ours) % given.get("heads", 1):
        raise GrokscopeError(
            f"{_inner_width(ours)} numbers do not split into {given['heads']} heads."
        )
    return ForwardPasses(
        *open_options(usual, given, settings),
        expected,
        is_unfamiliar=not _is_split(ours) and "pos_embed.weight" not in weights,
        tokens=len(ours["embed.W_E"]),
        logits=ours["unembed.W_U"].shape[1],
        n_ctx=len(ours["pos_embed.W_pos"]) if "pos_embed.W_pos" in ours else None,
    )


def rebuild(weights: StateDict, chosen: Choices) -> Transformer:
    """Return our transformer with these weights, given one value for each detail."""
    ours = _with_heads(_renamed(weights, is_transposed=chosen["transposed"]), chosen["heads"])
    root = math.sqrt(ours["embed.W_E"].shape[-1])
    if chosen["scaled_embedding"]:
        ours = ours | {"embed.W_E": root * ours["embed.W_E"]}
    if chosen["scale_by_layer"]:  # GPT-2 may divide each layer's scores by its number
        queries = (re.fullmatch(r"blocks\.(\d+)\.attn\.[Wb]_Q", name) for name in ours)
        ours = ours | {one[0]: ours[one[0]] / (int(one[1]) + 1) for one in queries if one}
    whole = _completed(ours, layer_norm=chosen["layer_norm"], is_final=chosen["norm_first"])
    if whole is None:
        raise GrokscopeError("The weights do not make one transformer.")
    if chosen["rms_norm"] and not chosen["sinusoidal"] and any(n.endswith(".w") for n in whole):
        whole = _mirrored(whole)
    scale = chosen["attention_scale"]  # a model's settings may give a number
    scale = {"d_head": None, "none": 1.0, "d_model": 1 / root}.get(scale, scale)
    variant = {name: chosen[name] for name in _VARIANT}
    return Transformer.from_weights(whole, attention_scale=scale, **variant)


def _alternatives(renamed: Renamed, has_one_answer: bool) -> dict[str, list[Any]]:
    """List the values that each detail could have, given these weights."""
    ours = renamed.weights
    pools = [name for name in _POOLINGS if name != "mean_before_norm" or "ln_final.w" in ours]
    layers = sum(name.endswith("attn.W_Q") for name in ours)
    has_norm = any(name.endswith(".w") for name in ours)
    has_norm_bias = any(name.endswith(".b") for name in ours)
    counts = _LIKELY_HEADS if has_one_answer else dict.fromkeys([*_LIKELY_HEADS, *range(1, 33)])
    heads = [n for n in counts if _inner_width(ours) % n == 0]

    def either(usual: Any, other: Any, *, is_open: bool) -> list[Any]:
        return [usual, other] if is_open else [usual]

    # Without a final norm, PyTorch's default and Power et al.'s choice are the likelier.
    is_final = "ln_final.w" in ours or not has_norm
    may_pool = has_one_answer and not _is_split(ours)
    # In one layer, a mask changes nothing at the last position.
    does_mask_matter = layers > has_one_answer or may_pool
    return {
        "heads": [renamed.heads] if renamed.heads else heads,
        "transposed": either(False, True, is_open=renamed.has_bare_squares),
        "layer_norm": either(False, True, is_open=not has_norm),
        "norm_first": either(is_final, not is_final, is_open=layers > 0),
        "rms_norm": either(False, True, is_open=not has_norm_bias),
        "causal": either(True, False, is_open=does_mask_matter),
        "sinusoidal": either(False, True, is_open="pos_embed.W_pos" not in ours),
        "scaled_embedding": either(False, True, is_open=not _is_split(ours)),
        "pooling": ["last", *(pools if may_pool else ())],
        "attention_scale": ["d_head", "none", "d_model"],
        "attention_rate": list(_RATES if has_one_answer and _is_split(ours) else _RATES[:1]),
        "activation": [*ACTIVATIONS] if "blocks.0.mlp.W_in" in ours else ["relu"],
    }


def _expected(weights: StateDict, details: Iterable[str]) -> set[str]:
    """Return the details that these names settle."""
    for pattern, left_open in _LEFT_OPEN.items():
        if any(re.search(pattern, name) for name in weights):
            return {*details} - left_open
    is_pytorchs = any(name.endswith("in_proj_weight") for name in weights)
    return {"attention_scale"} if is_pytorchs else set()


def _gpt_activation(weights: StateDict) -> str | None:
    """Return the activation of GPT-2, minGPT or nanoGPT, if the weights are laid out as in one."""
    named = {name.removeprefix("transformer."): w for name, w in weights.items()}
    if "pos_emb" in named and "tok_emb.weight" in named:
        return "gelu"
    if "wte.weight" not in named or (fused := named.get("h.0.attn.c_attn.weight")) is None:
        return None
    # Only nanoGPT both stores its matrices as `nn.Linear` does and ties its embeddings.
    is_tied = torch.equal(named.get("lm_head.weight", named["wte.weight"]), named["wte.weight"])
    return "gelu" if is_tied and len(fused) > fused.shape[1] else "gelu_new"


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


def _completed(weights: StateDict, *, layer_norm: bool, is_final: bool = True) -> StateDict | None:
    """Fill in absent biases and gains. Return None unless every tensor then has its place."""
    needed = ["unembed.b_U"]
    if layer_norm:
        needed += ["blocks.0.ln1.w", "ln_final.w"] if is_final else ["blocks.0.ln1.w"]
    try:
        blank = Transformer.like(weights | dict.fromkeys(needed, torch.zeros(0))).state_dict()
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
