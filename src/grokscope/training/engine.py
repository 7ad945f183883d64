"""What the loop needs from an engine, and which engines there are."""

from collections.abc import Callable
from typing import Protocol

from grokscope.runs import Checkpoint, Weights
from grokscope.spec import Spec
from grokscope.tasks.composition import Composition
from grokscope.training.hardware import Hardware


class Engine(Protocol):
    """Full-batch AdamW on one model. Its results must not depend on how steps are grouped."""

    def advance(self, steps: int) -> None:
        """Take this many steps."""

    def evaluate(self, *, test: bool) -> tuple[float, float]:
        """Loss and accuracy on the training or the test pairs. NaNs if there are none."""

    def state(self) -> Weights:
        """A copy of the weights and moments, as in `Checkpoint`."""


def make_engine(
    spec: Spec,
    task: Composition,
    start: Checkpoint,
    hardware: Hardware,
    say: Callable[[str], None] = lambda _: None,
) -> Engine:
    if spec.engine == "fused":
        from grokscope.training.fused import FusedEngine  # only this engine needs Numba

        return FusedEngine(spec, task, start, hardware.threads, say)
    from grokscope.training.autograd import TorchEngine

    return TorchEngine(spec, task, start, hardware.device)
