"""A run on sorting: its batches of lists, its model, and when it stops."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from grokscope.models.build import new_transformer
from grokscope.models.transformer import Transformer
from grokscope.runs import Checkpoint, Weights
from grokscope.tasks.base import Setup, Task
from grokscope.tasks.sequences.sorting.lists import TOO_FEW, Lists, ListSampler
from grokscope.tasks.sequences.sorting.settings import SortingRunSpec
from grokscope.tasks.sequences.sorting.sorter import Sorter
from grokscope.tasks.sequences.sorting.stopping import has_mastered, has_settled
from grokscope.training.data import DrawnBatches, Sequences
from grokscope.training.last_logits import last_logits

_VALIDATION_LISTS = 1000  # on which a run's history is measured


class SortingSetup(Setup):
    spec: SortingRunSpec

    def __init__(self, task: Task, spec: SortingRunSpec) -> None:
        self.task, self.spec = task, spec
        self.sampler = ListSampler(
            spec.length, spec.values, spec.repeats, spec.min_length, spec.split_seed
        )

    @cached_property
    def data(self) -> DrawnBatches:
        spec, sampler = self.spec, self.sampler

        def sample(test: bool) -> list[Sequences]:
            if test:
                return [*map(self._sequences, sampler.sample("validation", _VALIDATION_LISTS))]
            return [*map(self._sequences, sampler.sample("train", spec.batch_size))]

        return DrawnBatches(
            draw=lambda step: self._sequences(
                sampler.batch(step, spec.batch_size, spec.hard_share)
            ),
            sample=sample,
            batch_size=spec.batch_size,
            classes=spec.values + 2,
            width=2 * spec.length + 1,
            first_label=sampler.lengths[0] + 1,
            is_held_out=sampler.is_held_out,
            scores_whole=bool(spec.layers),  # with no layers, hardly any whole list is right
        )

    def initial_model(self) -> Transformer:
        spec, tokens = self.spec, self.data.classes
        n_ctx = 2 * spec.length + 2 if spec.positional else None
        return new_transformer(spec, tokens, n_ctx=n_ctx, classes=tokens)

    def describe(self) -> str:
        return str(self.sampler)

    def warnings(self) -> list[str]:
        return [] if self.sampler.is_held_out else [TOO_FEW]

    def is_done(self, checkpoint: Checkpoint) -> bool:
        if self.spec.preset == "paper":
            return has_settled(checkpoint.history, perfectly=bool(self.spec.layers))
        return bool(self.spec.layers) and has_mastered(
            self.sampler, lambda: self._fast_sorter(checkpoint.weights), checkpoint.history
        )

    def _sequences(self, lists: Lists) -> Sequences:
        """Lay out START, the list, MID and the answer. The two special tokens follow the values."""
        start, answers = np.full((len(lists), 1), self.spec.values), np.sort(lists)
        return Sequences(np.hstack([start, lists, start + 1, answers[:, :-1]]), answers)

    def _sorter(self, weights: Weights) -> Sorter:
        model = Transformer.from_weights(weights, activation=self.spec.activation)
        return Sorter.of_paper(model.requires_grad_(False))

    def _fast_sorter(self, weights: Weights) -> Sorter:
        """Return a sorter that calls no hooks, and computes only the answer's positions."""
        sorter = self._sorter(weights)
        return replace(sorter, module=lambda x: last_logits(sorter.model, x, x.shape[1] // 2))
