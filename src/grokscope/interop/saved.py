"""A checkpoint file or a training script's folder, with the settings beside the weights."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from grokscope.errors import GrokscopeError
from grokscope.interop import settings
from grokscope.interop.files import read_file, skipped_classes
from grokscope.interop.state_dicts import all_tensors, natural_order

_FINAL = ("model", "final", "model_final", "final_model", "weights", "full_run", "last")


class SavedModel(dict[Any, Any]):
    """The dictionary in a file."""

    def __init__(self, content: Mapping[Any, Any], path: Path) -> None:
        super().__init__(content)
        self.path = path
        self.settings: Mapping[str, Any] = {}
        """Those of a file beside it."""
        self.notes: list[str] = []
        if skipped := skipped_classes(content):
            self.notes.append(f"Objects in the file were not run or loaded: {', '.join(skipped)}.")
        with suppress(GrokscopeError):  # whoever needs its weights will say what is wrong
            if found := settings.beside(path, all_tensors(content)):
                self.settings = found[1]
                self.notes.append(f"Its settings are read from {found[0].name}.")


def read_model(path: Path) -> Any:
    """Read a checkpoint, or the final checkpoint of a folder."""
    file = final_checkpoint(path) if path.is_dir() else path
    content = read_file(file)
    if not isinstance(content, Mapping):
        return content
    saved = SavedModel(content, file)
    if file != path:
        saved.notes.insert(0, f"The model is {file.name}.")
    return saved


def checkpoint_files(folder: Path) -> list[Path]:
    files = (one for one in folder.glob("*") if one.suffix in settings.CHECKPOINT_SUFFIXES)
    return sorted(files, key=lambda one: natural_order(one.name))


def final_checkpoint(folder: Path) -> Path:
    """Return the only file of weights, or the one named as final, or the last of a series."""
    files = checkpoint_files(folder)
    named = [one for one in files if one.stem.lower() in _FINAL]
    patterns = {re.sub("[0-9]+$", "", one.stem) for one in files}
    is_series = len(patterns) == 1 and bool(re.search("step|epoch|iter|c(hec)?kp", min(patterns)))
    if len(chosen := named or (files[-1:] if is_series else files)) != 1:
        listed = ", ".join(one.name for one in chosen[:8]) or "none"
        raise GrokscopeError(f"Name one checkpoint file in {folder}. It holds: {listed}.")
    return chosen[0]
