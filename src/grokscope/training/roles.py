"""What each of a model's weights does, found by following one forward pass.

Names and the order of `parameters()` are no guide: a module lists its own before its children's.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_CONVOLUTIONS = {f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3)}
_RECURRENT = {c + end for c in ("gru", "lstm", "rnn_tanh", "rnn_relu") for end in ("", "_cell")}
_PRODUCTS = {
    *("matmul", "rmatmul", "mm", "bmm", "mv", "addmm", "baddbmm", "einsum", "tensordot", "inner"),
    *("linear", "bilinear", "multi_head_attention_forward", *_CONVOLUTIONS, *_RECURRENT),
}
_SHAPE_ONLY = {"to", "type_as", "expand_as", "view_as", "reshape_as"}  # of their second argument


class Roles(NamedTuple):
    """Parameters by name. Those left out are the unembedding, biases and gains."""

    embeddings: set[str]
    """Matrices that the input selects from, and those added to the result, such as positions."""
    hidden: set[str]
    """Matrices, or stacks of them, that multiply activations and do not give the logits."""
    kernels: set[str]
    """The weights of convolutions."""


class _Flow(NamedTuple):
    """Where a tensor came from."""

    weights: frozenset[str] = frozenset()
    """The matrices that it is made of, if it does not depend on the input."""
    stage: int = 0
    """One of the four stages below."""
    last: frozenset[str] = frozenset()
    """The matrices that it was multiplied by most recently."""


_CONSTANT, _INPUT, _EMBEDDED, _MULTIPLIED = range(4)


def find_roles(model: nn.Module, inputs: Tensor) -> Roles:
    """Run the model on these inputs, and leave it as it was."""
    tracer, modes = _Tracer(), {module: module.training for module in model.modules()}
    tracer.note(inputs, _Flow(stage=_INPUT))
    for name, weights in model.named_parameters():
        if sum(size > 1 for size in weights.shape) > 1:
            tracer.note(weights, _Flow(frozenset([name])))
    try:
        model.eval()
        with torch.enable_grad(), tracer:  # without gradients, some layers take an opaque fast path
            logits = model(inputs)
    finally:
        for module, mode in modes.items():
            module.training = mode
    hidden = tracer.multiplied - tracer.embeddings - tracer.flow(logits).last
    return Roles(tracer.embeddings, hidden, tracer.kernels)


class _Tracer(TorchFunctionMode):
    def __init__(self) -> None:
        self.embeddings, self.multiplied, self.kernels = set[str](), set[str](), set[str]()
        self._flows: dict[int, tuple[Tensor, _Flow]] = {}  # holding a tensor keeps its id unique

    def note(self, tensor: Tensor, flow: _Flow) -> None:
        self._flows[id(tensor)] = tensor, flow

    def flow(self, tensor: Tensor) -> _Flow:
        return self._flows.get(id(tensor), (tensor, _Flow()))[1]

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "").strip("_")
        given = [*_tensors(args[:1] if name in _SHAPE_ONLY else [args, kwargs])]
        if outputs := [*_tensors(args[0] if name == "setitem" else result)]:
            flow = self._combine(name, [*map(self.flow, given)])
            for output in outputs:
                self.note(output, flow)
        return result

    def _combine(self, function: str, flows: Sequence[_Flow]) -> _Flow:
        weights = frozenset[str]().union(*(flow.weights for flow in flows))
        last = frozenset[str]().union(*(flow.last for flow in flows))
        stage = max((flow.stage for flow in flows), default=_CONSTANT)
        if stage == _CONSTANT:
            return _Flow(weights)
        is_product = function in _PRODUCTS and any(flow.stage == _CONSTANT for flow in flows)
        if weights and (stage == _INPUT or (stage == _EMBEDDED and not is_product)):
            self.embeddings |= weights
            return _Flow(stage=_EMBEDDED)
        if is_product and stage > _INPUT:
            self.multiplied |= weights
            self.kernels |= weights if function in _CONVOLUTIONS else set()
            # A recurrent layer's matrices also feed its own next step, so they are never the last.
            return _Flow(stage=_MULTIPLIED, last=frozenset() if function in _RECURRENT else weights)
        return _Flow(stage=stage, last=last)


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for one in value.values() if isinstance(value, dict) else value:
            yield from _tensors(one)
