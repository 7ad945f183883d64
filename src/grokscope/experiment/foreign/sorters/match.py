"""Someone else's sorter, with its format worked out from its shapes and its answers."""

import itertools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, cast

import torch
from torch import nn

from grokscope.analyses.sorting.circuit import SortingCircuit
from grokscope.analyses.sorting.imported import ImportedSorter
from grokscope.errors import GrokscopeError
from grokscope.experiment.foreign.match import ForeignModel, Match
from grokscope.experiment.foreign.sequences import match as sequences
from grokscope.experiment.foreign.sequences.examples import as_tensor, without_reading_ahead
from grokscope.experiment.foreign.sequences.weights import REBUILT, Run, is_settled, settle
from grokscope.experiment.foreign.sorters.fits import Fit, find_fit
from grokscope.experiment.foreign.sorters.module import runner, stand_in
from grokscope.interop import series, settings
from grokscope.interop.black_box import private_copy
from grokscope.interop.layout import Candidate, Layout
from grokscope.interop.questions import flags
from grokscope.interop.search import affordable
from grokscope.interop.sequence_calls import AtEveryPosition, at_every_position
from grokscope.interop.sequence_layouts import find_equal, saved_layout, sequence_layout
from grokscope.interop.stand_in import is_plain
from grokscope.interop.state_dicts import all_tensors, find_state_dict
from grokscope.models.transformer import Transformer
from grokscope.results import percent
from grokscope.spec import Options
from grokscope.tasks.sequences.given.arrays import from_arrays
from grokscope.tasks.sequences.given.task import GivenTask
from grokscope.tasks.sequences.sorting.lists import ListSampler, sample_size
from grokscope.tasks.sequences.sorting.task import SortingTask

_WITH_REPEATS = 128  # lists that show whether it is meant for those
_NEEDED = ("length", "values", "start")
_TRIED = {"attention_scale": 2, "layer_norm": 2, "heads": 8}  # values, in the search for a format


class _Source(NamedTuple):
    """A transformer's weights, and the module that they came in, if any."""

    layout: Layout[Transformer]
    module: AtEveryPosition | None = None

    def runs(self) -> list[nn.Module]:
        """Return the forward passes under which to look for a format, the likeliest first."""
        if self.module:
            return [self.module]
        ranges = (range(len(v))[: _TRIED.get(k, 1)] for k, v in self.layout.options.items())
        every = sorted(itertools.product(*ranges), key=lambda picks: sum(picks[1:]))
        return [
            Candidate(self.layout, x).build() for x in every[: affordable(32, self.layout.source)]
        ]


def is_transformer(foreign: ForeignModel) -> bool:
    """Whether the model's weights are of a kind that `match` reads."""
    return _layout(foreign.model, foreign.hints) is not None


def match(foreign: ForeignModel, *, is_requested: bool) -> Match | None:
    """Return None unless the model's answers show that it sorts, or the user says that it does."""
    name, model, hints, *_ = foreign
    fit = None
    if layout := _layout(model, hints):
        usual = next(layout.starts()).build()
        if "length" in hints or (usual.n_ctx or 5) > 4:  # a group's transformer has 4 positions
            source = _Source(layout, _called(model, usual) if callable(model) else None)
            fit = find_fit(usual, source.runs(), hints)
    if not (fit and fit.is_convincing) and not is_requested:
        return None
    if not fit:
        find_state_dict(model.state_dict() if hasattr(model, "state_dict") else model)
        raise GrokscopeError(
            f"Could not read {name} as a sorter{' with ' * bool(hints)}{flags(hints)}. That needs "
            "a module, or weights of GPT-2, minGPT, nanoGPT or TransformerLens, with a token for "
            "each value, at most four others, and positions for twice the length."
        )
    if not fit.is_convincing and (missing := [k for k in _NEEDED if k not in hints]):
        raise GrokscopeError(
            f"Could not tell from its answers how {name} takes its lists. Its shapes suggest "
            f"{flags({k: fit.hints[k] for k in _NEEDED})}, with which it gets "
            f"{percent(fit.accuracy)} of the values right. Give its {' and '.join(missing)}."
        )
    return _as_examples(foreign, fit) if fit.form.mid is None else _read(source, fit, hints)


