"""Models that are only run, and not rebuilt: modules of any kind, and functions."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.interop.calls import Call
from grokscope.interop.places import Place, distinct, find_places
from grokscope.interop.prompts import Shape, Tokens
from grokscope.interop.state_dicts import half_precision
from grokscope.interop.tracing import Event, Visitor, trace
from grokscope.models.folded import random_inputs
from grokscope.models.network import Activations, Network, Readout
from grokscope.models.parts import NeuronLayer, squared_norm

_LINEAR = 1e-6  # the share of the logits' variance that a linear readout may leave
_PROBES = 64


def as_network(module: nn.Module, sizes: Sequence[int], classes: int) -> "BlackBox":
    """Wrap a module from `[batch, inputs]` indices to logits. It must be a `private_copy`."""
    return BlackBox(module, Call(Tokens.plain(Shape(tuple(sizes), classes))))


class BlackBox(Network):
    """A module or function, with whatever hooks can find out about its inside.

    Its neurons are the outputs of its activation functions, at the last position. The user may name
    another layer as `hidden`. With neither, they are the input of its last Linear.
    """

    def __init__(self, model: Callable[..., Any], call: Call, hidden: str | None = None) -> None:
        self.model, self.call, self._hidden = model, call, hidden
        self.sizes, self.classes = call.tokens.shape
        if isinstance(model, nn.Module):
            self.squared_weights = squared_norm(model.parameters())

    def run(self, *inputs: Int[Tensor, "batch"]) -> Activations:
        places = {place.event: place for place in self._neuron_places}
        layers = []

        def keep(event: Event) -> None:
            if place := places.get(event.name):
                both = event.value if event.pre is None else event.pre, event.value
                # Copies, since a later operation may work in place.
                pre, post = (place.rows(x)[:, -1].to(torch.float64, copy=True) for x in both)
                layers.append(NeuronLayer(pre, post))

        with torch.no_grad():
            logits = self.logits(inputs, keep if places else None)
        return Activations(logits, tuple(layers))

    def logits(
        self, inputs: Sequence[Tensor], visit: Visitor | None = None
    ) -> Float[Tensor, "batch classes"]:
        """Run the model's own forward pass, in which `visit` may read or replace each tensor."""
        if visit is None or not isinstance(self.model, nn.Module):
            return self.call.logits(self.model, inputs)
        with trace(self.model, visit):
            return self.call.logits(self.model, inputs)

    def values(
        self, inputs: Sequence[Tensor], places: Sequence[Place]
    ) -> dict[Place, Float[Tensor, "batch pos width"]]:
        by_event, found = {place.event: place for place in places}, {}

        def keep(event: Event) -> None:
            if place := by_event.get(event.name):
                found[place] = place.rows(event.value).clone()

        if isinstance(self.model, nn.Module):
            with torch.no_grad(), trace(self.model, keep):
                self.call.output(self.model, inputs)
        return found

    def logits_after(
        self, inputs: Sequence[Tensor], changes: Mapping[Place, Float[Tensor, "batch pos width"]]
    ) -> Float[Tensor, "batch classes"]:
        """Run the model with a change added to the value at some places."""
        by_event = {place.event: place for place in changes}

        def edit(event: Event) -> Tensor | None:
            place = by_event.get(event.name)
            return place.added(event.value, changes[place]) if place else None

        return self.logits(inputs, edit)

    @cached_property
    def places(self) -> list[Place]:
        return distinct(self.all_places)

    @cached_property
    def embedding_places(self) -> list[tuple[Place, slice]] | None:
        """For each input, the first activations that depend on it alone, within a flattened row."""
        outputs = [place for place in self.places if place.kind == "output"]
        inputs = random_inputs(self.sizes, 16)
        before = self.values(inputs, outputs)
        afters = [
            self.values([*inputs[:i], (inputs[i] + 1) % size, *inputs[i + 1 :]], outputs)
            for i, size in enumerate(self.sizes)
        ]
        found: dict[int, tuple[Place, slice]] = {}
        for place, value in before.items():
            changes = [(after.get(place, value) != value).flatten(1) for after in afters]
            for span in _spans(value, len(inputs)):
                moved = [i for i, changed in enumerate(changes) if changed[:, span].any()]
                if len(moved) == 1:
                    found.setdefault(moved[0], (place, span))
        return [found[i] for i in sorted(found)] if len(found) == len(inputs) else None

    @cached_property
    def embeddings(self) -> tuple[Tensor, ...] | None:  # type: ignore[override]
        tables = []
        for i, (place, span) in enumerate(self.embedding_places or ()):
            values = torch.arange(self.sizes[i], device="cpu")
            inputs = [values if j == i else 0 * values for j in range(len(self.sizes))]
            tables.append(self.values(inputs, [place])[place].flatten(1)[:, span])
        return tuple(tables) or None

    def readout(self) -> Readout | None:
        return self._readout

    @cached_property
    def all_places(self) -> list[Place]:
        def forward(size: int) -> None:
            self.call.output(self.model, random_inputs(self.sizes, size))

        if not isinstance(self.model, nn.Module):
            return []
        with torch.no_grad():
            return find_places(self.model, forward, len(self.call.tokens.words))

    @cached_property
    def _neuron_places(self) -> list[Place]:
        places = self.all_places
        if self._hidden:
            if not (named := [one for one in places if one.event.split(" #")[0] == self._hidden]):
                raise GrokscopeError(
                    f"The layer {self._hidden!r} gives no row of numbers for each input."
                )
            return named[-1:]
        parts = self.model.named_modules() if isinstance(self.model, nn.Module) else ()
        linears = {f"input of {name}" for name, part in parts if isinstance(part, nn.Linear)}
        last_input = [place for place in places if place.event in linears][-1:]
        return [place for place in places if place.is_neurons] or last_input

    @cached_property
    def _readout(self) -> Readout | None:
        """Measure what each neuron adds to the logits, and check that this is linear."""
        if not self._neuron_places:
            return None
        inputs = random_inputs(self.sizes, _PROBES)
        sample = self.run(*inputs)
        hidden, width = sample.hidden, sample.hidden.shape[1]
        step = 2.0 ** math.ceil(math.log2(float(hidden.norm(dim=1).mean().nan_to_num(0, 0)) + 1))
        nudges = step * torch.eye(width + 1, width, dtype=torch.float64, device="cpu")
        nudged = self._with_neurons_moved([x[:1].repeat(width + 1) for x in inputs], nudges)
        w_u = (nudged[:-1] - nudged[-1]) / step
        shift = hidden.roll(1, 0) - hidden
        effect = self._with_neurons_moved(inputs, shift) - sample.logits
        if not _is_negligible(effect - shift @ w_u, effect):
            w_u = centred(w_u)  # log-probabilities are linear only up to a constant in each row
        if not _is_negligible(centred(effect - shift @ w_u), centred(effect)):
            return None
        rest = sample.logits - hidden @ w_u
        has_skip = not _is_negligible(centred(rest - rest.mean(0)), centred(sample.logits))
        if has_skip and len(self._neuron_places) > 1:  # an earlier layer may hold the answer
            return None
        return Readout(w_u, rest.mean(0), has_skip)

    def _with_neurons_moved(self, inputs: Sequence[Tensor], shift: Tensor) -> Tensor:
        place = self._neuron_places[-1]
        change = torch.zeros_like(self.values(inputs, [place])[place])
        change[:, -1] = shift
        with torch.no_grad():
            return self.logits_after(inputs, {place: change})


