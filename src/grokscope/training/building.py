"""Building a run's model for its data, whether it is registered or the user's own."""

import torch
from torch import nn

from grokscope.errors import GrokscopeError
from grokscope.models.registry import architecture
from grokscope.runs import Weights
from grokscope.spec import CUSTOM, OwnParts, RunSpec
from grokscope.training.data import Data, FixedExamples
from grokscope.training.own import build_own_model, seeded


def build_model(spec: RunSpec, parts: OwnParts, data: Data) -> nn.Module:
    """Return an untrained model, whose weights depend only on the run's seed."""
    with seeded(spec.seed):
        if spec.model == CUSTOM:
            return build_own_model(parts)
        kind = architecture(spec.model)
        if isinstance(data, FixedExamples):
            return kind.for_table(spec, data.table.shape, data.classes)
        return kind.for_sequences(spec, data.classes, data.width + data.spare_positions)


def load_model(spec: RunSpec, parts: OwnParts, data: Data, weights: Weights) -> nn.Module:
    """Return the run's model with a copy of these weights."""
    model = build_model(spec, parts, data)
    if difference := other_weights(model, weights):
        raise GrokscopeError(
            f"The stored weights do not fit the model: {difference}. Use the model as it was then."
        )
    model.load_state_dict({name: torch.tensor(w, device="cpu") for name, w in weights.items()})
    return model


def other_weights(model: nn.Module, weights: Weights) -> str | None:
    """Name the first of the stored weights that the model cannot take, if there is one."""
    old, new = (
        {name: f"of shape {list(w.shape)}" for name, w in one.items()}
        for one in (weights, model.state_dict())
    )
    name = next((name for name in old | new if old.get(name) != new.get(name)), None)
    return name and f"{name} is {old.get(name, 'absent')}, not {new.get(name, 'absent')}"
