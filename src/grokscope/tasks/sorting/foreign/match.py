"""Someone else's sorter, with its layout worked out from its shapes and its answers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from grokscope.errors import GrokscopeError
from grokscope.interop import series
from grokscope.interop.state_dicts import find_state_dict
from grokscope.models.transformer import Transformer
from grokscope.results import percent
from grokscope.spec import Options
from grokscope.tasks.base import ForeignModel, Match, Task
from grokscope.tasks.sorting.analysis.accuracy import sorts
from grokscope.tasks.sorting.circuit import SortingCircuit
from grokscope.tasks.sorting.foreign.layouts import Layout, layouts, lengths, transformers
from grokscope.tasks.sorting.foreign.module import copy_as_it_runs, is_plain, runner, stand_in
from grokscope.tasks.sorting.lists import ListSampler
from grokscope.tasks.sorting.sorter import ForwardPass, Sorter

_TRIED = 128  # lists for each reading
_SURE, _SORTS = 0.98, 0.5
_CLEARLY = 0.02  # by how much a less likely reading must be more accurate
_ERRORS = 1 / 3  # and the share of a convincing reading's errors that it may keep

_ASSUMED = (
    "Weights do not say how they are used, so the forward pass was assumed: causal attention "
    "scaled by 1/sqrt(d_head), positions added to the embedding, any normalisation a LayerNorm, "
    "and float32. All figures are for that network. Pass the module itself to measure its own."
)


class _Reading(NamedTuple):
    """One transformer that the weights fit."""

    model: Transformer
    notes: list[str]
    forward_pass: ForwardPass
    module: nn.Module | None = None

    def sorter(self, layout: Layout) -> Sorter:
        tokens = len(self.model.W_E)
        run = None if self.module is None else runner(self.module, layout.first, tokens)
        return replace(layout.sorter(self.model), forward_pass=self.forward_pass, module=run)


class SorterFit(NamedTuple):
    accuracy: float
    """By token, given the right answer so far."""
    layout: Layout
    length: int
    sorter: Sorter
    notes: list[str]
    passed_over: "SorterFit | None" = None
    """The fit that the shapes suggest, if it is convincing too and yet this one was preferred."""

    @property
    def is_convincing(self) -> bool:
        return self.accuracy >= _SORTS

    def beats(self, likelier: "SorterFit") -> bool:
        """Return whether this is clearly more accurate. Among many fits, some are by chance."""
        has_fewer_errors = 1 - self.accuracy < _ERRORS * (1 - likelier.accuracy)
        is_better = self.accuracy > likelier.accuracy + _CLEARLY
        return is_better and (has_fewer_errors or not likelier.is_convincing)


def match(foreign: ForeignModel, task: Task) -> Match | None:
    """Return None if the model's shapes rule out a sorter, unless the hints say that it is one."""
    name, model, hints, *_ = foreign
    if not (fit := _best_fit(model, hints)):
        if not task.is_requested(foreign):
            return None
        find_state_dict(model.state_dict() if hasattr(model, "state_dict") else model)
        raise GrokscopeError(
            f"{name} is no sorter with {', '.join(f'{k} {v}' for k, v in hints.items())}. That "
            "takes a transformer in TransformerLens's layout, with a token for each value, MID and "
            "perhaps START, and positions for twice the length."
        )
    sampler = _sampler_for(fit, hints)
    notes = [f"It is taken to sort {sampler}: {fit.layout}."]
    if not fit.is_convincing:
        notes.append(
            "Its answers do not confirm that, so its shapes decided. Correct it with length, "
            "values and start or, if it multiplies in a group, name the group."
        )
    if (other := fit.passed_over) and (fit.accuracy < _SURE or other.length > fit.length):
        notes.append(
            f"Its shapes suggest lists of {other.length}, where {other.layout}, but it then gets "
            f"only {percent(other.accuracy)} of values right. Choose with length, values and start."
        )
    sorter = fit.sorter
    if sorter.module:
        sorter, note = stand_in(sorter, _rebuilt(model, hints, fit), sampler, is_thorough=True)
        notes.append(note)
    elif sorter.forward_pass == "assumed":
        notes += [*fit.notes, _ASSUMED]

    def read_checkpoint(checkpoint: Any) -> SortingCircuit:
        opened = series.opened(checkpoint, model if sorter.module else None)
        for reading in _readings(opened, hints):
            if _parts(reading.model) == _parts(sorter.model):
                earlier = reading.sorter(fit.layout)
                if earlier.module:
                    earlier, _ = stand_in(earlier, [earlier.model], sampler, is_thorough=False)
                return SortingCircuit(earlier, sampler)
        raise GrokscopeError("It is damaged, or has another layout than the final model.")

    circuit = SortingCircuit(sorter, sampler)
    return Match(task, circuit, read_checkpoint, notes, is_confirmed=fit.is_convincing)


