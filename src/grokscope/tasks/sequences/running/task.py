"""Given a sequence of group elements, predict the product so far at every position."""

import math
import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.spec import Options, Size
from grokscope.tables import group_specs
from grokscope.tasks.base import Setup
from grokscope.tasks.sequences.examples import Samples, SequenceExamples
from grokscope.tasks.sequences.running.products import draw_elements, draw_sequences
from grokscope.tasks.sequences.split import FIT, longer_lengths
from grokscope.tasks.sequences.task import SequenceSpec, SequenceTask
from grokscope.tasks.stored_group import group_from_arrays, group_to_arrays, table_digest
from grokscope.training.data import DrawnBatches

MAX_ORDER = 720

_LONGER = 4  # times the training length
_FEWEST = 16  # unseen sequences, for a verdict on them
_AT_ONCE = 500  # steps


class RunningSettings(TypedDict, total=False):
    length: Size
    """Running products: the elements in a sequence, up to 1,024. Default: 16."""


class RunningSpec(SequenceSpec):
    task: Literal["running"] = "running"
    group: str
    length: Annotated[Size, Field(le=1024)]

    @property
    def task_name(self) -> str:
        return f"running {self.group}"


class RunningTask(SequenceTask):
    noun, default_model = "running products", "gru"
    spec_type, settings_type = RunningSpec, RunningSettings

    def __init__(self, group: Group) -> None:
        if not 2 <= group.order <= MAX_ORDER:
            raise GrokscopeError(
                f"Running products take a group of 2 to {MAX_ORDER} elements, and {group.name} has "
                f"{group.order:,}."
            )
        self.group, self.name = group, f"running {group.name}"

    @classmethod
    def parse(cls, given: Any) -> Self | None:
        found = re.fullmatch(r"(?is)\s*running\b(.*)", given) if isinstance(given, str) else None
        if found and not found[1].strip():
            raise GrokscopeError('Name a group to multiply in, as in "running S4".')
        return cls(group_specs.group(found[1])) if found else None

    @cached_property
    def digest(self) -> str:
        return table_digest(self.group)

    @property
    def rule(self) -> str:
        return f"At each position, give the product so far in {self.group.name}."

    def defaults(self, settings: Options, model: str) -> Options:
        return {"length": 16, "group": self.group.name}

    def examples(self, spec: RunningSpec) -> DrawnBatches:
        draw, size = partial(draw_sequences, self.group, spec.length), spec.batch_size
        return DrawnBatches(
            draw=lambda step: draw(size, (spec.split_seed, 0, step)),
            sample=lambda test: [draw(1024 if test else size, (spec.split_seed, 1, test))],
            batch_size=size,
            classes=self.group.order,
            width=spec.length,
            first_label=0,
            scores_whole=False,
            spare_positions=(_LONGER - 1) * spec.length * (spec.positions == "shifted"),
        )

    def samples(self, spec: RunningSpec) -> Samples:
        count = _count(spec)
        first = map(self.examples(spec).draw, range(math.ceil(count / spec.batch_size)))
        fit, every = SequenceExamples.of_batches([*first]), self._draw(spec, spec.length, count, 3)
        unseen = self._unseen(spec, every.distinct().without(fit))
        if not (is_unseen := len(unseen) >= _FEWEST):
            fresh = every.distinct()[::2]
            fit = fit.without(fresh) or fit
        longer, labels = self.longer(spec, is_test=True), self.group.labels
        return Samples(fit, unseen if is_unseen else fresh, longer, labels, every, is_unseen)

    def longer(self, spec: RunningSpec, *, is_test: bool) -> SequenceExamples:
        counts = longer_lengths(spec.length, _LONGER * spec.length, _count(spec) // 4)
        return SequenceExamples.joined(
            [self._draw(spec, *one, 4 + is_test) for one in counts.items()]
        )

    def _draw(self, spec: RunningSpec, length: int, count: int, part: int) -> SequenceExamples:
        seed = spec.split_seed, part, length
        return SequenceExamples.of_batch(draw_sequences(self.group, length, count, seed))

    def _unseen(self, spec: RunningSpec, examples: SequenceExamples) -> SequenceExamples:
        """Drop those that training draws, unless it draws under one sequence in a million."""
        if self.group.order**spec.length >= 10**6 * spec.steps * spec.batch_size:
            return examples
        for start in range(0, spec.steps, _AT_ONCE):
            seeds = ((spec.split_seed, 0, step) for step in range(spec.steps)[start:][:_AT_ONCE])
            drawn = [draw_elements(self.group, spec.length, spec.batch_size, one) for one in seeds]
            if not (examples := examples.without(SequenceExamples(seen := np.vstack(drawn), seen))):
                break
        return examples

    def describe(self, spec: RunningSpec) -> str:
        return f"running products of {spec.length} elements of {self.group.name}"

    def arrays(self) -> dict[str, np.ndarray]:
        return group_to_arrays(self.group)

    @classmethod
    def restore(cls, spec: RunningSpec, read_arrays: Callable[[], dict[str, np.ndarray]]) -> Setup:
        return cls(group_from_arrays(spec.group, read_arrays())).setup(spec)


def _count(spec: RunningSpec) -> int:
    """Return how many sequences to analyse: fewer when they are long."""
    return max(200, min(FIT, 2**15 // spec.length))
