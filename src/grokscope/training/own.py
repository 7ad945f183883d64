"""A user's own model, optimiser and loss: building them, and labelling them for readers."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.models.parts import to_numpy
from grokscope.spec import CUSTOM, OwnParts, RunSpec
from grokscope.training.data import Data, FixedExamples

_PROBE, _PROBED = "probe", 16  # examples
_ROUNDING = 1e-4  # relative to the largest logit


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


def build_own_model(parts: OwnParts) -> nn.Module:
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
    model = parts.model()
    if not isinstance(model, nn.Module) or not [*model.parameters()]:
        raise GrokscopeError("The model function must return an nn.Module that has parameters.")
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


@torch.no_grad()
def probe(
    model: nn.Module, spec: RunSpec, parts: OwnParts, data: Data, device: str = "cpu"
) -> dict[str, np.ndarray]:
    """Check the user's model on a few examples, and return its logits for the checkpoint."""
    if spec.model != CUSTOM:
        return {}

    def run(rows: np.ndarray, expected: list[int], takes: str) -> Tensor:
        try:
            with seeded(spec.seed, device=device):
                logits: Tensor = model.eval()(torch.tensor(rows, dtype=torch.long, device=device))
        except Exception as error:  # whatever the user's code raises
            raise GrokscopeError(
                f"The model raised {error!r} on indices of shape {list(rows.shape)}. It must take "
                f"{takes}."
            ) from error
        if (shape := list(getattr(logits, "shape", ()))) != expected:
            raise GrokscopeError(
                f"For {len(rows)} examples the model returned {shape or type(logits)}, and this "
                f"task needs logits of shape {expected}."
            )
        return logits

    if isinstance(data, FixedExamples):
        inputs = np.stack([x[:_PROBED] for x in data.train.inputs], 1)
        takes = f"[batch, inputs], where the inputs have {list(data.table.shape)} values"
        return {_PROBE: to_numpy(run(inputs, [len(inputs), data.classes], takes))}
    tokens = np.resize(data.draw(0).tokens, (_PROBED, data.width))
    tokens[0, 0] = data.classes - 1  # so that too small an embedding shows at once
    expected = [*tokens.shape, data.classes]
    takes = f"[batch, pos], with up to {data.width} positions and {data.classes} different tokens"
    logits = to_numpy(run(tokens, expected, takes))
    if data.shows_answers:
        tokens[:, -1] = (tokens[:, -1] + 1) % data.classes
        _check_causal(logits[:, :-1], to_numpy(run(tokens, expected, takes))[:, :-1])
    return {_PROBE: logits[:, -1]}


def _check_causal(before: np.ndarray, after: np.ndarray) -> None:
    """Compare logits from before and after a change to a later token."""
    size = np.abs(before[np.isfinite(before)]).max(initial=0)
    if not np.allclose(before, after, 0, _ROUNDING * size, equal_nan=True):
        raise GrokscopeError(
            "The model's logits at one position depend on later tokens, which in this task hold "
            "the answer. Make it causal, as with an attention mask."
        )


def _one_line(text: str) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(text.split()))
