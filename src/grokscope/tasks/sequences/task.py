"""A task whose examples are sequences of tokens, drawn in batches."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.models.registry import architecture, model_name, model_names
from grokscope.spec import EngineName, Options, RunSpec, Size
from grokscope.tasks.base import Setup, Task
from grokscope.tasks.sequences.examples import Samples
from grokscope.training.data import DrawnBatches

if TYPE_CHECKING:
    from grokscope.runs import Checkpoint

_TRAINING = {"beta2": 0.999, "batch_size": 128, "steps": 10_000, "stops_early": True}
_CHECK_EVERY = 100  # steps


class SequenceSpec(RunSpec):
    length: Size
    batch_size: Size


class SequenceTask(Task):
    """A task on sequences. `spec` is always of its `spec_type`."""

    default_model: ClassVar[str] = "transformer"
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

    def warnings(self, data: DrawnBatches) -> list[str]:
        return []

    def arrays(self) -> dict[str, np.ndarray]:
        """Return what `restore` needs besides the settings."""
        return {}

    def is_done(self, spec: Any, checkpoint: "Checkpoint") -> bool:
        """Stop after two checks in a row at which the test accuracy is `enough`."""
        checks = [row for row in checkpoint.history if row.step % _CHECK_EVERY == 0][-2:]
        is_due = checkpoint.step % _CHECK_EVERY == 0
        return is_due and all(row.test_accuracy >= self.enough for row in checks)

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
