"""Rename any transformer's weights to ours, going by the words in their names and their shapes.

This reads PyTorch's `MultiheadAttention` and `TransformerEncoder`, Power et al.'s model, nanoGPT,
GPT-2, TransformerLens 4, and hand-written blocks with a matrix each for queries, keys and values.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from grokscope.interop.state_dicts import StateDict

_FUSED = r"in_proj|c_attn|.*qkv.*|query_key_value"
_SINGLE = r"(?:w_?|to_|proj_|linear_|fc_)?({})(?:_?(?:proj|lin|linear|net|layer))?"
_SEPARATE = {"Q": "q|query|queries", "K": "k|key|keys", "V": "v|value|values"}
_SUFFIXED = r"(.+)[._](weight|bias|w|b|g|gamma|beta|scale|kernel|(?<=\.)embedding)"
_POSITIONS = r"pos|wpe|(^|\.)pe?$"
_TOKENS = r"(?<!un)(?<!de)emb|wte|tok|(^|\.)e$"
_UNEMBEDDING = r"unemb|deemb|head|class|logit|(^|\.)u$"


class NoLayout(Exception):
    """The weights are not those of a transformer that can be rebuilt."""


@dataclass(eq=False)
class _Part:
    """A weight with its bias."""

    name: str
    weight: Tensor
    bias: Tensor | None
    is_linear: bool
    """Whether it is named as in `nn.Linear`, which stores (outputs, inputs)."""

    @property
    def leaf(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def parent(self) -> str:
        """Its attention layer, if it is in one, even where each head is a module."""
        return re.sub(r"\.?\w*heads\.\d+$", "", self.name.rpartition(".")[0])


class Renamed(NamedTuple):
    weights: StateDict
    """Under our names, but with the heads side by side until `split_heads`."""
    heads: int | None
    """If the shapes show it."""
    has_bare_squares: bool
    """Whether attention has square matrices that could be stored either way round."""


def rename(weights: StateDict, *, is_transposed: bool = False) -> Renamed:
    """Raise `NoLayout` unless every tensor gets a place. `is_transposed` is about bare squares."""
    try:
        return _Renaming(weights, is_transposed).result()
    except (ValueError, IndexError, RuntimeError) as error:  # a count or a shape is off
        raise NoLayout from error


def split_heads(weights: StateDict, heads: int) -> StateDict:
    split = dict(weights)
    for name, w in weights.items():
        if re.search(r"attn\.[Wb]_[QKV]$", name):
            split[name] = torch.unflatten(w, -1, (heads, -1)).movedim(-2, 0)
        elif name.endswith("attn.W_O"):
            split[name] = torch.unflatten(w, 0, (heads, -1))
    return split


def _parts(weights: StateDict) -> list[_Part]:
    found: dict[str, dict[str, Tensor]] = {}
    linears = set()
    for name, tensor in weights.items():
        if suffixed := re.fullmatch(_SUFFIXED, name):
            owner, is_bias = suffixed[1], suffixed[2] in ("bias", "b", "beta")
            if suffixed[2] == "kernel" and tensor.ndim == 3 and not owner.endswith("out"):
                tensor = tensor.transpose(0, 1)  # Flax puts the heads second
            linears |= {owner} if suffixed[2] == "weight" else set()
        elif prefixed := re.fullmatch(r"(.*\.)?([Wwb])_(\w+)", name):
            owner, is_bias = (prefixed[1] or "") + prefixed[3], prefixed[2] == "b"
        else:
            owner, is_bias = name, False
        if found.setdefault(owner, {}).setdefault("b" if is_bias else "w", tensor) is not tensor:
            raise NoLayout
    if not all("w" in pair for pair in found.values()):
        raise NoLayout
    return [_Part(k.lower(), pair["w"], pair.get("b"), k in linears) for k, pair in found.items()]


class _Renaming:
    """Takes the parts from a list one by one. None may be left at the end."""

    def __init__(self, weights: StateDict, is_transposed: bool) -> None:
        self._left, self._is_transposed = _parts(weights), is_transposed
        self._ours: StateDict = {}
        self._heads: int | None = None
        self._has_bare_squares = False
        starts = (_FUSED, _SINGLE.format(_SEPARATE["Q"]))
        queries = [p for p in self._left if any(re.fullmatch(one, p.leaf) for one in starts)]
        self._layers = list(dict.fromkeys(part.parent for part in queries))
        self._numbers = [_layer_number(name) for name in self._layers]
        self._width = self._model_width(queries[0])
        # GPT-2 stores its matrices as (inputs, outputs), under the names of an `nn.Linear`.
        self._is_gpt2 = queries[0].weight.shape == (self._width, 3 * self._width) and bool(
            re.fullmatch(_FUSED, queries[0].leaf)
        )

    def result(self) -> Renamed:
        for i, layer in enumerate(self._layers):
            self._attention(f"blocks.{i}.attn", layer)
        self._embeddings()
        has_mlp = self._mlps()
        self._norms(["ln1", "ln2"] if has_mlp else ["ln1"])
        if self._left:
            raise NoLayout
        return Renamed(self._ours, self._heads, self._has_bare_squares)

    def _model_width(self, query: _Part) -> int:
        shared = set.intersection(*(set(p.weight.shape) for p in self._left))
        widths: list[int] = [size for size in query.weight.shape[::-1] if size in shared]
        return widths[0]

    def _take(self, parts: Sequence[_Part]) -> list[_Part]:
        self._left = [part for part in self._left if part not in parts]
        return list(parts)

    def _put(self, path: str, letter: str, weight: Tensor, bias: Tensor | None) -> None:
        self._ours[f"{path}.W_{letter}"] = weight
        if bias is not None:
            self._ours[f"{path}.b_{letter}"] = bias.flatten()

    def _reading(self, part: _Part) -> Tensor:
        """Return a matrix that reads the residual stream, as (d_model, outputs)."""
        w = part.weight
        if w.ndim == 3:
            self._heads = len(w)
            return (w if w.shape[1] == self._width else w.mT).transpose(0, 1).flatten(1)
        return w.T if self._is_flipped(part, w.shape[0] != self._width) else w

    def _writing(self, part: _Part) -> Tensor:
        """Return a matrix that writes to the residual stream, as (inputs, d_model)."""
        w = part.weight
        if w.ndim == 3:
            return (w if w.shape[2] == self._width else w.mT).flatten(0, 1)
        return w.T if self._is_flipped(part, w.shape[1] != self._width) else w

    def _is_flipped(self, part: _Part, by_shape: bool) -> bool:
        if part.weight.shape[0] != part.weight.shape[1]:
            return by_shape
        self._has_bare_squares |= not part.is_linear
        return not self._is_gpt2 if part.is_linear else self._is_transposed

    def _attention(self, path: str, layer: str) -> None:
        def named(pattern: str) -> list[_Part]:
            own = (part for part in self._left if part.parent == layer)
            return self._take([part for part in own if re.fullmatch(pattern, part.leaf)])

        if fused := named(_FUSED):
            (part,) = fused
            biases = [None] * 3 if part.bias is None else part.bias.chunk(3)
            for letter, w, b in zip("QKV", self._reading(part).chunk(3, 1), biases, strict=True):
                self._put(path, letter, w, b)
        for letter, words in () if fused else _SEPARATE.items():
            heads = named(_SINGLE.format(words))
            self._heads = len(heads) if len(heads) > 1 else self._heads
            each = [part.bias for part in heads if part.bias is not None]
            weight = torch.cat([self._reading(part) for part in heads], 1)
            self._put(path, letter, weight, torch.cat(each) if each else None)
        size = self._ours[f"{path}.W_V"].numel()
        inside = [p for p in self._left if p.name.startswith(f"{layer}.") or not layer]
        fitting = [p for p in inside if p.weight.ndim > 1 and p.weight.numel() == size]
        fitting.sort(key=lambda p: not re.fullmatch(r"w?_?o|(attn_)?o(ut)?_?proj|proj", p.leaf))
        (output,) = self._take(fitting[:1])
        self._put(path, "O", self._writing(output), output.bias)

    def _embeddings(self) -> None:
        outside = [part for part in self._left if not self._is_in_a_layer(part)]
        for part in self._take([p for p in outside if re.search(_POSITIONS, p.name)][:1]):
            self._ours["pos_embed.W_pos"] = self._table(part)
        matrices = [part for part in outside if part in self._left and part.weight.ndim == 2]
        named = [part for part in matrices if re.search(_TOKENS, part.name)]
        (tokens,) = self._take(sorted(named or matrices, key=_is_unembedding)[:1])
        self._ours["embed.W_E"] = table = self._table(tokens)
        if sum(part.weight.ndim == 2 for part in self._left) % 2 == 0:  # they are all in MLPs
            self._ours["unembed.W_U"] = table.T
            return

        def unlikeliness(part: _Part) -> tuple[bool, int]:
            return not _is_unembedding(part), abs(part.weight.numel() - table.numel())

        (last,) = self._take([min((p for p in matrices if p is not tokens), key=unlikeliness)])
        self._put("unembed", "U", self._reading(last), last.bias)

    def _table(self, part: _Part) -> Tensor:
        if part.bias is not None:
            raise NoLayout
        rows = part.weight.squeeze() if part.weight.ndim > 2 else part.weight
        return rows if rows.shape[1] == self._width else rows.T

    def _mlps(self) -> bool:
        matrices = self._take([part for part in self._left if part.weight.ndim == 2])
        for i, pair in enumerate(self._by_layer(matrices, 2)):
            into, out = sorted(pair, key=self._is_second)
            self._put(f"blocks.{i}.mlp", "in", self._reading(into), into.bias)
            self._put(f"blocks.{i}.mlp", "out", self._writing(out), out.bias)
        return bool(matrices)

    def _is_second(self, part: _Part) -> bool:
        rows, columns = part.weight.shape
        if part.is_linear and not self._is_gpt2 and rows != columns:
            return rows == self._width
        return bool(re.search("out|down|c_proj", part.leaf))

    def _norms(self, names: list[str]) -> None:
        norms = self._take([part for part in self._left if part.weight.ndim == 1])
        placed = {}
        if len(norms) in (1, len(names) * len(self._layers) + 1) and (
            len(norms) != len(names) * len(self._layers)
        ):
            placed["ln_final"] = max(reversed(norms), key=self._looks_final)
            norms.remove(placed["ln_final"])
        for i, own in enumerate(self._by_layer(norms, len(names))):
            own.sort(key=lambda part: bool(re.search("ff|mlp|post|feed", part.name)))
            placed |= {f"blocks.{i}.{name}": part for name, part in zip(names, own, strict=True)}
        for path, part in placed.items():
            self._ours[f"{path}.w"] = part.weight
            if part.bias is not None:
                self._ours[f"{path}.b"] = part.bias

    def _looks_final(self, part: _Part) -> tuple[bool, bool, bool]:
        is_named = bool(re.search("final|_f$|lnf|out", part.name))
        return not self._is_in_a_layer(part), is_named, not re.search(r"\d|att|ff|mlp", part.name)

    def _is_in_a_layer(self, part: _Part) -> bool:
        return None not in self._numbers and _layer_number(part.name) in self._numbers

    def _by_layer(self, parts: list[_Part], each: int) -> list[list[_Part]]:
        if len(parts) not in (0, each * len(self._layers)):
            raise NoLayout
        if None not in self._numbers:
            parts = sorted(parts, key=lambda part: _layer_number(part.name) or 0)
        return [parts[start : start + each] for start in range(0, len(parts), each)]


def _is_unembedding(part: _Part) -> bool:
    return bool(re.search(_UNEMBEDDING, part.name))


def _layer_number(name: str) -> int | None:
    return next((int(word) for word in name.split(".") if word.isdecimal()), None)
