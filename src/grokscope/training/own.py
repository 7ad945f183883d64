"""A user's own model, optimiser and loss: building them, and recognising them on resuming."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from typing import Any, get_args

import numpy as np
import torch
from torch import nn

from grokscope.errors import GrokscopeError
from grokscope.models.build import model_with
from grokscope.models.parts import to_numpy
from grokscope.models.recurrent import Recurrent
from grokscope.runs import Checkpoint, Weights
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
    if spec.own_model not in (None, found := describe_model(model)):
        raise GrokscopeError(
            f"That is another model than the run's: {difference(spec.own_model, found)}."
        )
    model.load_state_dict({name: torch.tensor(w, device="cpu") for name, w in weights.items()})
    return model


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


def difference(old: Any, new: Any) -> str:
    """Return "OLD, not NEW", with long texts cut to the words around their first difference."""
    if not (isinstance(old, str) and isinstance(new, str)) or max(len(old), len(new)) < 80:
        return f"{old}, not {new}"
    same = sum(1 for _ in takewhile(bool, map(str.__eq__, old, new)))
    start = max(same - 40, 0)
    return ", not ".join(f"'...{text[start : start + 80]}...'" for text in (old, new))


@torch.no_grad()
def probe(
    model: nn.Module, spec: RunSpec, parts: OwnParts, data: Data, device: str = "cpu"
) -> dict[str, np.ndarray]:
    """Record what the user's code computes on a few examples. A description cannot show that."""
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


def check_same_function(spec: RunSpec, parts: OwnParts, data: Data, saved: Checkpoint) -> None:
    """Refuse a module that has the run's layers, but computes something else with its weights."""
    if not (parts.model and _PROBE in saved.extra):
        return
    before = saved.extra[_PROBE]
    now = probe(load_model(spec, parts, saved.weights), spec, parts, data)[_PROBE]
    if (gap := float(np.abs(now - before).max())) > 1e-3 * float(np.abs(before).max()):
        raise GrokscopeError(
            f"That is another model than the run's: with the same weights, its logits differ by "
            f"{gap:.2g}. Restore its forward pass, or train in another folder."
        )


def _one_line(text: str) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(text.split()))
