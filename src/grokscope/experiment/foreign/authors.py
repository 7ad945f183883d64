"""The run folders of Chughtai, Chan and Nanda: `cfg.json` beside `model.pt`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.interop.settings import read_json
from grokscope.tables import group_specs
from grokscope.tasks.tables.split import random_split

_LETTERS = {
    "CyclicGroup": "C",
    "DihedralGroup": "D",
    "SymmetricGroup": "S",
    "AlternatingGroup": "A",
}
_KEYS = {"group_parameter", "frac_train"}


class AuthorsRun(NamedTuple):
    group: Group
    train_mask: np.ndarray
    settings: dict[str, Any]


def is_authors_folder(folder: Path) -> bool:
    return not (folder / "run.json").exists() and settings_file(folder) is not None


def settings_file(folder: Path) -> Path | None:
    """Find the one JSON file with their keys and one of their groups, whatever it is called."""
    contents = ((path, read_json(path)) for path in folder.glob("*.json"))
    found = [
        path
        for path, content in contents
        if isinstance(content, dict)
        and content.keys() >= _KEYS
        and str(content.get("group")) in _LETTERS
    ]
    return found[0] if len(found) == 1 else None


def read_authors_settings(path: Path) -> AuthorsRun:
    """Read the group and the split. Our element order and splits equal theirs."""
    settings = read_json(path)
    try:
        name = f"{_LETTERS[settings['group']]}{int(settings['group_parameter'])}"
        fraction, seed = float(settings["frac_train"]), int(settings["seed"])
        if not (0 < fraction <= 1 and 0 <= seed < 2**63):
            raise ValueError("frac_train or seed is out of range")
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise GrokscopeError(
            f"Cannot read {path} ({type(error).__name__}: {error}). It needs group_parameter, "
            "frac_train and seed. Or name the checkpoint file itself."
        ) from None
    group = group_specs.group(name)
    return AuthorsRun(group, random_split(group.table, fraction, seed), settings)


def settings_in_our_words(theirs: Mapping[str, Any], group: Group) -> dict[str, Any]:
    sizes = theirs["layers"] if isinstance(theirs.get("layers"), dict) else {}
    ours = {
        "group": group.name,
        "model": "transformer" if "Transformer" in str(theirs.get("model")) else "mlp",
        **dict.fromkeys(("seed", "split_seed"), int(theirs["seed"])),
        "train_fraction": theirs["frac_train"],
        "steps": theirs.get("num_epochs"),
        **{name: theirs.get(name) for name in ("lr", "weight_decay")},
        "d_model": sizes.get("embed_dim"),
        "d_mlp": sizes.get("hidden_dim"),
    }
    return {
        name: x if isinstance(x, int | float) or name in ("group", "model") else None
        for name, x in ours.items()
    }


def read_authors_log(folder: Path, group: Group) -> dict[str, pd.DataFrame]:
    """Read the history and the irreps' logit similarities from metrics.csv, if it is there."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        log = pd.read_csv(folder / "metrics.csv").astype(float).dropna(subset="epoch")
        log.index = pd.Index(log["epoch"].astype(int) + 1, name="step")
        log = log[~log.index.duplicated()].sort_index()
        log = log.rename(columns={f"{x}_acc": f"{x}_accuracy" for x in ("train", "test")})
        names = {
            alias: irrep.name for irrep in group.irreps for alias in (irrep.name, *irrep.aliases)
        }
        found = (
            re.fullmatch("logit_(?:[sa][0-9]_)?(.*)_rep_trace_similarity", x) for x in log.columns
        )
        columns = {one[0]: names[one[1]] for one in found if one and one[1] in names}
        similarities = log[list(columns)].rename(columns=columns).reset_index()
        tidy = similarities.melt("step", var_name="irrep", value_name="logit_similarity")
        history = log[["train_loss", "test_loss", "train_accuracy", "test_accuracy"]]
        tables = {"history": history.reset_index(), "irrep_history": tidy}
        return {name: table for name, table in tables.items() if len(table)}
    return {}
