"""The run folders of Chughtai, Chan and Nanda: `cfg.json` beside `model.pt`."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from grokscope import groups
from grokscope.errors import GrokscopeError
from grokscope.tasks.composition import Composition

_LETTERS = {
    "CyclicGroup": "C",
    "DihedralGroup": "D",
    "SymmetricGroup": "S",
    "AlternatingGroup": "A",
}


class AuthorsRun(NamedTuple):
    task: Composition
    checkpoint: Path
    settings: dict[str, Any]


def is_authors_folder(path: Path) -> bool:
    return (path / "cfg.json").exists() and not (path / "run.json").exists()


def read_authors_folder(folder: Path) -> AuthorsRun:
    """Our groups have their element order, and our splits are theirs."""
    path = folder / "cfg.json"
    try:
        settings = json.loads(path.read_bytes())
        name = f"{_LETTERS[settings['group']]}{int(settings['group_parameter'])}"
        fraction, seed = float(settings["frac_train"]), int(settings["seed"])
        if not (0 < fraction <= 1 and 0 <= seed < 2**63):
            raise ValueError("frac_train or seed is out of range")
    except (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise GrokscopeError(
            f"Cannot read {path} ({type(error).__name__}: {error}). It needs group (one of "
            f"{', '.join(_LETTERS)}), group_parameter, frac_train and seed. Or name the checkpoint "
            "file itself."
        ) from None
    task = Composition.split(groups.group(name), fraction, seed)
    return AuthorsRun(task, folder / "model.pt", settings)
