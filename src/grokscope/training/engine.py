"""What the loop needs from an engine, and the choice among them."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, cast

import numpy as np

from grokscope.models.registry import architecture
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import CUSTOM, OwnParts, RunSpec
from grokscope.training.autograd import Ensemble, EnsembleMember
from grokscope.training.building import load_model
from grokscope.training.data import Data, DrawnBatches
from grokscope.training.hardware import Hardware
from grokscope.training.losses import choose_loss
from grokscope.training.module_engine import Gradients, ModuleEngine
from grokscope.training.objectives import make_objective

Advance: TypeAlias = Callable[[Sequence[int], int], None]
"""Advances some engines of a list, given by their places in it, by a number of steps."""


class Engine(Protocol):
    """One model and its optimiser. The results must not depend on how steps are grouped."""

    def advance(self, steps: int) -> None:
        """Take this many steps."""

    def evaluate(self, part: str) -> tuple[float, float]:
        """Return loss and accuracy on `train`, `test` or a subset. NaNs if it has no examples."""

    def state(self) -> Weights:
        """Return a copy of the weights and moments, for `Checkpoint.state`."""

    def extra(self) -> dict[str, np.ndarray]:
        """Return a copy of whatever else resuming needs, for `Checkpoint.extra`."""


def fused_obstacle(spec: RunSpec) -> str | None:
    """Name the first setting that the fused engines do not support, if there is one."""
    kind, is_mlp = architecture(spec.model), spec.model == "mlp"
    is_sequences = hasattr(spec, "length")
    unsupported = {
        kind.noun: not kind.has_fast_form,
        "your own loss": spec.loss == CUSTOM,
        "an MLP on sequences": is_mlp and is_sequences,
        "an MLP with several layers": is_mlp and (spec.layers or 1) > 1,
        "an MLP with a shared embedding": is_mlp and spec.shared_embedding,
        "rotary positions on a table": spec.positions == "rotary" and not is_sequences,
        "attention_rate": spec.attention_rate not in (None, 1),
    }
    return next((name for name, is_used in unsupported.items() if is_used), None)


def is_plain_adamw(spec: RunSpec) -> bool:
    """Whether our own AdamW can train the run. If not, it takes an optimiser of PyTorch's."""
    has_groups = spec.embed_lr is not None or spec.embed_weight_decay is not None
    is_other = not architecture(spec.model).has_fast_form or spec.loss == CUSTOM
    edits_gradients = spec.grokfast or spec.orthogonal_gradient
    return spec.optimizer == "adamw" and not (is_other or has_groups or edits_gradients)


def make_engine(
    spec: RunSpec,
    data: Data,
    start: Checkpoint,
    hardware: Hardware,
    say: Callable[[str], None] = lambda _: None,
    parts: OwnParts = OwnParts(),  # noqa: B008 (it is immutable)
) -> Engine:
    gradients: Gradients | None = None
    if spec.engine == "fused":
        from grokscope.training import fused  # only these engines need Numba

        kind: Any = fused.SequenceEngine if isinstance(data, DrawnBatches) else fused.TableEngine
        gradients = kind(spec, data, start, hardware.threads, say)
    if not is_plain_adamw(spec):
        return ModuleEngine(spec, data, start, hardware.device, parts, gradients)
    if gradients:
        return cast(Engine, gradients)
    return EnsembleMember(_ensemble(spec, [data], [start], hardware.device), 0)


def make_engines(
    spec: RunSpec,
    datasets: Sequence[Data],
    starts: Sequence[Checkpoint],
    hardware: Hardware,
) -> tuple[list[Engine], Advance]:
    """Train runs that differ only in their seeds as one batched model, with our own AdamW."""
    ensemble = _ensemble(spec, datasets, starts, hardware.device)
    return [EnsembleMember(ensemble, i) for i in range(len(datasets))], ensemble.advance


def _ensemble(
    spec: RunSpec, datasets: Sequence[Data], starts: Sequence[Checkpoint], device: str
) -> Ensemble:
    model = load_model(spec, OwnParts(), datasets[0], starts[0].weights)
    loss = choose_loss(spec, OwnParts())
    return Ensemble(make_objective(model, loss, spec, datasets, device), spec, starts, device)
