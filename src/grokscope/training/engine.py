"""What the loop needs from an engine, and which engines there are."""

from collections.abc import Callable
from typing import Any, Protocol, cast

from grokscope.models.build import model_with
from grokscope.models.sorter import Sorter
from grokscope.models.transformer import Transformer
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import CompositionSpec, SortingSpec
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

    model, device = model_with(spec, start.weights).to(hardware.device), hardware.device
    objective = (
        FreshLists(Sorter.of_paper(cast(Transformer, model)), spec, task, device)
        if isinstance(spec, SortingSpec)
        else AllPairs(model, spec, task, device)
    )
    return TorchEngine(model, objective, spec, start, device)
