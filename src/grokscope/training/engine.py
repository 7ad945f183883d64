"""What the loop needs from an engine, and which engines there are."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias, cast

from grokscope.models.build import model_with
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import RunSpec
from grokscope.training.autograd import Ensemble, Member
from grokscope.training.data import Data, DrawnBatches, FixedExamples
from grokscope.training.hardware import Hardware
from grokscope.training.objectives import BatchObjective, FixedObjective, Objective

Advance: TypeAlias = Callable[[Sequence[int], int], None]
"""Advances some engines of a list, given by their places in it, by a number of steps."""


class Engine(Protocol):
    """AdamW on one model. Its results must not depend on how steps are grouped."""

    def advance(self, steps: int) -> None:
        """Take this many steps."""

    def evaluate(self, *, test: bool) -> tuple[float, float]:
        """Loss and accuracy on the training or the test examples. NaNs if there are none."""

    def state(self) -> Weights:
        """A copy of the weights and moments, as in `Checkpoint`."""


def make_engine(
    spec: RunSpec,
    data: Data,
    start: Checkpoint,
    hardware: Hardware,
    say: Callable[[str], None] = lambda _: None,
) -> Engine:
    """Choose by the settings' engine, the kind of data and the model."""
    if spec.engine == "fused":
        from grokscope.training import fused  # only these engines need Numba

        if isinstance(data, DrawnBatches):
            return fused.SequenceEngine(spec, data, start, hardware.threads, say)
        kind = fused.MLPEngine if spec.model == "mlp" else fused.TransformerEngine
        return kind(spec, data, start, hardware.threads, say)

    return Member(_ensemble(spec, [data], [start], hardware.device), 0)


def make_engines(
    spec: RunSpec,
    datasets: Sequence[Data],
    starts: Sequence[Checkpoint],
    hardware: Hardware,
    say: Callable[[str], None],
) -> tuple[list[Engine], Advance]:
    """For runs that differ only in their seeds. Several need the torch engine."""
    if len(datasets) == 1:
        engine = make_engine(spec, datasets[0], starts[0], hardware, say)
        return [engine], lambda _, steps: engine.advance(steps)
    ensemble = _ensemble(spec, datasets, starts, hardware.device)
    return [Member(ensemble, i) for i in range(len(datasets))], ensemble.advance


def _ensemble(
    spec: RunSpec,
    datasets: Sequence[Data],
    starts: Sequence[Checkpoint],
    device: str,
) -> Ensemble:
    model = model_with(spec, starts[0].weights)
    objective: Objective
    if isinstance(datasets[0], DrawnBatches):
        objective = BatchObjective(model, cast(Sequence[DrawnBatches], datasets), device)
    else:
        objective = FixedObjective(model, spec, cast(Sequence[FixedExamples], datasets), device)
    return Ensemble(objective, spec, starts, device)
