"""What the loop needs from an engine, and which engines there are."""

from collections.abc import Callable
from typing import Protocol

from grokscope.models.build import model_with
from grokscope.models.sorter import Sorter
from grokscope.models.transformer import Transformer
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import CompositionSpec, SortingSpec, Spec
from grokscope.tasks.composition import Composition
from grokscope.tasks.sorting import Sorting
from grokscope.training.autograd import TorchEngine
from grokscope.training.hardware import Hardware
from grokscope.training.objectives import AllPairs, FreshLists


class Engine(Protocol):
    """AdamW on one model. Its results must not depend on how steps are grouped."""

    def advance(self, steps: int) -> None:
        """Take this many steps."""

    def evaluate(self, *, test: bool) -> tuple[float, float]:
        """Loss and accuracy on the training or the test examples. NaNs if there are none."""

    def state(self) -> Weights:
        """A copy of the weights and moments, as in `Checkpoint`."""


def make_engine(
    spec: Spec,
    task: Composition | Sorting,
    start: Checkpoint,
    hardware: Hardware,
    say: Callable[[str], None] = lambda _: None,
) -> Engine:
    device = hardware.device
    match spec, task, model_with(spec, start.weights).to(device):
        case CompositionSpec(engine="fused"), Composition() as pairs, _:
            from grokscope.training.fused import FusedEngine  # only this engine needs Numba

            return FusedEngine(spec, pairs, start, hardware.threads, say)
        case CompositionSpec() as settings, Composition() as pairs, model:
            return TorchEngine(model, AllPairs(model, settings, pairs, device), spec, start, device)
        case SortingSpec() as settings, Sorting() as lists, Transformer() as model:
            objective = FreshLists(Sorter.of_paper(model), settings, lists, device)
            return TorchEngine(model, objective, spec, start, device)
    raise TypeError(f"No engine trains a {spec.model} on {type(task).__name__}.")
