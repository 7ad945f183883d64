"""PyTorch's optimisers: building them from the settings, and storing their state as arrays."""

import json
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from grokscope.errors import GrokscopeError
from grokscope.models.mlp import EMBEDDINGS
from grokscope.models.parts import to_numpy
from grokscope.spec import OwnParts, RunSpec
from grokscope.training.data import Data, FixedExamples
from grokscope.training.muon import Muon
from grokscope.training.own import seeded
from grokscope.training.roles import Roles, find_roles

_LAYOUT = "optimizer"
_EMBEDDINGS = {*EMBEDDINGS, "W_E", "embed.W_E", "pos_embed.W_pos"}


def make_optimizers(
    spec: RunSpec, model: nn.Module, parts: OwnParts, data: Data
) -> list[Optimizer]:
    """Return one optimiser, or two for Muon, which leaves all but the hidden matrices to AdamW."""
    if parts.optimizer:
        own = parts.optimizer(model.parameters())
        if not isinstance(own, Optimizer):
            raise GrokscopeError(
                f"The optimizer function returned a {type(own).__name__}. Write it as "
                "lambda params: torch.optim.SGD(params, lr=0.1)."
            )
        return [own]
    named = dict(model.named_parameters())

    def among(names: Container[str]) -> list[Tensor]:
        return [weights for name, weights in named.items() if name in names]

    rates = {"lr": spec.embed_lr, "weight_decay": spec.embed_weight_decay}
    own_rates = {name: value for name, value in rates.items() if value is not None}
    is_muon = spec.optimizer == "muon"
    roles = _traced_roles(spec, model, data) if is_muon or own_rates else _declared_roles(model)
    if own_rates and not roles.embeddings:
        raise GrokscopeError(
            "The model has no embedding: no matrix from which its input selects. Leave out "
            "embed_lr and embed_weight_decay."
        )
    hidden = roles.hidden if is_muon else set()
    groups: list[dict[str, Any]] = [
        {"params": among(named.keys() - roles.embeddings - hidden)},
        {"params": among(roles.embeddings), **own_rates},
    ]
    shared: dict[str, Any] = {"lr": spec.lr, "weight_decay": spec.weight_decay}
    fused = spec.engine == "fused" or None  # beside the kernel, the plain update is a large share
    if spec.optimizer == "sgd":
        return [torch.optim.SGD(groups, momentum=spec.beta1, fused=fused, **shared)]
    kind = torch.optim.Adam if spec.optimizer == "adam" else torch.optim.AdamW
    adam = kind(groups, betas=(spec.beta1, spec.beta2), eps=spec.eps, fused=fused, **shared)
    if not is_muon:
        return [adam]
    if not hidden:
        raise GrokscopeError(
            "Muon trains the matrices between the embeddings and the unembedding, and none was "
            "found in this model. Use another optimizer."
        )
    shared |= {"momentum": spec.beta1, "compiled": bool(fused)}
    return [Muon(among(hidden), among(roles.kernels), **shared), adam]


def _traced_roles(spec: RunSpec, model: nn.Module, data: Data) -> Roles:
    width = data.table.ndim if isinstance(data, FixedExamples) else data.width
    device = next(model.parameters()).device
    with seeded(spec.seed, device=str(device)):
        return find_roles(model, torch.zeros(2, width, dtype=torch.long, device=device))


def _declared_roles(model: nn.Module) -> Roles:
    """Where all weights are treated alike, this only fixes the order of a checkpoint's state."""
    tables = {id(one.weight) for one in model.modules() if isinstance(one, nn.Embedding)}
    named = model.named_parameters()
    return Roles(
        {name for name, w in named if name in _EMBEDDINGS or id(w) in tables}, set(), set()
    )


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
            if not _fits(optimizer, state):
                raise GrokscopeError(
                    "This run divided its weights among its optimizer's groups in another way, so "
                    "it cannot go on. Train it anew, in another folder, with --out."
                )
            optimizer.load_state_dict(state)


def _fits(optimizer: Optimizer, state: Mapping[str, Any]) -> bool:
    groups = [group["params"] for group in optimizer.param_groups]
    if [*map(len, groups)] != [len(group["params"]) for group in state["param_groups"]]:
        return False
    return not isinstance(optimizer, Muon) or all(
        one["momentum_buffer"].shape == groups[0][i].shape for i, one in state["state"].items()
    )
