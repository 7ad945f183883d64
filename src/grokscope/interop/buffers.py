"""Detect constant buffers in a state dict, which a rebuilt model need not use."""

import re

import torch
from torch import Tensor

from grokscope.interop.state_dicts import StateDict, is_mask

_RECORDS = r"loss|acc|epoch|step|\blr\b|^(train|test|val)_|IGNORE"
_CHUGHTAIS_COPIES = ("x_embed", "y_embed")  # of W_E, left in the model by their analysis
_MOST_DOUBTFUL = 4


def usable_subsets(tensors: StateDict) -> list[StateDict]:
    """List the sets of tensors that the forward pass may use, the whole set first.

    A Fourier basis may be a fixed embedding or just a tool of the author's, so both are offered.
    """
    kept = {name: w for name, w in tensors.items() if not _is_unused(name, w, tensors)}
    doubtful = [name for name in kept if _looks_fixed(name, kept)]
    omissions = [(), tuple(doubtful), *((name,) for name in doubtful[:_MOST_DOUBTFUL])]
    return [{n: w for n, w in kept.items() if n not in left} for left in dict.fromkeys(omissions)]


def _is_unused(name: str, tensor: Tensor, tensors: StateDict) -> bool:
    if not tensor.is_floating_point() and not tensor.is_complex():
        return True
    if name in _CHUGHTAIS_COPIES and "embed.W_E" in tensors:
        return True
    is_record = bool(re.search(_RECORDS, name)) and not re.search(r"\.(weight|bias)$", name)
    if tensor.ndim == 0:  # a single number could be a learned temperature
        return is_record or bool(tensor == tensor.real.round())
    return is_record or is_mask(tensor) or name.endswith("mask")


def _looks_fixed(name: str, tensors: StateDict) -> bool:
    """Whether it is an orthogonal basis, a copy of an earlier matrix, or a norm never trained."""
    tensor = tensors[name]
    if tensor.ndim == 1:
        return bool(re.search("ln|norm", name)) and bool((tensor == tensor[:1]).all())
    if tensor.ndim != 2:
        return False
    earlier = list(tensors.values())[: list(tensors).index(name)]
    if any(w.shape == tensor.shape and torch.equal(w, tensor.to(w.dtype)) for w in earlier):
        return True
    rows = tensor if len(tensor) <= tensor.shape[1] else tensor.T
    products = (rows @ rows.mH).abs()
    return len(rows) > 2 and bool(products.triu(1).max() <= 1e-4 * products.max())
