"""The places of a module that is run on padded sequences, or once for each prefix.

Either way, a place is shown with one position for each token, as any other model's is.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from grokscope.analyses.causal.hooks import Visit, hooks_for, replaced_forward
from grokscope.analyses.causal.sites import Place
from grokscope.interop.sequence_calls import AtEveryPosition


class WrappedHooks:
    def __init__(self, wrapper: AtEveryPosition, module: nn.Module, row: Tensor) -> None:
        """`row` is one sequence, as a batch."""
        self._wrapper, self._module, self._row = wrapper, module, row
        self._is_by_prefix = wrapper.call.positions == "prefixes"
        self._width = max(wrapper.call.width or 0, row.shape[1])
        self._inner = hooks_for(module, self._call_once, self._width)

    @cached_property
    def places(self) -> dict[str, Place]:
        """Run on prefixes, a vector for the whole input becomes one for each position.

        A place whose values change with later tokens then has no single value, and is left out.
        """
        inner, calls = self._inner.places, list[dict[str, Tensor]]()

        def note(name: str, value: Tensor) -> Tensor:
            calls[-1][name] = inner[name].grid(value).clone()
            return value

        with torch.no_grad(), self._each_call(inner, note, 1, lambda: calls.append({})):
            self._wrapper(self._row)
        places, half, last = {}, len(calls) // 2, calls[-1]
        for name, place in ((name, inner[name]) for name in inner if name in last):
            if "position" not in place.axes:
                axes = ("position",) * self._is_by_prefix + place.axes
                places[name] = place._replace(axes=axes)
            elif last[name].shape[1] == self._width:
                early = calls[half - 1].get(name, last[name])[:, :half]
                final = last[name][:, :half, :, : early.shape[-1]]
                if early.shape == final.shape and torch.allclose(early, final, 1e-2, 1e-3):
                    places[name] = place
        return places

    @contextmanager
    def attached(self, names: Collection[str], visit: Visit, batch: int) -> Iterator[None]:
        places, inner = self.places, self._inner.places
        length, step, rows = 0, -1, dict[str, Tensor]()

        def start(_module: object, args: tuple[Tensor]) -> None:
            nonlocal length
            length = args[0].shape[1]

        def advance() -> None:
            nonlocal step
            step += 1

        def show(name: str, value: Tensor) -> Tensor:
            if "position" in inner[name].axes:
                return _with_length(value, inner[name], length, visit)
            if places[name] == inner[name]:
                return visit(name, value)
            rows.setdefault(name, value.new_zeros(batch, length, value.shape[1]))[:, step] = value
            return visit(name, rows[name].clone())[:, step]

        with (
            self._wrapper.register_forward_pre_hook(start),
            self._each_call(names, show, batch, advance),
        ):
            yield

    @contextmanager
    def _each_call(
        self, names: Collection[str], visit: Visit, batch: int, begin: Callable[[], None]
    ) -> Iterator[None]:
        """Attach anew for each call of the module, so that its places keep their names."""
        forward = self._module.forward

        def hooked(*args: Any, **kwargs: Any) -> Any:
            begin()
            with self._inner.attached(names, visit, batch):
                return forward(*args, **kwargs)

        with replaced_forward(self._module, hooked):
            yield

    def _call_once(self, size: int) -> None:
        call, tokens = self._wrapper.call, self._row.repeat(size, 1)
        if not self._is_by_prefix:
            self._wrapper(tokens)
            return
        tokens = functional.pad(tokens, (0, self._width - tokens.shape[1]), value=call.padding)
        self._module(tokens.T.contiguous() if call.argument == "sequence-first" else tokens)


def _with_length(value: Tensor, place: Place, length: int, visit: Visit) -> Tensor:
    """Show `visit` the value cut or padded to so many positions, and put back what it returns."""
    is_along = [False, *(axis in ("position", "key") for axis in place.axes)]
    sizes = [length if along else size for along, size in zip(is_along, value.shape, strict=True)]
    common = tuple(slice(min(both)) for both in zip(sizes, value.shape, strict=True))
    resized, result = value.new_zeros(sizes), value.clone()
    resized[common] = value[common]
    result[common] = visit(place.name, resized)[common]
    return result
