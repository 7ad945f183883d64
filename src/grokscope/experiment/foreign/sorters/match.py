"""Someone else's sorter, with its layout worked out from its shapes and its answers."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from grokscope.analyses.sorting.circuit import SortingCircuit
from grokscope.analyses.subject import SequenceSubject
from grokscope.errors import GrokscopeError
from grokscope.experiment.foreign.match import ForeignModel, Match
from grokscope.experiment.foreign.sorters.fits import Fit, find_fit, readings
from grokscope.experiment.foreign.sorters.layouts import transformers
from grokscope.experiment.foreign.sorters.module import stand_in
from grokscope.interop import series
from grokscope.interop.questions import flags
from grokscope.interop.state_dicts import find_state_dict
from grokscope.models.transformer import Transformer
from grokscope.results import percent
from grokscope.spec import Options
from grokscope.tasks.sequences.sorting.lists import ListSampler
from grokscope.tasks.sequences.sorting.sorter import Sorter, sorts
from grokscope.tasks.sequences.sorting.task import SortingTask

RECOGNISED = (
    "Sorters can be read only if they have TransformerLens's names for their weights, and a "
    "separator between the list and its answer. If it is one that sorts badly, give its "
    "length, values and start."
)

_WITH_REPEATS = 128  # lists that show whether it is meant for those
_NEEDED = ("length", "values", "start")

_ASSUMED = (
    "Weights do not say how they are used, so the forward pass was assumed: causal attention "
    "scaled by 1/sqrt(d_head), positions added to the embedding, any normalisation a LayerNorm, "
    "and float32. All figures are for that network. Pass the module itself to measure its own."
)


def match(foreign: ForeignModel, *, is_requested: bool) -> Match | None:
    """Return None unless the model's answers show that it sorts, or the user says that it does."""
    name, model, hints, *_ = foreign
    fit = find_fit(model, hints)
    if not (fit and fit.is_convincing) and not is_requested:
        return None
    if not fit:
        find_state_dict(model.state_dict() if hasattr(model, "state_dict") else model)
        raise GrokscopeError(
            f"Could not read {name} as a sorter{' with ' * bool(hints)}{flags(hints)}. grokscope "
            "reads only transformers with TransformerLens's names for their weights, a token for "
            "each value, a separator MID and perhaps START, and positions for twice the length."
        )
    if not fit.is_convincing and (missing := [k for k in _NEEDED if k not in hints]):
        raise GrokscopeError(
            f"Could not tell from its answers how {name} takes its lists. Its shapes suggest "
            f"{flags({k: fit.hints[k] for k in _NEEDED})}, with which it gets "
            f"{percent(fit.accuracy)} of the values right. Give its {' and '.join(missing)}."
        )
    sampler = _sampler_for(fit, hints)
    notes = [f"It is taken to sort {sampler}: {fit.layout}."]
    sorter = fit.sorter
    if sorter.module:
        sorter, note = stand_in(sorter, _rebuilt(model, hints, fit), sampler, is_thorough=True)
        notes.append(note)
    elif sorter.forward_pass == "assumed":
        notes += [f"It is read as with {flags(fit.choices)}."] * bool(fit.choices) + [_ASSUMED]

    def read_checkpoint(checkpoint: Any) -> SequenceSubject:
        opened = series.opened(checkpoint, model if sorter.module else None)
        for reading in readings(opened, hints):
            if _parts(reading.model) == _parts(sorter.model):
                earlier = reading.sorter(fit.layout)
                if earlier.module:
                    earlier, _ = stand_in(earlier, [earlier.model], sampler, is_thorough=False)
                return _subject(earlier, sampler)
        raise GrokscopeError("It is damaged, or has another layout than the final model.")

    return Match(_subject(sorter, sampler), read_checkpoint, notes)


def _subject(sorter: Sorter, sampler: ListSampler) -> SequenceSubject:
    subject = SequenceSubject(SortingTask(), sorter.model)
    subject.shared(SortingCircuit, lambda: SortingCircuit(sorter, sampler))
    return subject


def _rebuilt(model: nn.Module, hints: Options, fit: Fit) -> list[Transformer]:
    return [fit.layout.sorter(one).model for one, _ in transformers(model, hints)]


def _sampler_for(fit: Fit, hints: Options) -> ListSampler:
    """Return the task's lists, with repeats if they are hinted, unavoidable or sorted well."""
    sampler = ListSampler(fit.length, fit.layout.values, is_split=False)
    must_repeat = fit.length > sampler.values
    if must_repeat and hints.get("repeats") is False:
        raise GrokscopeError(f"A list of {fit.length} from {sampler.values} values has repeats.")
    repeated = sampler.hard_cases(_WITH_REPEATS).get("repeats")
    can_repeat = repeated is not None and sorts(fit.sorter, repeated).mean() >= 0.5
    return replace(sampler, repeats=hints.get("repeats", bool(must_repeat or can_repeat)))


def _parts(model: Transformer) -> tuple[str, dict[str, torch.Size]]:
    return model.activation, {name: w.shape for name, w in model.state_dict().items()}
