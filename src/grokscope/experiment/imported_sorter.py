"""Someone else's sorter, with its layout worked out from its shapes and its answers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from grokscope.analysis.sorting.accuracy import sorts
from grokscope.analysis.sorting.circuit import SortingCircuit
from grokscope.analysis.sorting.curves import SortingCurves, trace
from grokscope.analysis.sorting.explain import explain
from grokscope.analysis.sorting.result import SortingAnalysis
from grokscope.errors import GrokscopeError
from grokscope.experiment.case import Origin
from grokscope.interop import series
from grokscope.interop.sorters import Layout, layouts, lengths, transformers
from grokscope.models.sorter import Sorter
from grokscope.models.transformer import Transformer
from grokscope.spec import Hints
from grokscope.tasks.sorting import Sorting

_TRIED = 128  # lists for each reading
_SURE, _SORTS = 0.98, 0.5
_CLEARLY = 0.02  # by how much a less likely reading must be more accurate


class SorterFit(NamedTuple):
    accuracy: float
    """By token, given the right answer so far."""
    layout: Layout
    length: int
    sorter: Sorter
    notes: list[str]

    @property
    def is_convincing(self) -> bool:
        return self.accuracy >= _SORTS


def fit_sorter(model: Any, hints: Hints) -> SorterFit | None:
    """The best reading as a sorter, if there is any. The likeliest, unless another does well."""
    likeliest = best = None
    for fit in _fits(model, hints):
        likeliest = likeliest or fit
        best = fit if not best or fit.accuracy > best.accuracy + _CLEARLY else best
        if best.accuracy >= _SURE or not fit.sorter.model.layers:  # a table's answers tell nothing
            break
    return best if best and best.is_convincing else likeliest


def _fits(model: Any, hints: Hints) -> Iterator[SorterFit]:
    found = [
        (rank, layout, length, transformer, notes)
        for transformer, notes in transformers(model, hints)
        if _has_room(transformer, hints)
        for layout in layouts(transformer, hints)
        for rank, length in enumerate(lengths(transformer, layout, hints))
    ]
    for _, layout, length, transformer, notes in sorted(found, key=lambda one: one[0]):
        sorter = layout.sorter(transformer)
        right = sorter.is_right(_telling_lists(length, layout.values))
        yield SorterFit(float(right.double().mean()), layout, length, sorter, notes)


def _has_room(model: Transformer, hints: Hints) -> bool:
    """A group's transformer reads at most four tokens."""
    return "length" in hints or (model.n_ctx or 5) > 4


def _telling_lists(length: int, values: int) -> torch.Tensor:
    """They often hold the least and the greatest value, which a wrong layout gets wrong."""
    lists = Sorting(length, values, length > values, is_split=False).sample("test", _TRIED)[0]
    for part, pick, end in (lists[::2], np.argmax, values - 1), (lists[::3], np.argmin, 0):
        part[np.arange(len(part)), pick(part, 1)] = end
    return torch.from_numpy(lists)


class ImportedSorter:
    def __init__(
        self, name: str, model: Any, fit: SorterFit, checkpoints: Any, hints: Hints, *, deep: bool
    ) -> None:
        self.origin = Origin([name], dict(hints))
        self._fit, self._hints, self._deep = fit, hints, deep
        self._checkpoints = series.by_step(checkpoints, model)
        task = Sorting(fit.length, fit.layout.values, is_split=False)
        must_repeat = fit.length > task.values
        if must_repeat and hints.get("repeats") is False:
            raise GrokscopeError(f"A list of {fit.length} from {task.values} values has repeats.")
        repeated = task.hard_cases(_TRIED).get("repeats")
        can_repeat = repeated is not None and sorts(fit.sorter, repeated).mean() >= _SORTS
        self._task = replace(task, repeats=hints.get("repeats", bool(must_repeat or can_repeat)))
        self.circuit = SortingCircuit(fit.sorter, self._task)

    @cached_property
    def curves(self) -> SortingCurves | None:
        return trace(self._sorters(), self._task) if self._checkpoints else None

    @cached_property
    def analysis(self) -> SortingAnalysis:
        fit = self._fit
        notes = [f"It is taken to sort {self._task}: {fit.layout}.", *fit.notes]
        if not fit.is_convincing:
            notes.append(
                "Its answers do not confirm that, so its shapes decided. Correct it with length, "
                "values and start or, if it multiplies in a group, name the group."
            )
        return explain(self.circuit, notes, deep=self._deep)

    def _sorters(self) -> Iterator[tuple[int, Sorter]]:
        final = self._fit.sorter.model
        for step, checkpoint in self._checkpoints.items():
            found = transformers(series.opened(checkpoint, None), self._hints)
            alike = [model for model, _ in found if _parts(model) == _parts(final)]
            if not alike:
                raise GrokscopeError(
                    f"Cannot use the checkpoint of step {step:,}. It is damaged, or has another "
                    "layout than the final model."
                )
            yield step, self._fit.layout.sorter(alike[0])


def _parts(model: Transformer) -> tuple[str, dict[str, torch.Size]]:
    return model.activation, {name: w.shape for name, w in model.state_dict().items()}
