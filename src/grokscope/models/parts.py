"""What the models have in common: activations, seeded weights and optional biases."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from grokscope.errors import GrokscopeError

Arrays: TypeAlias = Mapping[str, np.ndarray | Tensor]

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "square": torch.square,
    "gelu": functional.gelu,
    "gelu_new": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "tanh": torch.tanh,
}


class NeuronLayer(NamedTuple):
    """One layer's neurons, before and after the activation function."""

    pre: Tensor
    post: Tensor


def check_activation(name: str) -> str:
    if name not in ACTIVATIONS:
        raise GrokscopeError(f"There is no activation {name!r}. Use {', '.join(ACTIVATIONS)}.")
    return name


def noise(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.randn(*shape, generator=generator, dtype=torch.float32, device="cpu")


def zeros(*shape: int, wanted: bool) -> nn.Parameter | None:
    """Return a parameter of zeros to use as a bias, or None if it is not wanted."""
    return nn.Parameter(torch.zeros(shape, dtype=torch.float32, device="cpu")) if wanted else None


def plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias


def squared_norm(weights: Iterable[Tensor]) -> float:
    return sum(float(w.double().square().sum()) for w in weights if w.is_floating_point())


def load(model: nn.Module, weights: Arrays) -> None:
    """Copy in all of the weights. The model becomes float64 if they are."""
    tensors = {name: torch.as_tensor(value, device="cpu") for name, value in weights.items()}
    if any(tensor.dtype == torch.float64 for tensor in tensors.values()):
        model.double()
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        causes = " ".join(str(error).split("\n", 1)[-1].split())
        raise GrokscopeError(f"The weights do not make one model. {causes}") from None


def to_numpy(tensor: Tensor) -> np.ndarray:
    """Return a copy. NumPy has no bfloat16, so that becomes float32, which loses nothing."""
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy().copy()
