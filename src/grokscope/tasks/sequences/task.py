"""A task whose examples are sequences of tokens, drawn in batches."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.models.registry import architecture, model_name, model_names
from grokscope.spec import EngineName, Options, RunSpec, Schedule, Size
from grokscope.tasks.base import Setup, Task
from grokscope.tasks.sequences.examples import Samples, SequenceExamples
from grokscope.tasks.sequences.split import Split
from grokscope.training.data import DrawnBatches

if TYPE_CHECKING:
    from grokscope.runs import Checkpoint

_TRAINING = {"beta2": 0.999, "batch_size": 128, "steps": 10_000, "stops_early": True}
_CHECK_EVERY = 100  # steps
_MANY = 300  # validation examples


class SequenceSpec(RunSpec):
    length: Size
    batch_size: Size


class SequenceTask(Task):
    """A task on sequences. `spec` is always of its `spec_type`."""

    default_model = "transformer"
    presets: ClassVar[tuple[str, ...]] = ("quick",)
    enough: ClassVar[float] = 0.999
    """The test accuracy at which training stops."""

    @abstractmethod
    def examples(self, spec: Any) -> DrawnBatches: ...

    @abstractmethod
    def describe(self, spec: Any) -> str:
        """Return the words that follow "Training on"."""

    @abstractmethod
    def defaults(self, settings: Options, model: str) -> Options:
        """Return values for its own settings, and any that replace the architecture's defaults."""

    @abstractmethod
    def samples(self, spec: Any) -> Samples:
        """Return the examples with which a model of this run is analysed."""

    @property
    def rule(self) -> str:
        """What the model has to do, in a sentence. Empty if only the user knows."""
        return ""

    def longer(self, spec: Any, *, is_test: bool) -> SequenceExamples | None:
        """Return longer examples: those for the verdict, or others that decide when to stop."""
        return None

    def given_samples(self) -> Samples:
        """Return the examples for someone else's model, whose training data are not known."""
        return self.samples(self.usual_spec())._replace(is_unseen=False)

    def usual_spec(self) -> Any:
        """Return the settings that decide the examples. This loads no model, and so no PyTorch."""
        blank = {
            "model": "",
            "d_model": 1,
            "d_mlp": 0,
            "lr": 1,
            "weight_decay": 0,
            "engine": "torch",
        }
        return self.spec_type.from_preset({**_TRAINING, **blank, **self.defaults({}, "")}, {})

    def warnings(self, data: DrawnBatches) -> list[str]:
        return []

    def arrays(self) -> dict[str, np.ndarray]:
        """Return what `restore` needs besides the settings."""
        return {}

    def is_done(self, spec: Any, checkpoint: "Checkpoint") -> bool:
        """Stop after some checks in a row at which the test accuracy is `enough`."""
        checks = [row for row in checkpoint.history if row.step % _CHECK_EVERY == 0]
        is_good = all(row.test_accuracy >= self.enough for row in checks[-self.checks(spec) :])
        return is_good and checkpoint.step % _CHECK_EVERY == 0

    def checks(self, spec: Any) -> int:
        return 2

    def complete(self, settings: Options, engine: EngineName) -> RunSpec:
        kind = architecture(model := model_name(settings, self.default_model))
        if not kind.takes_sequences:
            others = [name for name in model_names() if architecture(name).takes_sequences]
            raise kind.refusal(
                f"takes only the inputs of a table, and {self.name} is a task on sequences. "
                f"Use model {' or '.join(others)}."
            )
        if (preset := settings.get("preset", "quick")) not in self.presets:
            raise GrokscopeError(
                f"There is no preset {preset!r} for {self.noun}. Use {' or '.join(self.presets)}."
            )
        kind.check(settings)
        values = {**_TRAINING, **kind.values(), **self.defaults(settings, model)}
        return self.spec_type.from_preset(values | {"model": model, "engine": engine}, settings)

    def ignored(self, settings: Options) -> set[str]:
        return architecture(model_name(settings, self.default_model)).lacks

    def setup(self, spec: SequenceSpec) -> Setup:
        from grokscope.tasks.sequences.setup import SequenceSetup  # which loads PyTorch

        return SequenceSetup(self, spec)


class SplitSpec(SequenceSpec):
    min_length: Size
    half_life: Size | None = None

    @property
    def schedule(self) -> Schedule:
        return Schedule(half_life=self.half_life)

    @property
    def lengths_in_words(self) -> str:
        is_fixed = self.min_length == self.length
        return (
            f"length {self.length}" if is_fixed else f"lengths {self.min_length} to {self.length}"
        )


class SplitTask(SequenceTask):
    """A task that keeps a fixed set of examples out of training."""

    @abstractmethod
    def split(self, spec: Any) -> Split: ...

    @abstractmethod
    def batch(self, spec: Any, step: int) -> SequenceExamples:
        """Return a step's training examples, as wide as those of the split."""

    @abstractmethod
    def labels(self, spec: Any) -> Sequence[str]: ...

    @abstractmethod
    def longer_limit(self, spec: Any) -> str | None:
        """As in `Samples`."""

    def examples(self, spec: SplitSpec) -> DrawnBatches:
        halves = (self.longer(spec, is_test=is_test) for is_test in (True, False))
        longest = max(one.width if one else 0 for one in halves)
        draw, classes = partial(self.batch, spec), len(self.labels(spec))
        return self.split(spec).batches(draw, spec.batch_size, classes, longest)

    def samples(self, spec: SplitSpec) -> Samples:
        samples, longer = (
            self.split(spec).samples(self.labels(spec)),
            self.longer(spec, is_test=True),
        )
        return samples._replace(longer=longer, longer_limit=self.longer_limit(spec))

    def checks(self, spec: SplitSpec) -> int:
        """A few validation examples are all right before the rarest cases have been learned."""
        return 2 if len(self.split(spec).validation) >= _MANY else 8

    def is_done(self, spec: SplitSpec, checkpoint: "Checkpoint") -> bool:
        """Without validation examples, the history shows the test ones, which must not decide."""
        split, is_fitted = self.split(spec), checkpoint.history[-1].train_accuracy >= self.enough
        can_tell = bool(split.validation) or not split.test
        return can_tell and is_fitted and super().is_done(spec, checkpoint)

    def warnings(self, data: DrawnBatches) -> list[str]:
        few = "There are too few different examples to keep any out of training."
        return [] if data.is_held_out else [few]
