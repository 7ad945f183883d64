"""Whether someone else's model sorts lists or multiplies in a group."""

from pathlib import Path
from typing import Any

from grokscope.errors import GrokscopeError
from grokscope.experiment.imported import Imported
from grokscope.experiment.imported_sorter import ImportedSorter, fit_sorter
from grokscope.groups import Group
from grokscope.interop.authors import is_authors_folder
from grokscope.interop.files import read_file
from grokscope.interop.state_dicts import find_state_dict
from grokscope.runs import RunFolder
from grokscope.spec import Hints

_OF_SORTERS = {"length", "values", "repeats", "start"}
_OF_GROUPS = {"template", "input_offset", "output_offset", "hidden", "as_is"}


def take_up(
    model: Any, group: Group | None, split: Any, checkpoints: Any, hints: Hints, *, deep: bool
) -> Imported | ImportedSorter:
    name = model.name if isinstance(model, Path) else type(model).__name__
    is_described = isinstance(model, Path) and is_authors_folder(model)
    if isinstance(model, Path) and (run := RunFolder.of_checkpoint(model)):
        raise GrokscopeError(f"{model.name} is a checkpoint of a run. Name its folder, {run.path}.")
    model = read_file(model) if isinstance(model, Path) and not is_described else model
    is_group = bool(group or split is not None or is_described or hints.keys() & _OF_GROUPS)
    told = sorted(hints.keys() & _OF_SORTERS)
    if is_group and told:
        raise GrokscopeError(f"{told[0]} describes a sorter, and the rest a group. Choose one.")

    fit = None if is_group else fit_sorter(model, hints)
    if told and not fit:
        find_state_dict(model.state_dict() if hasattr(model, "state_dict") else model)
        raise GrokscopeError(
            f"{name} is no sorter with {', '.join(f'{k} {v}' for k, v in hints.items())}. That "
            "takes a transformer in TransformerLens's layout, with a token for each value, MID and "
            "perhaps START, and positions for twice the length."
        )
    if not fit or not (told or fit.is_convincing):
        try:
            return Imported(name, model, group, split, checkpoints, hints, deep=deep)
        except GrokscopeError:
            if not fit:
                raise
    return ImportedSorter(name, model, fit, checkpoints, hints, deep=deep)
