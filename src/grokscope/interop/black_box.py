"""Models known only by what they answer: modules of any depth, callables and arrays of logits."""

import copy
import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, TypeAlias

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.interop.state_dicts import as_tensor
from grokscope.models.folded import random_inputs
from grokscope.models.network import Activations, Network, Readout
from grokscope.models.parts import NeuronLayer, squared_norm

Encoder: TypeAlias = Callable[..., tuple[Any, ...]]
"""From the elements a and b to a model's arguments."""

_LINEAR = 1e-6  # the share of the logits' variance that a linear readout may leave


class LogitTable(Network):
    def __init__(self, logits: Tensor) -> None:
        n = len(logits) if logits.ndim == 3 else math.isqrt(len(logits) if logits.ndim else 0)
        if not n or logits.shape[:-1] not in ((n, n), (n * n,)) or logits.shape[-1] < n:
            raise GrokscopeError(
                f"An array of logits has the shape (n, n, n) or (n * n, n), not "
                f"{tuple(logits.shape)}. For weights, pass a dictionary of them by name."
            )
        self.sizes, self.classes, self._logits = (n, n), n, logits.reshape(n, n, -1)[..., :n]

    def run(self, *inputs: Int[Tensor, "batch"]) -> Activations:
        return Activations(self._logits[inputs].double())


class BlackBox(Network):
    """Its neurons are the output of the layer `hidden`, or else the input of its last Linear."""

    def __init__(
        self, model: Callable[..., Any], encode: Encoder, outputs: slice, hidden: str | None = None
    ) -> None:
        self._model, self._encode, self._outputs = model, encode, outputs
        self.classes = outputs.stop - outputs.start
        self.sizes = self.classes, self.classes
        self._layers = dict(model.named_modules()) if isinstance(model, nn.Module) else {}
        self._named = hidden
        tables = [m.weight for m in self._layers.values() if isinstance(m, nn.Embedding)]
        tables = [table for table in tables if 0 <= len(table) - self.classes <= 2]
        if len(tables) in (1, 2):
            self.embeddings = (
                as_tensor(tables[0][: self.classes]),
                as_tensor(tables[-1][: self.classes]),
            )
        if isinstance(model, nn.Module):
            self.squared_weights = squared_norm(model.parameters())

    def run(self, *inputs: Int[Tensor, "batch"]) -> Activations:
        caught: list[Any] = []
        count = len(inputs[0])

        def catch(_: nn.Module, arguments: tuple[Any, ...], output: Any) -> None:
            value = output if self._named else arguments[0]
            caught[:] = [_last_position(value, count)]  # a copy, as a ReLU may work in place

        linears = [layer for layer in self._layers.values() if isinstance(layer, nn.Linear)]
        with ExitStack() as hooks:
            for layer in [self._layers[self._named]] if self._named else linears:
                hooks.enter_context(layer.register_forward_hook(catch))
            logits = call(self._model, self._encode(*inputs), count)[:, self._outputs]
        if self._named and (not caught or caught[0] is None):
            raise GrokscopeError(
                f"The layer {self._named!r} gives no row of numbers for each pair."
            )
        return Activations(logits, tuple(NeuronLayer(x, x) for x in caught if x is not None))

    def readout(self) -> Readout | None:
        return self._readout

    @cached_property
    def _readout(self) -> Readout | None:
        """The last layer's own weights, if they give the logits. Otherwise a least-squares fit."""
        sample = self.run(*random_inputs(self.sizes, 8192))
        logits, hidden = sample.logits, sample.hidden
        if not hidden.shape[1]:
            return None
        candidates = [
            layer.weight.T[:, self._outputs].double()
            for layer in self._layers.values()
            if isinstance(layer, nn.Linear) and layer.in_features == hidden.shape[1]
        ]
        centred = hidden - hidden.mean(0)
        if 4 * hidden.shape[1] < min(len(hidden), math.prod(self.sizes)):  # or anything would fit
            candidates.append(torch.linalg.pinv(centred, rtol=1e-6) @ logits)
        for w_u in (one for one in candidates if one.shape[1] == self.classes):
            rest = logits - hidden @ w_u
            if rest.var(0).sum() <= _LINEAR * logits.var(0).sum():
                return Readout(w_u, rest.mean(0), has_skip=False)
        return None


def call(model: Callable[..., Any], arguments: tuple[Any, ...], count: int) -> Float[Tensor, "k v"]:
    with torch.no_grad():
        output = model(*arguments)
    if (logits := _last_position(output, count)) is None:
        raise ValueError("it did not return a row of logits for each pair")
    return logits


def private_copy(module: nn.Module) -> nn.Module:
    """In evaluation mode on the CPU. Whatever the forward pass changes, it changes in the copy."""
    module = getattr(module, "_orig_mod", module)
    # Activations that a module keeps for later belong to a graph, and so refuse to be copied.
    values = (value for part in module.modules() for value in vars(part).values())
    kept = (one for value in values for one in _members(value) if isinstance(one, Tensor))
    memo = {id(one): one.detach().clone() for one in kept if not one.is_leaf}
    try:
        copied = copy.deepcopy(module, memo).cpu().eval().requires_grad_(False)
    except Exception as error:  # whatever its attributes raise
        raise GrokscopeError(
            f"Cannot copy the module ({error}). Pass a function: lambda pairs: model(pairs)."
        ) from None
    is_half = any(w.element_size() < 4 for w in copied.parameters())
    return copied.float() if is_half else copied


def _members(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else [value]


def _last_position(output: Any, count: int) -> Tensor | None:
    output = output.get("logits") if isinstance(output, dict) else getattr(output, "logits", output)
    output = output[0] if isinstance(output, tuple) else output
    if not hasattr(output, "shape") or len(output.shape) not in (2, 3) or len(output) != count:
        return None
    rows = as_tensor(output)
    return (rows if rows.ndim == 2 else rows[:, -1]).to(torch.float64, copy=True)
