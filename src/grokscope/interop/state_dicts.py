"""Finding the weights in whatever was saved."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from grokscope.errors import GrokscopeError

StateDict: TypeAlias = dict[str, Tensor]

_NESTS = ("model", "state_dict", "model_state_dict", "model_state", "weights", "params", "net")
_WRAPPERS = r"(?<![^.])(module|_orig_mod)\."  # DataParallel's and torch.compile's


def is_array(value: object) -> bool:
    return isinstance(value, Tensor) or (
        hasattr(value, "__array__") and np.asarray(value).dtype.kind in "biuf"
    )


def as_tensor(value: Any) -> Tensor:
    """Convert an array to a tensor on the CPU. Half precision becomes float32."""
    if not isinstance(value, Tensor):
        array = np.asarray(value)
        value = torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
    tensor: Tensor = value.detach().cpu()
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor


def find_state_dict(saved: Any) -> StateDict:
    """Return the weights by name, without the prefixes that wrappers add."""
    found = _dicts_of_weights(saved, ())
    usual = [path for path in found if path and path[-1] in _NESTS]
    if len(chosen := usual or list(found)) != 1:
        keys = [".".join(path) for path in chosen] or [*saved][:12] * isinstance(saved, Mapping)
        raise GrokscopeError(
            f"Found {'several sets of' if chosen else 'no'} weights in this {type(saved).__name__}"
            f"{f', under the keys {keys}' if keys else ''}. Pass one state dict: names and tensors."
        )
    raw = found[chosen[0]]
    weights = {re.sub(_WRAPPERS, "", str(k)): as_tensor(v) for k, v in raw.items() if is_array(v)}
    # Integers and single numbers are counters or settings, saved beside the weights.
    weights = {name: w for name, w in weights.items() if w.ndim > 1 or _is_bias(w)}
    while len(heads := {name.partition(".")[0] for name in weights}) == 1 and all(
        "." in name for name in weights
    ):
        weights = {name.removeprefix(f"{min(heads)}."): w for name, w in weights.items()}
    for name, tensor in weights.items():
        if not tensor.isfinite().all():
            raise GrokscopeError(
                f"The weights {name} hold NaN or infinity. Training probably diverged: use an "
                "earlier checkpoint."
            )
    return weights


def describe(weights: StateDict) -> str:
    shown = [f"{name} {tuple(w.shape)}" for name, w in weights.items()]
    return ", ".join(shown[:40]) + ", ..." * (len(shown) > 40)


def _is_bias(tensor: Tensor) -> bool:
    return tensor.ndim == 1 and tensor.is_floating_point()


def _dicts_of_weights(
    saved: Any, path: tuple[str, ...]
) -> dict[tuple[str, ...], Mapping[Any, Any]]:
    if not isinstance(saved, Mapping) or len(path) > 3 or "param_groups" in saved:  # an optimiser
        return {}
    nested = {
        place: one
        for key, value in saved.items()
        for place, one in _dicts_of_weights(value, (*path, str(key))).items()
    }
    has_matrix = any(is_array(value) and len(np.shape(value)) > 1 for value in saved.values())
    return ({path: saved} if has_matrix else {}) | nested
