"""Named activations, to read or to edit, with TransformerLens's method names."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeAlias

from torch import Tensor, nn

from grokscope.errors import GrokscopeError


class HookPoint(nn.Identity):
    """An identity layer that marks an activation, so that hooks can read or replace it."""

    name: str


Hook: TypeAlias = Callable[..., Tensor | None]
"""Called as `hook(activation, hook=point)`. A tensor that it returns replaces the activation."""


class HookedModule(nn.Module):
    @property
    def hook_dict(self) -> dict[str, HookPoint]:
        """The activations' names, and their places."""
        return {name: one for name, one in self.named_modules() if isinstance(one, HookPoint)}

    @contextmanager
    def hooks(self, fwd_hooks: Iterable[tuple[str, Hook]]) -> Iterator[None]:
        """Apply these (name, hook) pairs inside a `with` block."""
        points = self.hook_dict
        with ExitStack() as attached:
            for name, hook in fwd_hooks:
                if name not in points:
                    raise GrokscopeError(
                        f"There is no activation {name!r}. The model has {', '.join(points)}."
                    )
                points[name].name = name
                attached.enter_context(points[name].register_forward_hook(partial(_call, hook)))
            yield

    def run_with_hooks(self, inputs: Tensor, *, fwd_hooks: Iterable[tuple[str, Hook]]) -> Tensor:
        """The logits, with these (name, hook) pairs applied."""
        with self.hooks(fwd_hooks):
            logits: Tensor = self(inputs)
        return logits

    def run_with_cache(
        self, inputs: Tensor, *, names_filter: str | Collection[str] | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The logits, and the activations by name: all of them, or those in `names_filter`."""
        cache = {}

        def save(activation: Tensor, hook: HookPoint) -> None:
            cache[hook.name] = activation.detach()

        names = [names_filter] if isinstance(names_filter, str) else names_filter
        hooks = [(name, save) for name in (self.hook_dict if names is None else names)]
        return self.run_with_hooks(inputs, fwd_hooks=hooks), cache


def _call(hook: Hook, point: nn.Module, _inputs: object, activation: Tensor) -> Tensor | None:
    return hook(activation, hook=point)
