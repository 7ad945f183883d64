"""A user's own model, optimiser and loss: building them, and labelling them for readers."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, get_args

import numpy as np
import torch
from torch import nn

from grokscope.errors import GrokscopeError
from grokscope.models.build import model_with
from grokscope.models.parts import to_numpy
from grokscope.models.recurrent import Recurrent
from grokscope.runs import Weights
from grokscope.spec import CUSTOM, OwnParts, Recurrence, RunSpec
from grokscope.training.data import Data, FixedExamples

_PROBE, _PROBED = "probe", 16  # examples


@contextmanager
def seeded(*seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed PyTorch's global generators inside the block, and restore them afterwards."""
    mixed = seed[0] if len(seed) == 1 else int(np.random.SeedSequence(seed).generate_state(1)[0])
    place = torch.device(device)
    with (
        torch.random.fork_rng(devices=[place] if place.type == "cuda" else []),
        ExitStack() as undo,
    ):
        torch.default_generator.manual_seed(mixed)
        if place.type == "cuda":
            with torch.cuda.device(place):
                torch.cuda.manual_seed(mixed)
        elif place.type == "mps":
            undo.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
            torch.mps.manual_seed(mixed)
        yield


def build_own_model(spec: RunSpec, parts: OwnParts) -> nn.Module:
    """Call the user's function under the run's seed."""
    if parts.model is None:
        raise GrokscopeError(
            "This run's model is your own, and a run folder stores no code. Pass the function that "
            "builds it: gs.load(path, model=MyNet)."
        )
    if isinstance(parts.model, nn.Module):
        raise GrokscopeError(
            "model takes a function that builds a new module, such as MyNet or lambda: MyNet(97), "
            "so that each seed gets its own weights. To explain a trained module, use gs.analyze."
        )
    with seeded(spec.seed):
        model = parts.model()
    if not isinstance(model, nn.Module) or not [*model.parameters()]:
        raise GrokscopeError("The model function must return an nn.Module that has parameters.")
    return model


def load_model(spec: RunSpec, parts: OwnParts, weights: Weights) -> nn.Module:
    """Return the run's model with these weights, whether it is ours or the user's."""
    if spec.model in get_args(Recurrence):
        return Recurrent.from_weights(weights)
    if spec.model != CUSTOM:
        return model_with(spec, weights)
    model = build_own_model(spec, parts)
    model.load_state_dict({name: torch.tensor(w, device="cpu") for name, w in weights.items()})
    return model


def other_weights(spec: RunSpec, parts: OwnParts, weights: Weights) -> str | None:
    """Name the first of the stored weights that the user's model cannot take, if there is one."""
    old, new = (
        {name: f"of shape {list(w.shape)}" for name, w in one.items()}
        for one in (weights, build_own_model(spec, parts).state_dict())
    )
    name = next((name for name in old | new if old.get(name) != new.get(name)), None)
    return name and f"{name} is {old.get(name, 'absent')}, not {new.get(name, 'absent')}"


def describe_model(model: nn.Module) -> str:
    """Return its layers and the shapes of its weights, on one line."""
    shapes = ", ".join(f"{name} {list(w.shape)}" for name, w in model.state_dict().items())
    return _one_line(f"{model!r} with {shapes}")


def describe_optimizer(optimizer: torch.optim.Optimizer) -> str:
    groups = ({k: v for k, v in one.items() if k != "params"} for one in optimizer.param_groups)
    # Flags that are off differ between versions of PyTorch, and change nothing.
    words = (", ".join(f"{k}={v}" for k, v in sorted(group.items()) if v) for group in groups)
    return _one_line(f"{type(optimizer).__name__}({'; '.join(words)})")


def describe_function(function: Any) -> str:
    return _one_line(getattr(function, "__name__", None) or repr(function))


@torch.no_grad()
def probe(
    model: nn.Module, spec: RunSpec, parts: OwnParts, data: Data, device: str = "cpu"
) -> dict[str, np.ndarray]:
    """Check the user's model on a few examples, and return its logits for the checkpoint."""
    if spec.model != CUSTOM or not isinstance(data, FixedExamples):
        return {}
    inputs = torch.tensor(np.stack([x[:_PROBED] for x in data.train.inputs], 1), device=device)
    try:
        with seeded(spec.seed, device=device):
            logits = model.eval()(inputs)
    except Exception as error:  # whatever the user's code raises
        raise GrokscopeError(
            f"The model raised {error!r} on indices of shape {list(inputs.shape)}. It must take "
            f"[batch, inputs], where the inputs have {list(data.table.shape)} values."
        ) from error
    if (shape := getattr(logits, "shape", None)) != (len(inputs), data.classes):
        raise GrokscopeError(
            f"For {len(inputs)} examples the model returned {list(shape or ()) or type(logits)}, "
            f"and this task needs logits of shape [{len(inputs)}, {data.classes}]."
        )
    return {_PROBE: to_numpy(logits)}


def _one_line(text: str) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(text.split()))
