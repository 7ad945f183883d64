"""The places in a module's forward pass that hold a vector for each input."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from jaxtyping import Float
from torch import Tensor, nn

from grokscope.interop.tracing import Event, address, trace

BATCHES = (7, 11)
"""The batch axis of a tensor is the one that follows the batch from one size to the other."""


@dataclass(frozen=True)
class Place:
    event: str
    """The name of its `Event`."""
    name: str
    """The outermost submodule that returns it, if any does."""
    kind: str
    batch_axis: int
    position_axis: int | None
    is_neurons: bool
    """Whether it comes from an activation function and goes into a matrix product."""

    def rows(self, value: Tensor) -> Float[Tensor, "batch pos width"]:
        moved = self._batch_first(value)
        return moved.flatten(1)[:, None] if self.position_axis is None else moved

    def added(self, value: Tensor, change: Float[Tensor, "batch pos width"]) -> Tensor:
        """Return the value plus a change that has the shape of `rows`."""
        edited = value.clone()
        moved = self._batch_first(edited)
        moved += change.reshape(moved.shape).to(value.dtype)
        return edited

    def _batch_first(self, value: Tensor) -> Tensor:
        if self.position_axis is None:
            return value.movedim(self.batch_axis, 0)
        return value.movedim((self.batch_axis, self.position_axis), (0, 1))


def find_places(module: nn.Module, forward: Callable[[int], Any], tokens: int) -> list[Place]:
    """List the places in order. `forward` runs the module on a batch of the given size.

    A tensor that several submodules pass on unchanged is listed once for each, and `distinct`
    drops the repeats.
    """
    (small, _), (large, multiplied) = (_record(module, forward, size) for size in BATCHES)
    places: list[Place] = []
    first_of: dict[tuple[int, int], int] = {}
    for name, (event, identity) in large.items():
        other = small[name][0].value.shape if name in small else ()
        if (axes := _axes(other, event.value.shape, tokens)) is None:
            continue
        is_neurons = event.kind == "activation" and address(event.value) in multiplied
        if identity not in first_of:
            first_of[identity] = len(places)
            places.append(Place(name, name, event.kind, *axes, is_neurons))
            continue
        earlier = places[first_of[identity]]
        if earlier.name == f"input of {name}":  # a hook point, which changes nothing
            places[first_of[identity]] = replace(earlier, name=name, kind="output")
        elif earlier.name.startswith(f"{name}."):
            places[first_of[identity]] = replace(earlier, name=name)
        places.append(Place(name, name, "repeat", *axes, is_neurons=False))
    return places


def distinct(places: list[Place]) -> list[Place]:
    return [place for place in places if place.kind != "repeat"]


def _record(
    module: nn.Module, forward: Callable[[int], Any], size: int
) -> tuple[dict[str, tuple[Event, tuple[int, int]]], set[int]]:
    """Return the events by name, and which of their tensors went into a matrix product."""
    events: dict[str, tuple[Event, tuple[int, int]]] = {}

    def keep(event: Event) -> None:
        # A tensor that was edited in place is another place, so its values count too.
        values = event.value.detach().cpu().double().numpy().tobytes()
        events[event.name] = event, (id(event.value), hash(values))

    with trace(module, keep) as tracer:
        forward(size)
    return events, {address(operand) for operand in tracer.multiplied}


def _axes(small: Any, large: Any, tokens: int) -> tuple[int, int | None] | None:
    """Return the batch axis and the position axis, or None if there is no vector for each input."""
    if len(small) != len(large) or len(large) not in (2, 3):
        return None
    changed = [axis for axis in range(len(large)) if small[axis] != large[axis]]
    if len(changed) != 1 or (small[changed[0]], large[changed[0]]) != BATCHES:
        return None
    others = [axis for axis in range(len(large)) if axis != changed[0]]
    if len(others) == 1:
        return changed[0], None
    is_channels_first = large[others[1]] == tokens != large[others[0]]
    return changed[0], others[1] if is_channels_first else others[0]
