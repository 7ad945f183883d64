"""Given START, a list and MID, write the list in order."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.spec import EngineName, Options
from grokscope.tasks.sequences.examples import Samples, SequenceExamples
from grokscope.tasks.sequences.sorting.lists import TOO_FEW, Lists, ListSampler, Part, sample_size
from grokscope.tasks.sequences.sorting.presets import defaults
from grokscope.tasks.sequences.sorting.settings import SortingHints, SortingRunSpec, SortingSettings
from grokscope.tasks.sequences.split import FIT, LONGER, longer_lengths
from grokscope.tasks.sequences.task import SequenceTask
from grokscope.training.data import DrawnBatches, Sequences

if TYPE_CHECKING:
    from grokscope.runs import Checkpoint

_VALIDATION_LISTS = 1000  # for a run's history
_LONGER_SEED = 7


class SortingTask(SequenceTask):
    name, noun, presets = "sort", "sorting", ("quick", "paper")
    spec_type, settings_type, hints_type = SortingRunSpec, SortingSettings, SortingHints

    @classmethod
    def parse(cls, given: Any) -> Self | None:
        return cls() if isinstance(given, str) and given.strip().lower() == cls.name else None

    @property
    def rule(self) -> str:
        return "Write a list in increasing order."

    def defaults(self, settings: Options, model: str) -> Options:
        return defaults(settings, model)

    def complete(self, settings: Options, engine: EngineName) -> SortingRunSpec:
        spec = cast(SortingRunSpec, super().complete(settings, engine))
        if spec.length > spec.values and not spec.repeats:
            raise GrokscopeError(
                f"A list of {spec.length} cannot be drawn from {spec.values} values without "
                "repeats. Lower length, raise values, or allow repeats."
            )
        if (spec.min_length or 0) > spec.length:
            raise GrokscopeError(f"min_length cannot be above length, which is {spec.length}.")
        if spec.positions and spec.positional != (spec.positions != "none"):
            raise GrokscopeError("positional and positions contradict each other. Give only one.")
        return spec

    def ignored(self, settings: Options) -> set[str]:
        return {"model"} if settings.get("model") == "mlp" else super().ignored(settings)

    def examples(self, spec: SortingRunSpec) -> DrawnBatches:
        sampler, size = spec.sampler, spec.batch_size

        def sample(part: Part, count: int) -> list[Sequences]:
            return [_lay_out(lists, spec) for lists in sampler.sample(part, count)]

        return DrawnBatches(
            draw=lambda step: _lay_out(sampler.batch(step, size, spec.hard_share), spec),
            sample=lambda test: (
                sample("validation", _VALIDATION_LISTS) if test else sample("train", size)
            ),
            batch_size=size,
            classes=spec.values + 2,
            width=2 * spec.length + 1,
            # The paper's model also has a position for the answer's last value.
            spare_positions=1 + 2 * spec.length * (spec.positions == "shifted"),
            first_label=sampler.lengths[0] + 1,
            is_held_out=sampler.is_held_out,
            shows_answers=spec.length > 1,
            scores_whole=spec.layers != 0,  # with no layers, hardly any whole list is right
        )

    def samples(self, spec: SortingRunSpec) -> Samples:
        def draw(sampler: ListSampler, part: Part) -> SequenceExamples:
            return _examples(sampler.sample(part, sample_size(sampler, FIT)), spec)

        sampler = spec.sampler
        fit, fresh = draw(sampler, "train"), draw(sampler, "test")
        every = draw(replace(sampler, is_split=False), "validation")
        if sampler.is_held_out:
            fresh = fresh[np.isin(fresh.task_lengths, sampler.held_out_lengths)]
        else:
            fresh = fresh[(fresh.keys >> np.uint64(32)) % 2 == 0] or fresh
            fit = fit.without(fresh) or fit
        longer, limit = self.longer(spec, is_test=True), None
        if not spec.repeats and 2 * spec.length > spec.values:
            limit = f"No list of different values is longer than {spec.values}."
        labels = [*map(str, range(spec.values)), "START", "MID"]
        return Samples(fit, fresh, longer, labels, every, sampler.is_held_out, limit)

    def longer(self, spec: SortingRunSpec, *, is_test: bool) -> SequenceExamples | None:
        sampler = replace(spec.sampler, is_split=False)
        longest = 2 * spec.length if spec.repeats else min(2 * spec.length, spec.values)
        rng = np.random.default_rng([spec.split_seed, is_test, _LONGER_SEED])
        counts = longer_lengths(spec.length, longest, sample_size(sampler, LONGER))
        lists = [sampler.draw(rng, "test", count, length, 0) for length, count in counts.items()]
        return _examples(lists, spec) if lists else None

    def describe(self, spec: SortingRunSpec) -> str:
        return str(spec.sampler)

    def warnings(self, data: DrawnBatches) -> list[str]:
        return [] if data.is_held_out else [TOO_FEW]

    def is_done(self, spec: SortingRunSpec, checkpoint: "Checkpoint") -> bool:
        from grokscope.tasks.sequences.sorting import stopping  # which loads PyTorch

        if spec.preset == "paper":
            return stopping.has_settled(checkpoint.history, perfectly=spec.layers != 0)
        if spec.model != "transformer":
            return super().is_done(spec, checkpoint)
        return spec.layers != 0 and stopping.has_mastered(checkpoint, spec)


def _lay_out(lists: Lists, spec: SortingRunSpec) -> Sequences:
    """START, the list, MID and the answer. The two special tokens follow the values."""
    start, answers = np.full((len(lists), 1), spec.values), np.sort(lists)
    return Sequences(np.hstack([start, lists, start + 1, answers[:, :-1]]), answers)


def _examples(by_length: list[Lists], spec: SortingRunSpec) -> SequenceExamples:
    """Join lists of several lengths, in an order in which any slice has some of each."""
    parts = [SequenceExamples.of_batch(_lay_out(one, spec), one.shape[1]) for one in by_length]
    return SequenceExamples.joined(parts).shuffled(0)