def _layout(model: Any, hints: Options) -> Layout[Transformer] | None:
    with suppress(GrokscopeError):  # whoever reads it next will say what is wrong
        if isinstance(model, nn.Module):
            recorded = settings.supported(settings.recognise(model))
            return sequence_layout(all_tensors(model.state_dict()), {}, recorded)
        if isinstance(model, Mapping) and (layout := saved_layout(model, hints)):
            return None if layout.is_unfamiliar else layout
    return None


def _called(module: nn.Module, usual: Transformer) -> AtEveryPosition:
    tokens = torch.arange(7 * min(usual.n_ctx or 8, 8), device="cpu").view(7, -1) % len(usual.W_E)
    return at_every_position(private_copy(module, as_float=False), tokens, tokens >= 0)


def _as_examples(foreign: ForeignModel, fit: Fit) -> Match:
    """Most analyses of sorting need MID. A sorter without is a model of examples like any other."""
    sampler = _sampler_for(fit, foreign.hints)
    examples = fit.form.examples(sampler.sample("test", sample_size(sampler, 4000))[-1])
    task = GivenTask("sort", from_arrays(examples.tokens, examples.targets, "sort"))
    hints = {k: v for k, v in foreign.hints.items() if k not in (*sequences.SETTINGS, "start")}
    found = sequences.match(foreign._replace(hints=hints), task)
    return found._replace(notes=[f"It is taken to sort {sampler}: {fit.form}.", *found.notes])


def _read(source: _Source, fit: Fit, hints: Options) -> Match:
    layout, module = source
    if module:
        found = find_equal(module.module, module, as_tensor(fit.examples[:16]))
        candidate = found or next(layout.starts())
    else:
        candidate = settle(layout, fit.examples).candidate
    assumed = [] if module or is_settled(layout) else layout.describe(candidate.choices)

    sampler = _sampler_for(fit, hints)

    def read(model: Any, *, is_final: bool) -> tuple[ImportedSorter, list[str]]:
        tensors = all_tensors(model.state_dict() if isinstance(model, nn.Module) else model)
        rebuilt, notes = candidate.layout.build(tensors, candidate.choices), []
        run: nn.Module = rebuilt
        if isinstance(model, Transformer) and is_plain(model):
            run = rebuilt = cast(Transformer, private_copy(model))
        elif module:
            run = AtEveryPosition(private_copy(model, as_float=False), module.call)
        sorter = replace(fit.form.sorter(rebuilt), forward_pass="assumed" if assumed else "own")
        if run is not rebuilt or not rebuilt.variant.causal:  # so it may read ahead
            ran = runner(run, fit.form.first, len(rebuilt.W_E))
            sorter = replace(sorter, forward_pass="different", module=ran)
        if run is not rebuilt:
            sorter, note = stand_in(sorter, sampler, is_thorough=is_final)
            notes.append(note)
        if sorter.forward_pass != "different":
            run = rebuilt
        samples = fit.form.samples(sampler, len(rebuilt.W_E))
        run, circuit = without_reading_ahead(run, samples.fresh), SortingCircuit(sorter, sampler)
        return ImportedSorter(SortingTask(), run, given=samples, circuit=circuit), notes

    final, notes = read(module.module if module else layout.source, is_final=True)
    like = module and module.module
    return Match(
        final,
        lambda checkpoint: read(series.opened(checkpoint, like), is_final=False)[0],
        [
            f"It is taken to sort {sampler}: {fit.form}.",
            *notes,
            *assumed,
            *[REBUILT] * bool(assumed),
        ],
    )


def _sampler_for(fit: Fit, hints: Options) -> ListSampler:
    """Return the task's lists, with repeats if they are hinted, unavoidable or sorted well."""
    shortest = min(hints.get("min_length", fit.length), fit.length)
    sampler = ListSampler(fit.length, fit.form.values, min_length=shortest, is_split=False)
    must_repeat = fit.length > sampler.values
    if must_repeat and hints.get("repeats") is False:
        raise GrokscopeError(f"A list of {fit.length} from {sampler.values} values has repeats.")
    repeated = sampler.hard_cases(_WITH_REPEATS).get("repeats")
    can_repeat = repeated is not None and Run(fit.run, fit.form.examples(repeated)).accuracy >= 0.5
    return replace(sampler, repeats=hints.get("repeats", bool(must_repeat or can_repeat)))