def _readings(model: Any, hints: Options) -> list[_Reading]:
    """Return the transformers that the weights fit, each with the user's module if there is one."""
    found = [one for one in transformers(model, hints) if _has_room(one[0], hints)]
    if not found or not isinstance(model, nn.Module):
        return [_Reading(rebuilt, notes, "assumed") for rebuilt, notes in found]
    module = copy_as_it_runs(model)
    if isinstance(module, Transformer) and is_plain(module):
        return [_Reading(module, [], "own")]
    return [_Reading(rebuilt, [], "different", module) for rebuilt, _ in found]


def _rebuilt(model: nn.Module, hints: Options, fit: SorterFit) -> list[Transformer]:
    return [fit.layout.sorter(one).model for one, _ in transformers(model, hints)]


def _sampler_for(fit: SorterFit, hints: Options) -> ListSampler:
    """Return the task's lists, with repeats if they are hinted, unavoidable or sorted well."""
    sampler = ListSampler(fit.length, fit.layout.values, is_split=False)
    must_repeat = fit.length > sampler.values
    if must_repeat and hints.get("repeats") is False:
        raise GrokscopeError(f"A list of {fit.length} from {sampler.values} values has repeats.")
    repeated = sampler.hard_cases(_TRIED).get("repeats")
    can_repeat = repeated is not None and sorts(fit.sorter, repeated).mean() >= _SORTS
    return replace(sampler, repeats=hints.get("repeats", bool(must_repeat or can_repeat)))


def _best_fit(model: Any, hints: Options) -> SorterFit | None:
    """Return the most accurate reading as a sorter if it is convincing, or else the likeliest."""
    likeliest = best = None
    for fit in _fits(model, hints):
        likeliest = likeliest or fit
        best = fit if not best or fit.beats(best) else best
        if best.accuracy >= _SURE or not fit.sorter.model.layers:  # a table's answers tell nothing
            break
    if not (best and likeliest and best.is_convincing) or best is likeliest:
        return likeliest
    return best._replace(passed_over=likeliest if likeliest.is_convincing else None)


def _fits(model: Any, hints: Options) -> Iterator[SorterFit]:
    readings = _readings(model, hints)
    if readings and readings[0].module is not None:  # it gives the same answers in all of them
        readings = readings[:1]
    found = [
        (rank, layout, length, reading)
        for reading in readings
        for layout in layouts(reading.model, hints)
        for rank, length in enumerate(lengths(reading.model, layout, hints))
    ]
    for _, layout, length, reading in sorted(found, key=lambda one: one[0]):
        sorter = reading.sorter(layout)
        right = sorter.is_right(_probe_lists(length, layout.values))
        yield SorterFit(float(right.double().mean()), layout, length, sorter, reading.notes)


def _has_room(model: Transformer, hints: Options) -> bool:
    """Return whether the context is longer than the four tokens of a group's transformer."""
    return "length" in hints or (model.n_ctx or 5) > 4


def _probe_lists(length: int, values: int) -> torch.Tensor:
    """Return lists rich in the least and greatest values, which a wrong layout gets wrong."""
    lists = ListSampler(length, values, length > values, is_split=False).sample("test", _TRIED)[0]
    for part, pick, end in (lists[::2], np.argmax, values - 1), (lists[::3], np.argmin, 0):
        part[np.arange(len(part)), pick(part, 1)] = end
    return torch.from_numpy(lists)


def _parts(model: Transformer) -> tuple[str, dict[str, torch.Size]]:
    return model.activation, {name: w.shape for name, w in model.state_dict().items()}
