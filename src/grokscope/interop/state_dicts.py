"""Finding the weights in whatever was saved."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.interop.questions import Question
from grokscope.spec import Options

StateDict: TypeAlias = dict[str, Tensor]
_Path: TypeAlias = tuple[str | int, ...]

_NESTS = ("model", "state_dict", "model_state_dict", "model_state", "weights", "params", "net")
_WHOLE = ("params", "state_dict", "model_state_dict")  # never the name of one part of a model
_DEEPEST = 12
_WRAPPERS = r"(?<![^.])(module|_orig_mod|_original_component)\."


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
    values = (w for found in _sets_of_weights(model).values() for w in found.values())
    matrices = (w for w in values if isinstance(w, Tensor) and w.is_floating_point() and w.ndim > 1)
    return next((w.dtype for w in matrices if w.element_size() < 4), None)


def find_state_dict(saved: Any) -> StateDict:
    """Return the matrices and vectors of `all_tensors`, without counters and single numbers."""
    tensors = all_tensors(saved).items()
    weights = {n: w for n, w in tensors if w.ndim > 1 or (w.ndim and w.is_floating_point())}
    return _without_shared_prefix(weights)


def all_tensors(saved: Any) -> StateDict:
    """Return the state dict's tensors, sorted by name, without the prefixes that wrappers add."""
    if len(found := _sets_of_weights(saved)) != 1:
        keys = sorted(found) or ([*saved][:12] if isinstance(saved, Mapping) else [])
        raise GrokscopeError(
            f"Found {'several sets of' if found else 'no'} weights in this {type(saved).__name__}"
            f"{f', under the keys {keys}' if keys else ''}. Pass one state dict: names and tensors."
        )
    (raw,) = found.values()
    tensors = {re.sub(_WRAPPERS, "", name): as_tensor(w) for name, w in raw.items()}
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
        raise Question(
            f"This model seems to hold {count} networks. Say which to analyse, with instance=0 to "
            f"instance={count - 1}.{why}"
        )
    if index >= count:
        raise Question(f"instance cannot be {index}: the last is {count - 1}.")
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


def _sets_of_weights(saved: Any) -> dict[str, dict[str, Any]]:
    """Return the arrays of each model in a saved object, by the model's key.

    A tree of layers, as JAX's libraries save it, gets names such as `Dense_0.kernel`.
    """
    arrays = dict(_arrays(saved, ()))
    matrices = [path for path, array in arrays.items() if len(np.shape(array)) > 1]
    # Lists hold logs and earlier checkpoints, unless there is nothing else.
    matrices = [path for path in matrices if int not in map(type, path)] or matrices
    roots = [
        inner
        for outer in _outermost(matrices, (), _NESTS) or [()]
        for inner in _outermost(matrices, outer, _WHOLE) or [outer]
    ]
    return {_dotted(root): _under(root, arrays, matrices) for root in roots if matrices}


def _outermost(matrices: list[_Path], root: _Path, keys: Sequence[str]) -> list[_Path]:
    """Return the shortest paths below `root` that end in one of these keys and hold a matrix."""
    below = (path for path in matrices if path[: len(root)] == root)
    found = {p[: i + 1] for p in below for i in range(len(root), len(p) - 1) if p[i] in keys}
    return [path for path in found if len(path) == min(map(len, found))]


def _under(root: _Path, arrays: dict[_Path, Any], matrices: list[_Path]) -> dict[str, Any]:
    """Return the arrays that lie with the matrices below `root`, and not the logs around them."""
    own = [path[:-1] for path in matrices if path[: len(root)] == root]
    depth = sum(1 for _ in takewhile(lambda keys: len({*keys}) == 1, zip(*own, strict=False)))
    takes_lists = any(int in map(type, path) for path in own)
    return {
        _dotted(path[depth:]): array
        for path, array in arrays.items()
        if path[:depth] == own[0][:depth] and (takes_lists or int not in map(type, path))
    }


def _arrays(saved: Any, path: _Path) -> Iterator[tuple[_Path, Any]]:
    if isinstance(saved, Mapping) and "param_groups" in saved:  # an optimiser's state
        return
    if isinstance(saved, Mapping | list | tuple) and len(path) < _DEEPEST:
        is_named = isinstance(saved, Mapping)
        for key, value in saved.items() if isinstance(saved, Mapping) else enumerate(saved):
            if not isinstance(value, int | float):  # a log may hold very many
                yield from _arrays(value, (*path, str(key) if is_named else key))
    elif path and is_array(saved):
        yield path, saved


def _dotted(path: _Path) -> str:
    return ".".join(map(str, path))
