"""Read or edit what any module computes, through its own forward pass.

Hooks see the input and output of each submodule. An activation function is often no submodule, as
in `x.relu()`, so calls to those are caught by a `TorchFunctionMode`.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_ACTIVATIONS = {
    *("relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "celu", "gelu", "silu", "mish"),
    *("softplus", "tanh", "sigmoid", "hardtanh", "hardswish", "square", "abs"),
}
_PRODUCTS = {"linear", "matmul", "mm", "bmm", "addmm", "einsum", "conv1d"}


class Event(NamedTuple):
    """One tensor of a forward pass."""

    name: str
    """The submodule or activation function, with `#2` added for its second call, and so on."""
    kind: Literal["input", "output", "activation"]
    value: Tensor
    pre: Tensor | None = None
    """An activation function's input."""


Visitor: TypeAlias = Callable[[Event], Tensor | None]
"""A tensor that it returns replaces the event's value."""


class Tracer(TorchFunctionMode):
    """Shows each event to a visitor. Get one from `trace`."""

    def __init__(self, visit: Visitor) -> None:
        super().__init__()
        self.multiplied: list[Tensor] = []
        """The tensors that went into a matrix product."""
        self._visit, self._running = visit, [""]
        self._calls: Counter[str] = Counter()
        self._is_visiting = False
        self._activated: Tensor | None = None

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name = None if self._is_visiting else _function_name(func, args)
        if name in _PRODUCTS:
            operands = [x for one in args for x in (one if isinstance(one, list) else [one])]
            self.multiplied += [x for x in operands if isinstance(x, Tensor)]
        if name == "glu" or (name == "mul" and self._is_gate(args)):
            place = f"{self._running[-1]}.gate".lstrip(".")
            return self._show(place, "activation", func(*args, **kwargs))
        if name not in _ACTIVATIONS or not args or not _is_float(args[0]):
            return func(*args, **kwargs)
        is_in_place = kwargs.get("inplace") or func.__name__ == f"{name}_"
        pre = args[0].clone() if is_in_place else args[0]
        place = f"{self._running[-1]}.{name}".lstrip(".")
        value = func(*args, **kwargs)
        edited = self._show(place, "activation", value, pre)
        self._activated = value.copy_(edited) if is_in_place and edited is not value else edited
        return self._activated

    def _is_gate(self, factors: tuple[Any, ...]) -> bool:
        """Whether this product is of an activation and another tensor of its shape."""
        shapes = {getattr(factor, "shape", None) for factor in factors}
        return len(shapes) == 1 and any(factor is self._activated for factor in factors)

    def before(self, name: str, module: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self._running.append(name)
        if args and _is_float(args[0]) and not any(True for _ in module.children()):
            return self._show(f"input of {name}", "input", args[0]), *args[1:]
        return args

    def after(self, name: str, module: nn.Module, args: object, output: Any) -> Any:
        self._running.pop()
        if type(output) is tuple and output and _is_float(output[0]):  # attention, an RNN
            return self._show(name, "output", output[0]), *output[1:]
        return self._show(name, "output", output) if _is_float(output) else output

    def _show(self, name: str, kind: Any, value: Tensor, pre: Tensor | None = None) -> Tensor:
        self._calls[name] += 1
        numbered = name if self._calls[name] == 1 else f"{name} #{self._calls[name]}"
        self._is_visiting = True
        edited = self._visit(Event(numbered, kind, value, pre))
        self._is_visiting = False
        return value if edited is None else edited


@contextmanager
def trace(module: nn.Module, visit: Visitor) -> Iterator[Tracer]:
    """Show `visit` each event of the one forward pass that runs inside the `with` block."""
    tracer = Tracer(visit)
    with ExitStack() as hooks:
        for name, part in module.named_modules():
            if name and not isinstance(part, torch.jit.ScriptModule):  # which takes no hooks
                hooks.enter_context(part.register_forward_pre_hook(partial(tracer.before, name)))
                hooks.enter_context(part.register_forward_hook(partial(tracer.after, name)))
        with tracer:
            yield tracer


def address(tensor: Tensor) -> int:
    """Return a number that a tensor shares with its views, for as long as it is alive."""
    return tensor.untyped_storage().data_ptr()


def _function_name(func: Any, args: Any) -> str:
    name: str = getattr(func, "__name__", "").strip("_")
    if len(args) == 2 and name == "pow" and isinstance(args[1], int | float) and args[1] == 2:
        return "square"
    return "square" if len(args) == 2 and name == "mul" and args[0] is args[1] else name


def _is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()
