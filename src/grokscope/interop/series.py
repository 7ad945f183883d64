"""A model's checkpoints across training."""

import copy
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from grokscope.errors import GrokscopeError
from grokscope.interop.files import read_file
from grokscope.interop.hugging_face import Pretrained
from grokscope.interop.saved import checkpoint_files
from grokscope.interop.state_dicts import all_tensors, as_tensor, find_state_dict, is_array
from grokscope.runs.files import as_path


def by_step(checkpoints: Any, saved: Any) -> dict[int, Any]:
    """Return the checkpoints by step, still unread. The default is those in the model's file."""
    if checkpoints is None:
        return _inside_file(saved)
    if isinstance(checkpoints, str | os.PathLike):
        checkpoints = [checkpoints]
    if isinstance(checkpoints, Iterable) and not isinstance(checkpoints, Mapping):
        sources = [one for source in checkpoints for one in _files_in(source)]
        checkpoints = dict(zip(_steps(sources), sources, strict=True))
    if not (isinstance(checkpoints, Mapping) and checkpoints and all(map(_is_step, checkpoints))):
        raise GrokscopeError(
            "checkpoints must be a dictionary by step, a list or a folder of files, and not empty."
        )
    return {int(step): checkpoints[step] for step in sorted(checkpoints)}


def opened(checkpoint: Any, like: Any) -> Any:
    """Read a file. If the final model is a module, put the weights in a copy of it."""
    if isinstance(checkpoint, str | os.PathLike):
        path = as_path(checkpoint)
        checkpoint = found.read() if (found := Pretrained.at(path)) else read_file(path)
    if not (isinstance(like, nn.Module) and isinstance(checkpoint, Mapping)):
        return checkpoint
    module = copy.deepcopy(like)
    own, weights = module.state_dict(), find_state_dict(checkpoint)
    # Prefixes that all the names share were dropped from `weights`.
    names = {name: full for name in weights for full in own if f".{full}".endswith(f".{name}")}
    names |= {name: name for name in weights if name in own}
    shapes = {names.get(name, name): w.shape for name, w in weights.items()}
    needed = {name for name, w in own.items() if w.ndim and w.is_floating_point()}
    if wrong := sorted(
        name
        for name in needed | {*shapes}
        if name not in own or own[name].shape != shapes.get(name)
    ):
        raise GrokscopeError(f"It does not match the module in {', '.join(wrong)}.")
    numbers = {name: w for name, w in all_tensors(checkpoint).items() if not w.ndim and name in own}
    module.load_state_dict(own | numbers | {names[name]: w for name, w in weights.items()})
    return module


def _inside_file(saved: Any) -> dict[int, Any]:
    """Return the checkpoints that Nanda et al. and Stander et al. keep in the model's file."""
    if not isinstance(saved, Mapping) or not isinstance(found := saved.get("checkpoints"), list):
        return {}
    steps = saved.get("checkpoint_epochs", range(len(found)))
    steps = as_tensor(steps).tolist() if is_array(steps) else steps
    if not isinstance(steps, list | range) or len(steps) != len(found):
        return {}
    return by_step(dict(zip(steps, found, strict=True)), None) if found else {}


def _is_step(key: object) -> bool:
    return isinstance(key, numbers.Integral) and int(key) >= 0


def _files_in(source: Any) -> list[Any]:
    if not isinstance(source, str | os.PathLike):
        return [source]
    path = as_path(source)
    folders = [one for one in sorted(path.glob("*")) if one.is_dir() and Pretrained.at(one)]
    if not folders and Pretrained.at(path):
        return [path]
    files = folders or checkpoint_files(path)
    # A final or best model beside the numbered ones has no step.
    return [one for one in files if re.search("[0-9]", one.stem)] or files or [path]


def _steps(sources: list[Any]) -> list[int]:
    """Take the steps from the last number that differs between the file names, or else count."""
    found = [re.findall("[0-9]+", one.stem) if isinstance(one, Path) else [] for one in sources]
    for place in zip(*map(reversed, found), strict=False):
        if len({*map(int, place)}) == len(sources):
            return [*map(int, place)]
    return [*range(len(sources))]
