"""Finding the weights in whatever was saved."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.spec import Options

StateDict: TypeAlias = dict[str, Tensor]

_NESTS = ("model", "state_dict", "model_state_dict", "model_state", "weights", "params", "net")
_WRAPPERS = r"(?<![^.])(module|_orig_mod|_original_component)\."


class SeveralNetworksError(GrokscopeError):
    """A model holds several networks, and the user has not chosen one of them."""

    def __init__(self, message: str, last: int | None = None) -> None:
        super().__init__(message)
        self.last = last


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


def half_precision(model: Any) -> torch.dtype | None:
    """Return the dtype of a module or of saved weights, if it is smaller than float32."""
    if isinstance(model, nn.Module):
        model = dict(model.named_parameters())
    values = (w for found in _dicts_of_weights(model, ()).values() for w in found.values())
    matrices = (w for w in values if isinstance(w, Tensor) and w.is_floating_point() and w.ndim > 1)
    return next((w.dtype for w in matrices if w.element_size() < 4), None)


def find_state_dict(saved: Any) -> StateDict:
    """Return the matrices and vectors of `all_tensors`, without counters and single numbers."""
    tensors = all_tensors(saved).items()
    weights = {n: w for n, w in tensors if w.ndim > 1 or (w.ndim and w.is_floating_point())}
    return _without_shared_prefix(weights)


def all_tensors(saved: Any) -> StateDict:
    """Return the state dict's tensors, sorted by name, without the prefixes that wrappers add."""
    found = _dicts_of_weights(saved, ())
    usual = [path for path in found if path and path[-1] in _NESTS]
    if len(chosen := usual or list(found)) != 1:
        keys = sorted(".".join(path) for path in chosen)
        if not keys and isinstance(saved, Mapping):
            keys = [*saved][:12]
        raise GrokscopeError(
            f"Found {'several sets of' if chosen else 'no'} weights in this {type(saved).__name__}"
            f"{f', under the keys {keys}' if keys else ''}. Pass one state dict: names and tensors."
        )
    raw = found[chosen[0]]
    tensors = {re.sub(_WRAPPERS, "", str(k)): as_tensor(v) for k, v in raw.items() if is_array(v)}
    for name, tensor in tensors.items():
        if tensor.ndim and not tensor.isfinite().all() and not is_mask(tensor):
            raise GrokscopeError(
                f"The weights {name} hold NaN or infinity. Training probably diverged: use an "
                "earlier checkpoint."
            )
    ordered = {name: tensors[name] for name in sorted(tensors, key=natural_order)}
    return _without_shared_prefix(ordered)


def one_network(weights: StateDict, hints: Options) -> StateDict:
    """Pick one network out of several: along a first axis, or under numbered prefixes."""
    lengths = {w.shape[:1] for w in weights.values()}
    if len(lengths) == 1 and sum(w.ndim == 3 for w in weights.values()) > 1:
        ((count,),) = lengths
        index = chosen_instance(count, hints, " They lie along the first axis of every tensor.")
        return {name: w[index] for name, w in weights.items()}
    members: dict[str, StateDict] = {}
    for name, w in weights.items():
        head, _, rest = name.partition(".")
        members.setdefault(head, {})[rest] = w
    layouts = {tuple((name, w.shape) for name, w in one.items()) for one in members.values()}
    first, *others = members.values()
    if others and len(layouts) == 1 and sum(w.ndim > 1 for w in first.values()) > 1:
        why = f" Their names start with {', '.join(members)}."
        return [first, *others][chosen_instance(len(members), hints, why)]
    return weights


def chosen_instance(count: int, hints: Options, why: str) -> int:
    """Return the network that the user chose out of `count`, or ask which."""
    index: int | None = hints.get("instance", 0 if count == 1 else None)
    if index is None:
        raise SeveralNetworksError(
            f"This model seems to hold {count} networks. Say which to analyse, with instance=0 to "
            f"instance={count - 1}.{why}",
            count - 1,
        )
    if index >= count:
        raise SeveralNetworksError(f"instance cannot be {index}: the last is {count - 1}.")
    return index


def is_mask(tensor: Tensor) -> bool:
    """Whether this is a causal mask: one value up to the diagonal, and another above it."""
    square = tensor.squeeze()
    if square.ndim != 2 or square.shape[0] != square.shape[1]:
        return False
    is_above = torch.ones_like(square, dtype=torch.bool).triu(1)
    above, rest = torch.unique(square[is_above]), torch.unique(square[~is_above])
    return len(above) == len(rest) == 1 and bool(above != rest)


def natural_order(name: str) -> list[tuple[str, int]]:
    """Return a sort key under which `layer2` comes before `layer10`."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,18})", name)]


def describe(weights: StateDict) -> str:
    shown = [f"{name} {tuple(w.shape)}" for name, w in weights.items()]
    return ", ".join(shown if len(shown) <= 40 else [*shown[:40], "..."])


def _without_shared_prefix(weights: StateDict) -> StateDict:
    while len(heads := {name.partition(".")[0] for name in weights}) == 1 and all(
        "." in name for name in weights
    ):
        weights = {name.removeprefix(f"{min(heads)}."): w for name, w in weights.items()}
    return weights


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
