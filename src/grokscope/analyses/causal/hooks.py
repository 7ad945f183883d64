"""Finding a module's places, and reaching them while it runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from grokscope.analyses.causal.attention import AttentionHooks
from grokscope.analyses.causal.recurrence import has_state, step_by_step
from grokscope.analyses.causal.sites import Place
from grokscope.interop import places as traced
from grokscope.interop.tracing import Event, trace
from grokscope.models.hooks import HookedModule, HookPoint

Visit: TypeAlias = Callable[[str, Tensor], Tensor]
"""Takes a place's name and activation, and returns the activation with which to go on."""

_PATTERNS = ("hook_attn_scores", "hook_pattern")


class Hooks(ABC):
    def __init__(self, module: nn.Module, forward: Callable[[int], Any], length: int) -> None:
        """`forward` runs the module on any batch of the given size, with `length` positions."""
        self.module, self._forward, self._length = module, forward, length
        parts = module.named_modules()
        self._rnns = {f"{name}.state".lstrip("."): one for name, one in parts if has_state(one)}

    @cached_property
    def places(self) -> dict[str, Place]:
        """In the order in which they are computed."""
        with torch.no_grad():
            found = self._find()
        for name, rnn in self._rnns.items():
            assert isinstance(rnn, nn.RNNBase)
            width = (1 + isinstance(rnn, nn.LSTM)) * rnn.num_layers * rnn.hidden_size
            later = [i for i, one in enumerate(found) if one.name in (name[:-6], "hook_state")]
            found.insert(min(later, default=len(found)), Place(name, _axes(3), 1, width))
        return {place.name: place for place in found}

    @contextmanager
    def attached(self, names: Collection[str], visit: Visit, batch: int) -> Iterator[None]:
        """Show `visit` these places, in the one forward pass that runs inside the block."""
        with ExitStack() as stack:
            for name in self._rnns.keys() & names:
                hook = partial(step_by_step, partial(visit, name))
                stack.enter_context(self._rnns[name].register_forward_hook(hook, with_kwargs=True))
            self._attach(stack, set(names) - self._rnns.keys(), visit, batch)
            yield

    @abstractmethod
    def _find(self) -> list[Place]: ...

    @abstractmethod
    def _attach(self, stack: ExitStack, names: set[str], visit: Visit, batch: int) -> None: ...


class OwnHooks(Hooks):
    """Those of our models. Their other submodules can be edited too, and count as repeats."""

    def _find(self) -> list[Place]:
        found: dict[str, Place] = {}
        parts = {name: part for name, part in self.module.named_modules() if name}

        def note(name: str, value: Tensor) -> Tensor:
            is_repeat = not isinstance(parts[name], HookPoint)
            found.setdefault(name, _place(name, value, is_repeat, "hook_post" in name))
            return value

        with ExitStack() as stack:
            self._attach(stack, set(parts), note, 2)
            self._forward(2)
        return [*found.values()]

    def _attach(self, stack: ExitStack, names: set[str], visit: Visit, batch: int) -> None:
        def hook(name: str, _module: nn.Module, _inputs: object, output: Any) -> Any:
            if isinstance(output, tuple):
                return visit(name, output[0]), *output[1:]
            return visit(name, output)

        for name in names:
            part = self.module.get_submodule(name)
            stack.enter_context(part.register_forward_hook(partial(hook, name)))


class TracedHooks(Hooks):
    """Those of any module: its submodules' inputs and outputs, activation functions and heads."""

    def _find(self) -> list[Place]:
        found: dict[str, Place] = {}

        def note(name: str, value: Tensor) -> Tensor:
            one = self._events.get(name)
            is_repeat = bool(one and (one.kind == "repeat" or name != one.name))
            found.setdefault(name, _place(name, value, is_repeat, bool(one and one.is_neurons)))
            return value

        with ExitStack() as stack:
            self._attach(stack, set(self._events), note, traced.BATCHES[0])
            stack.enter_context(AttentionHooks(note, traced.BATCHES[0]))
            self._forward(traced.BATCHES[0])
        return [*found.values()]

    @cached_property
    def _events(self) -> dict[str, traced.Place]:
        by_name: dict[str, traced.Place] = {}
        for one in traced.find_places(self.module, self._forward, self._length):
            by_name.setdefault(one.name, one)
            by_name.setdefault(one.event, one)
        return by_name

    def _attach(self, stack: ExitStack, names: set[str], visit: Visit, batch: int) -> None:
        wanted: dict[str, list[str]] = {}
        for name in (name for name in self._events if name in names):
            wanted.setdefault(self._events[name].event, []).append(name)

        def show(event: Event) -> Tensor | None:
            value = event.value
            for name in wanted.get(event.name, ()):
                one = self._events[name]
                if (new := visit(name, old := _usual(one, value))) is not old:
                    value = value.clone()
                    _usual(one, value).copy_(new)
            return value

        def show_heads(name: str, value: Tensor) -> Tensor:
            return visit(name, value) if name in of_heads else value

        if wanted:
            stack.enter_context(trace(self.module, show))
        if of_heads := names - self._events.keys():
            stack.enter_context(AttentionHooks(show_heads, batch))


def hooks_for(module: nn.Module, forward: Callable[[int], Any], length: int) -> Hooks:
    return (OwnHooks if isinstance(module, HookedModule) else TracedHooks)(module, forward, length)


@contextmanager
def replaced_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    """Make the module run this function. Its hooks still apply."""
    attributes = vars(module)
    own = {"forward": attributes["forward"]} if "forward" in attributes else {}
    attributes["forward"] = forward
    try:
        yield
    finally:
        del attributes["forward"]
        attributes.update(own)


def _usual(place: traced.Place, value: Tensor) -> Tensor:
    """Return a view with the batch first, and any positions second."""
    if place.position_axis is None:
        return value.movedim(place.batch_axis, 0)
    return value.movedim((place.batch_axis, place.position_axis), (0, 1))


def _axes(ndim: int) -> tuple[str, ...]:
    return (*("position", "head")[: ndim - 2], "neuron")


def _place(name: str, value: Tensor, is_repeat: bool, is_neurons: bool) -> Place:
    axes = ("head", "position", "key") if name.endswith(_PATTERNS) else _axes(value.ndim)
    heads = value.shape[1 + axes.index("head")] if "head" in axes else 1
    return Place(name, axes, heads, value.shape[-1], is_repeat, is_neurons)
