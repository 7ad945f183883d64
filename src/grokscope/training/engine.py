"""What the loop needs from an engine, and which engines there are."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, cast

from grokscope.models.build import model_with
from grokscope.models.transformer import Transformer
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import CompositionSpec, SortingSpec
from grokscope.training.autograd import Ensemble, Member
from grokscope.training.hardware import Hardware
from grokscope.training.objectives import AllPairs, FreshLists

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
    spec: CompositionSpec | SortingSpec,
    task: Any,
    start: Checkpoint,
    hardware: Hardware,
    say: Callable[[str], None] = lambda _: None,
) -> Engine:
    """`task` is the `Composition` or the `Sorting` that the settings describe."""
    if spec.engine == "fused":
        from grokscope.training import fused  # only these engines need Numba

        if isinstance(spec, SortingSpec):
            return fused.SorterEngine(spec, task, start, hardware.threads, say)
        kind = fused.MLPEngine if spec.model == "mlp" else fused.TransformerEngine
        return kind(spec, task, start, hardware.threads, say)

    return Member(_ensemble(spec, [task], [start], hardware.device), 0)


def make_engines(
    spec: CompositionSpec | SortingSpec,
    tasks: Sequence[Any],
    starts: Sequence[Checkpoint],
    hardware: Hardware,
    say: Callable[[str], None],
) -> tuple[list[Engine], Advance]:
    """For runs that differ only in their seeds. Several need the torch engine."""
    if len(tasks) == 1:
        engine = make_engine(spec, tasks[0], starts[0], hardware, say)
        return [engine], lambda _, steps: engine.advance(steps)
    ensemble = _ensemble(spec, tasks, starts, hardware.device)
    return [Member(ensemble, i) for i in range(len(tasks))], ensemble.advance


def _ensemble(
    spec: CompositionSpec | SortingSpec,
    tasks: Sequence[Any],
    starts: Sequence[Checkpoint],
    device: str,
) -> Ensemble:
    model = model_with(spec, starts[0].weights)
    objective = (
        FreshLists(cast(Transformer, model), spec, tasks, device)
        if isinstance(spec, SortingSpec)
        else AllPairs(model, spec, tasks, device)
    )
    return Ensemble(objective, spec, starts, device)
