"""PyTorch's optimisers: building them from the settings, and storing their state as arrays."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from grokscope.errors import GrokscopeError
from grokscope.models.mlp import EMBEDDINGS
from grokscope.models.parts import to_numpy
from grokscope.spec import OwnParts, RunSpec

_LAYOUT = "optimizer"
_EMBEDDINGS = {*EMBEDDINGS, "W_E", "embed.W_E", "pos_embed.W_pos"}


def make_optimizers(spec: RunSpec, model: nn.Module, parts: OwnParts) -> list[Optimizer]:
    """Return one optimiser, or two for Muon, which leaves all but the hidden matrices to AdamW."""
    if parts.optimizer:
        own = parts.optimizer(model.parameters())
        if not isinstance(own, Optimizer):
            raise GrokscopeError(
                f"The optimizer function returned a {type(own).__name__}. Write it as "
                "lambda params: torch.optim.SGD(params, lr=0.1)."
            )
        return [own]
    embeddings, others = _split_embeddings(model)
    rates = {"lr": spec.embed_lr, "weight_decay": spec.embed_weight_decay}
    own_rates = {name: value for name, value in rates.items() if value is not None}
    if own_rates and not embeddings:
        raise GrokscopeError("embed_lr and embed_weight_decay need an nn.Embedding in the model.")
    hidden = [w for w in others if w.ndim == 2][:-1] if spec.optimizer == "muon" else []
    others = [w for w in others if not any(w is one for one in hidden)]
    groups: list[dict[str, Any]] = [{"params": others}, {"params": embeddings, **own_rates}]
    shared: dict[str, Any] = {"lr": spec.lr, "weight_decay": spec.weight_decay}
    if spec.optimizer == "sgd":
        return [torch.optim.SGD(groups, momentum=spec.beta1, **shared)]
    kind = torch.optim.Adam if spec.optimizer == "adam" else torch.optim.AdamW
    adam = kind(groups, betas=(spec.beta1, spec.beta2), eps=spec.eps, **shared)
    if spec.optimizer != "muon":
        return [adam]
    if not (hidden and hasattr(torch.optim, "Muon")):
        raise GrokscopeError("Muon needs PyTorch 2.9, and a model with a hidden weight matrix.")
    muon = torch.optim.Muon(hidden, momentum=spec.beta1, adjust_lr_fn="match_rms_adamw", **shared)
    return [muon, adam]


def _split_embeddings(model: nn.Module) -> tuple[list[Tensor], list[Tensor]]:
    """Return the embeddings' parameters, and all the others."""
    tables = {id(one.weight) for one in model.modules() if isinstance(one, nn.Embedding)}
    embeddings, others = list[Tensor](), list[Tensor]()
    for name, weights in model.named_parameters():
        (embeddings if name in _EMBEDDINGS or id(weights) in tables else others).append(weights)
    return embeddings, others


def to_arrays(optimizers: Sequence[Optimizer]) -> dict[str, np.ndarray]:
    """Flatten the optimisers' state into arrays, one of which holds the rest as JSON."""
    arrays: dict[str, np.ndarray] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, Tensor):
            arrays[name := f"{_LAYOUT}.{len(arrays)}"] = to_numpy(value)
            return {"tensor": [name, str(value.dtype).removeprefix("torch.")]}
        if isinstance(value, Mapping):
            return {"dict": [[key, encode(one)] for key, one in value.items()]}
        if isinstance(value, list | tuple):
            return {"list" if isinstance(value, list) else "tuple": [*map(encode, value)]}
        if value is None or isinstance(value, str | int | float):
            return {"plain": value}
        raise GrokscopeError(
            f"The optimizer's state holds a {type(value).__name__}, which a run cannot store. Keep "
            "only tensors, numbers, text, lists and dictionaries in its state and param_groups."
        )

    layout = json.dumps(encode([one.state_dict() for one in optimizers]))
    return arrays | {_LAYOUT: np.frombuffer(layout.encode(), np.uint8)}


def load_arrays(optimizers: Sequence[Optimizer], arrays: Mapping[str, np.ndarray]) -> None:
    """Restore the state that `to_arrays` gave, if there is any."""

    def decode(node: dict[str, Any]) -> Any:
        ((kind, content),) = node.items()
        if kind == "tensor":
            return torch.tensor(arrays[content[0]], device="cpu").to(getattr(torch, content[1]))
        if kind == "dict":
            return {key: decode(one) for key, one in content}
        if kind == "plain":
            return content
        return (list if kind == "list" else tuple)(map(decode, content))

    if _LAYOUT in arrays:
        states = decode(json.loads(arrays[_LAYOUT].tobytes()))
        for optimizer, state in zip(optimizers, states, strict=True):
            optimizer.load_state_dict(state)
