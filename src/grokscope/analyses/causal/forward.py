"""One forward pass with edits. This defines them, and the faster ways are tested against it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TypeAlias

import torch
from torch import Tensor, nn

from grokscope.analyses.causal.edits import (
    BYPASS,
    INITIAL_STATE,
    LOGITS,
    NEURONS,
    ActivationEdit,
    Edit,
    Weights,
    apply_at,
)
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.inside import Inside
from grokscope.errors import GrokscopeError
from grokscope.interop.hooked import HookedNetwork, hooked
from grokscope.interop.tracing import Event
from grokscope.models.network import Activations, Network, Readout
from grokscope.models.recurrent import Recurrent

Model: TypeAlias = Network | nn.Module | Inside


def is_inner(edit: Edit) -> bool:
    """Whether the edit needs a pass of its own. The others apply to the result of a pass."""
    if isinstance(edit, Weights):
        return edit.embeddings is not None
    return edit.place not in (NEURONS, BYPASS, LOGITS)


def can_edit_embeddings(network: Network) -> bool:
    if not network.embeddings:
        return False
    with suppress(GrokscopeError):
        network.with_embeddings(*network.embeddings)
        return True
    return bool((module := hooked(network)) and module.box.embedding_places)


class Forward:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._inside: Inside | None = None

    @torch.no_grad()
    def activations(self, batch: Examples, edits: Sequence[Edit] = ()) -> Activations:
        """Run the model with those of the edits that are inner."""
        model, inner = self._model, [*filter(is_inner, edits)]
        named = [edit for edit in inner if isinstance(edit, ActivationEdit)]
        tables = next((x.embeddings for x in reversed(inner) if isinstance(x, Weights)), None)
        if not isinstance(model, Network):
            if tables:
                raise GrokscopeError("This model's embeddings are not known.")
            return Activations(self._of_module(model, batch, named))
        if not inner:
            return model.run(*batch.inputs)
        if tables and not named:
            with suppress(GrokscopeError):  # a black box, which is traced instead
                return model.with_embeddings(*tables).run(*batch.inputs)
        return Activations(self._traced(model, batch, named, tables))

    def logits(self, activations: Activations, batch: Examples, edits: Sequence[Edit]) -> Tensor:
        """Apply the other edits to a pass."""
        logits, hidden = activations.logits, activations.hidden
        maps = [one.W_U for one in edits if isinstance(one, Weights) and one.W_U is not None]
        if maps or any(
            isinstance(x, ActivationEdit) and x.place in (NEURONS, BYPASS) for x in edits
        ):
            if not (activations.layers and (readout := self._readout)):
                raise GrokscopeError("These logits are not known to be linear in a hidden layer.")
            w_u, rest = readout.W_U.to(logits), readout.b_U.to(logits).expand_as(logits)
            if readout.has_skip:
                rest = logits - hidden @ w_u
            logits = torch.addmm(
                apply_at(BYPASS, edits, rest, batch),
                apply_at(NEURONS, edits, hidden, batch),
                maps[-1].to(logits) if maps else w_u,
            )
        if batch.classes is not None:
            logits = logits[..., batch.classes]
        return apply_at(LOGITS, edits, logits, batch)

    @cached_property
    def _readout(self) -> Readout | None:
        return self._model.readout() if isinstance(self._model, Network) else None

    @cached_property
    def _hooked(self) -> HookedNetwork | None:
        return hooked(self._model) if isinstance(self._model, Network) else None

    def _of_module(
        self, model: nn.Module | Inside, batch: Examples, edits: Sequence[ActivationEdit]
    ) -> Tensor:
        if isinstance(model, Inside):
            return model.run(batch, edits)
        (tokens,), others = batch.inputs, [x for x in edits if x.place != INITIAL_STATE]
        inside = self._inside = self._inside or Inside.of_sequences(model, tokens)
        if len(others) == len(edits) or not isinstance(model, Recurrent):
            return inside.run(batch, edits)
        zeros = torch.zeros_like(model.continue_from(None, tokens[:, :1])[1])
        names = [inside.place(edit.place).name for edit in others]
        with inside.hooks.attached(
            names, lambda name, x: apply_at(name, others, x, batch), len(batch)
        ):
            return model.continue_from(apply_at(INITIAL_STATE, edits, zeros, batch), tokens)[0]

    def _traced(
        self,
        network: Network,
        batch: Examples,
        edits: Sequence[ActivationEdit],
        tables: Sequence[Tensor] | None,
    ) -> Tensor:
        """Edit the module behind a network. There every place has the axes [batch, pos, width]."""
        if not (module := self._hooked):
            raise GrokscopeError("This model takes no hooks, so only its logits can be edited.")
        by_name = {place.name: place for place in reversed(module.box.all_places)}  # the first wins
        places = {place.event: place for place in by_name.values()}
        _check(edits, [*reversed(by_name)])
        moves = []
        if tables:
            if not (network.embeddings and (spans := module.box.embedding_places)):
                raise GrokscopeError("This model's embeddings are not known.")
            each = zip(spans, tables, network.embeddings, batch.inputs, strict=True)
            moves = [(*span, (new.to(old) - old)[indices]) for span, new, old, indices in each]
        names = {edit.place for edit in edits} | {place.name for place, _, _ in moves}

        def visit(event: Event) -> Tensor | None:
            if not (place := places.get(event.name)) or place.name not in names:
                return None
            rows = place.rows(event.value)
            edited = rows.clone(memory_format=torch.contiguous_format)
            for _, span, change in (move for move in moves if move[0] == place):
                edited.flatten(1)[:, span] += change
            return place.added(event.value, apply_at(place.name, edits, edited, batch) - rows)

        tokens = [own[indices] for own, indices in zip(module.tokens, batch.inputs, strict=True)]
        return module.box.logits(tokens, visit)[:, module.outputs]


def _check(edits: Sequence[ActivationEdit], places: Sequence[str]) -> None:
    if unknown := [edit.place for edit in edits if edit.place not in places]:
        raise GrokscopeError(
            f"There is no place {unknown[0]!r}. The model has {', '.join(places)}."
        )
