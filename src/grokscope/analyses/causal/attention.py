"""The heads of someone else's transformer, under TransformerLens's names.

They are seldom submodules, so the functions that compute attention are caught as they are called:
PyTorch's two, and a softmax over a square of scores with the matrix product that follows it.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_MULTI_HEAD = inspect.signature(functional.multi_head_attention_forward)


def head_place(layer: int, part: str = "z") -> str:
    return f"blocks.{layer}.attn.hook_{part}"


class AttentionHooks(TorchFunctionMode):
    """Shows `visit` each attention's `hook_pattern`, `hook_v` and `hook_z`, in one forward pass."""

    def __init__(self, visit: Callable[[str, Tensor], Tensor], batch: int) -> None:
        super().__init__()
        self._visit, self._batch, self._layer = visit, batch, 0
        self._scores: torch.Size | None = None
        """The shape of a softmax's result, until it is multiplied."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "").strip("_")
        found: Any = None
        if name == "scaled_dot_product_attention":
            found = self._fused(*args, **kwargs)
        elif name == "multi_head_attention_forward":
            found = self._multi_head(func, _MULTI_HEAD.bind(*args, **kwargs))
        elif name in ("matmul", "bmm", "einsum") and self._scores:
            found = self._product(*args)
        if found is not None:
            return found
        result = func(*args, **kwargs)
        if name == "softmax" and result.ndim in (3, 4) and result.shape[-1] == result.shape[-2]:
            self._scores = result.shape
        return result

    def _mix(self, pattern: Tensor, values: Tensor) -> Float[Tensor, "*batch pos d_head"]:
        """Return `pattern @ values`. Their first axes are the batch and the heads, in any form."""
        layer, self._layer, self._scores = self._layer, self._layer + 1, None
        shape = values.shape
        pattern, values = (x.reshape(self._batch, -1, *x.shape[-2:]) for x in (pattern, values))
        values = self._visit(head_place(layer, "v"), values.transpose(1, 2)).transpose(1, 2)
        mixed = self._visit(head_place(layer, "pattern"), pattern) @ values
        return self._visit(head_place(layer), mixed.transpose(1, 2)).transpose(1, 2).reshape(shape)

    def _fits(self, pattern: torch.Size, values: torch.Size) -> bool:
        is_batched = pattern[0] == self._batch or (len(pattern), pattern[0] % self._batch) == (3, 0)
        return is_batched and pattern[:-1] == values[:-1] and pattern[-1] == pattern[-2]

    def _product(self, *args: Any) -> Tensor | None:
        if isinstance(args[0], str):
            return self._einsum(args[0], *(args[1] if len(args) == 2 else args[1:]))
        if len(args) != 2 or args[0].shape != self._scores:
            return None
        return self._mix(*args) if self._fits(args[0].shape, args[1].shape) else None

    def _einsum(self, equation: str, *operands: Tensor) -> Tensor | None:
        given, _, result = equation.replace(" ", "").partition("->")
        if len(operands) != 2 or "." in given:
            return None
        pairs = [*zip(given.split(","), operands, strict=True)]
        for (axes, pattern), (others, values) in pairs, pairs[::-1]:
            width = "".join(set(others) - set(axes))
            wanted, mixed = axes[:-2] + axes[-1] + width, axes[:-1] + width
            is_mix = sorted(others) == sorted(wanted) and sorted(result) == sorted(mixed)
            if is_mix and len(width) == 1 and pattern.shape == self._scores:
                usual = torch.einsum(f"{others}->{wanted}", values)
                if self._fits(pattern.shape, usual.shape):
                    return torch.einsum(f"{mixed}->{result}", self._mix(pattern, usual))
        return None

    def _fused(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor | None:
        if enable_gqa:
            key, value = (
                x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value)
            )
        scores = query @ key.mT * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)
        if dropout_p or scores.ndim < 3 or not self._fits(scores.shape, value.shape):
            return None
        if is_causal:
            attn_mask = torch.ones_like(scores, dtype=torch.bool).tril()
        if attn_mask is not None:
            is_flag = attn_mask.dtype == torch.bool
            scores = scores.masked_fill(~attn_mask, -torch.inf) if is_flag else scores + attn_mask
        return self._mix(scores.softmax(-1).nan_to_num(0), value)

    def _multi_head(self, func: Any, call: inspect.BoundArguments) -> tuple[Tensor, Any] | None:
        call.apply_defaults()
        given = call.arguments
        is_unusual = given["add_zero_attn"] or given["use_separate_proj_weight"]
        is_unusual |= given["bias_v"] is not None or given["static_v"] is not None
        if is_unusual or given["value"].shape != given["query"].shape or given["value"].ndim != 3:
            return None
        _, pattern = func(**given | {"need_weights": True, "average_attn_weights": False})
        if len(pattern) != self._batch:
            return None
        values = functional.linear(given["value"], given["in_proj_weight"], given["in_proj_bias"])
        by_head = torch.unflatten(values.chunk(3, -1)[2], -1, (given["num_heads"], -1))
        mixed = self._mix(pattern, by_head.permute(1, 2, 0, 3)).permute(2, 0, 1, 3).flatten(2)
        output = functional.linear(mixed, given["out_proj_weight"], given["out_proj_bias"])
        weights = pattern.mean(1) if given["average_attn_weights"] else pattern
        return output, weights if given["need_weights"] else None