def private_copy(module: nn.Module, *, as_float: bool = True) -> nn.Module:
    """Copy a module to the CPU, in evaluation mode, so that running it leaves the user's alone."""
    module = getattr(module, "_orig_mod", module)
    # Activations that a module keeps for later belong to a graph, and so refuse to be copied.
    values = (value for part in module.modules() for value in vars(part).values())
    kept = (one for value in values for one in _members(value) if isinstance(one, Tensor))
    memo = {id(one): one.detach().clone() for one in kept if not one.is_leaf}
    try:
        with torch.no_grad():  # or a TorchScript module's copied weights would be no leaves
            copied = copy.deepcopy(module, memo).cpu().eval()
    except Exception as error:  # whatever its attributes raise
        raise GrokscopeError(
            f"Cannot copy the module ({error}). Pass a function: lambda pairs: model(pairs)."
        ) from None
    for weights in copied.parameters():
        weights.requires_grad_(False)
    return copied.float() if as_float and half_precision(copied) else copied


def _spans(value: Float[Tensor, "batch pos width"], inputs: int) -> list[slice]:
    """Split a flattened row by position, or else into equal parts for inputs set side by side."""
    _, positions, width = value.shape
    spans = [slice(i * width, (i + 1) * width) for i in range(positions)]
    if positions == 1 and width % inputs == 0:
        spans += [slice(i * width // inputs, (i + 1) * width // inputs) for i in range(inputs)]
    return spans


def _members(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else [value]


def centred(logits: Tensor) -> Tensor:
    return logits - logits.mean(1, keepdim=True)


def _is_negligible(part: Tensor, whole: Tensor) -> bool:
    return bool(part.square().sum() <= _LINEAR * whole.square().sum())
