"""Any model, opened up: its named places, to read, to edit and to swap between inputs."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import count, takewhile
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from grokscope.analyses.causal.attention import head_place
from grokscope.analyses.causal.edits import ActivationEdit, apply_at
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.hooks import Hooks, Visit, hooks_for, replaced_forward
from grokscope.analyses.causal.sites import Indices, Patch, Place, Site, Vectors
from grokscope.analyses.causal.wrapped import WrappedHooks
from grokscope.errors import GrokscopeError
from grokscope.interop.hooked import hooked
from grokscope.interop.sequence_calls import AtEveryPosition
from grokscope.models.folded import random_inputs
from grokscope.models.network import Network
from grokscope.models.transformer import Transformer

Inputs: TypeAlias = Sequence[Tensor | np.ndarray] | Tensor | np.ndarray
"""A sequence model's tokens [examples, pos], or a list with each input of a table."""

_TOKENS = 2**12  # in a batch, which keeps its activations in the cache


class Inside:
    """A module with its places. `inside_of` gives that of a subject."""

    def __init__(
        self,
        module: nn.Module,
        call: Callable[..., Tensor],
        example: Callable[[int], Sequence[Tensor]],
        positions: Sequence[str] = (),
    ) -> None:
        """`call` takes inputs to logits, and `example` gives a batch of inputs of any size."""
        self.module, self._call = module, call
        self.positions = tuple(positions)
        """For a table, what stands at each position, such as `a`, `b` and `=`."""
        length = len(positions) or example(1)[0].shape[-1]
        self.hooks: Hooks | WrappedHooks = hooks_for(
            module, lambda size: call(*example(size)), length
        )

    @classmethod
    def of_sequences(cls, model: nn.Module, tokens: Tensor | np.ndarray) -> Self:
        """`tokens` are any that the model can take. The names are those of the user's module."""
        row = torch.as_tensor(tokens[:1], device="cpu").long()
        if not (isinstance(model, AtEveryPosition) and isinstance(model.module, nn.Module)):
            return cls(model, model, lambda size: [row.repeat(size, 1)])
        inside = cls(model.module, model, lambda size: [row.repeat(size, 1)])
        if model.call.width or model.call.positions == "prefixes":
            inside.hooks = WrappedHooks(model, model.module, row)
        return inside

    @classmethod
    def of_network(cls, network: Network) -> Self | None:
        """Return None for a function or an array of logits, which have no places."""
        if not (found := hooked(network)):
            return None
        box, tokens, outputs = found
        assert isinstance(box.model, nn.Module)

        def call(*inputs: Tensor) -> Tensor:
            return box.logits([own[x] for own, x in zip(tokens, inputs, strict=True)])[:, outputs]

        *words, last = box.call.tokens.words
        names = [*map(str, words), "=" if isinstance(last, int) else last]
        return cls(box.model, call, lambda size: random_inputs(network.sizes, size), names)

    @cached_property
    def places(self) -> list[Place]:
        """In the order in which they are computed, without repeats."""
        return [place for place in self.hooks.places.values() if not place.is_repeat]

    @property
    def attention_layers(self) -> list[int]:
        """The layers whose heads are places."""
        return [*takewhile(lambda layer: head_place(layer) in self.hooks.places, count())]

    def place(self, name: str) -> Place:
        if name not in self.hooks.places:
            known = ", ".join(place.name for place in self.places) or "none"
            raise GrokscopeError(f"There is no place {name!r}. The model has {known}.")
        return self.hooks.places[name]

    def matching(self, given: str | Sequence[str]) -> list[Place]:
        """Return places by name, by a last part such as `resid_pre`, or by `h.*.mlp`."""
        every, found = self.hooks.places, list[Place]()
        for name in given if isinstance(given, list | tuple) else [given]:
            stem = re.escape(str(name)).replace(r"\*", r"[^.]+")
            like = [x for x in every.values() if re.fullmatch(rf"(.*\.)?(hook_)?{stem}", x.name)]
            found += like if like and name not in every else [self.place(str(name))]
        return found

    def position(self, given: int | str, count: int) -> int:
        """Check a position among so many. A table's may be given by name."""
        names = self.positions if len(self.positions) == count else ()
        if isinstance(given, str) and given in names:
            return names.index(given)
        if not (isinstance(given, int | np.integer) and -count <= given < count):
            also = f", or {', '.join(map(repr, names))}" * bool(names)
            raise GrokscopeError(
                f"There is no position {given!r}: they are 0 to {count - 1}{also}."
            )
        return int(given)

    def site(
        self,
        name: str,
        *,
        position: Indices | Tensor = None,
        head: Indices = None,
        neurons: Indices = None,
        basis: Float[Tensor, "width rank"] | None = None,
    ) -> Site:
        return Site(self.place(name), position, head, neurons, basis)

    def logits(self, inputs: Inputs, edits: Sequence[ActivationEdit] = ()) -> Tensor:
        return torch.cat([self.run(batch, edits) for batch in self._batches(inputs)])

    def read(
        self, inputs: Inputs, sites: Sequence[Site], edits: Sequence[ActivationEdit] = ()
    ) -> list[Vectors]:
        """Return each site's vectors, after any edits. They are not projected on its basis."""
        parts = []
        for batch in self._batches(inputs):
            found = self.activations(batch, {site.place.name for site in sites}, edits)[1]
            parts.append([site.vectors(found[site.place.name], batch.start) for site in sites])
        return [torch.cat(column) for column in zip(*parts, strict=True)]

    def interchange(self, inputs: Inputs, donors: Inputs, sites: Sequence[Site]) -> Tensor:
        """Return the logits when these sites hold what they hold for each input's donor."""
        return self.logits(inputs, [*map(Patch, sites, self.read(donors, sites))])

    def rerun(self, inputs: Inputs) -> Callable[[Sequence[ActivationEdit]], Tensor]:
        """Return `logits` for these inputs and any edits. What precedes the edits runs once."""
        batches = [*self._batches(inputs)]
        outputs = [self.activations(batch, self._skippable)[1] for batch in batches]

        def logits(edits: Sequence[ActivationEdit]) -> Tensor:
            order, parts = [*self.hooks.places], []
            first = min((order.index(self.place(x.place).name) for x in edits), default=len(order))
            done = self._skippable.intersection(order[:first])
            for batch, known in zip(batches, outputs, strict=True):
                with ExitStack() as stack:
                    for name in done:
                        part, output = self.module.get_submodule(name), known[name]
                        stack.enter_context(replaced_forward(part, partial(_constant, output)))
                    parts.append(self.run(batch, edits))
            return torch.cat(parts)

        return logits

    def run(self, batch: Examples, edits: Sequence[ActivationEdit] = ()) -> Tensor:
        """Return the logits of one batch."""
        return self.activations(batch, (), edits)[0]

    def activations(
        self, batch: Examples, names: Collection[str], edits: Sequence[ActivationEdit] = ()
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the logits of one batch, and a copy of the whole of each named place."""
        found = {}

        def visit(name: str, activation: Tensor) -> Tensor:
            activation = apply_at(name, edits, activation, batch)
            if name in names:
                found[name] = activation.clone()  # a later operation may work in place
            return activation

        with torch.no_grad():
            return self.visiting(batch.inputs, {*names, *(x.place for x in edits)}, visit), found

    def visiting(self, inputs: Sequence[Tensor], names: Collection[str], visit: Visit) -> Tensor:
        """Run once, with gradients if they are on, and let `visit` replace the named places."""
        with self.hooks.attached([self.place(name).name for name in names], visit, len(inputs[0])):
            return self._call(*inputs)

    @cached_property
    def _skippable(self) -> set[str]:
        """The costly submodules that are known to do nothing but return a tensor."""
        is_ours = type(self.module) is Transformer and isinstance(self.hooks, Hooks)
        return {name for name in self.hooks.places if is_ours and name.endswith((".attn", ".mlp"))}

    def _batches(self, inputs: Inputs) -> Iterator[Examples]:
        given = [inputs] if isinstance(inputs, Tensor | np.ndarray) else inputs
        tensors = tuple(torch.as_tensor(x, device="cpu") for x in given)
        length = len(self.positions) or tensors[0].shape[-1]
        return Examples(tensors, tensors[0]).batches(max(1, _TOKENS // length))


def _constant(output: Tensor, *_args: Any, **_kwargs: Any) -> Tensor:
    return output
