"""Find the group that a foreign model multiplies in, and read its checkpoints alike."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.interop import splits
from grokscope.interop.reading import Reader
from grokscope.interop.saved import SavedModel, read_model
from grokscope.interop.weight_layouts import IGNORED
from grokscope.models.network import Network
from grokscope.models.renumbered import Renumbered
from grokscope.results import SOLVED
from grokscope.tasks.base import ForeignModel, ForeignRun, Match, Task
from grokscope.tasks.group.circuit import Circuit
from grokscope.tasks.group.foreign import authors
from grokscope.tasks.group.foreign.element_order import Fit, as_named, find_fit


def match(foreign: ForeignModel, group: Group | None, as_task: Callable[[Group], Task]) -> Match:
    """`group` is the one that the user named, if any."""
    model = foreign.model
    if isinstance(model, Path) and (settings := authors.settings_file(model)):
        return _match_authors(foreign._replace(model=read_model(model)), settings, group, as_task)
    if isinstance(model, SavedModel) and (settings := authors.settings_file(model.path.parent)):
        # The file may be another model that merely lies in their folder.
        with suppress(GrokscopeError):
            found = _match_authors(foreign, settings, group, as_task)
            if found.circuit._means.score.accuracy.train >= SOLVED:
                return found._replace(notes=[*found.notes, f"Its split is from {settings.name}."])
    return _match(foreign, group, as_task)


def _match(foreign: ForeignModel, group: Group | None, as_task: Callable[[Group], Task]) -> Match:
    reader = Reader(foreign.model, foreign.hints, counts=[2])
    if not foreign.hints.get("as_is"):
        fit = find_fit(reader, group, _early_mask(foreign, group))
    elif group:
        fit = as_named(reader, group)
    else:
        raise GrokscopeError('as_is needs the group to be named, such as "S5".')
    mask, split_notes = _train_mask(foreign, fit)
    if foreign.hints.get("as_is"):
        reading = reader.finish(fit.candidate)
    else:
        reading = reader.settle(fit.candidate, fit.table, mask)
    if mask is not None and fit.numbering:
        mask = mask[np.ix_(fit.numbering.left, fit.numbering.right)]

    def circuit(network: Network) -> Circuit:
        renumbered = Renumbered(network, fit.numbering) if fit.numbering else network
        return Circuit(renumbered, fit.group, mask, no_proof=reading.no_proof)

    return Match(
        as_task(fit.group),
        circuit(reading.network),
        lambda checkpoint: circuit(reading.read_checkpoint(checkpoint)),
        [*fit.notes, *reading.notes, *split_notes],
    )


def _early_mask(foreign: ForeignModel, group: Group | None) -> np.ndarray | None:
    """Return the split, if it can be read before the model's tokens are known."""
    if group and foreign.train_split is not None:
        with suppress(GrokscopeError):
            return splits.train_mask(foreign.train_split, group.order)
    return None


def _train_mask(foreign: ForeignModel, fit: Fit) -> tuple[np.ndarray | None, list[str]]:
    """Return the user's split, or else the one in the model's file, with a note."""
    read = partial(splits.train_mask, sizes=fit.group.order, tokens=fit.candidate.tokens)
    if foreign.train_split is not None:
        return read(foreign.train_split), []
    if key := splits.inside_file(foreign.model):
        with suppress(GrokscopeError):
            return read(foreign.model[key]), [f"Its train split is taken to be the file's {key}."]
    return None, []


def _match_authors(
    foreign: ForeignModel, path: Path, group: Group | None, as_task: Callable[[Group], Task]
) -> Match:
    """Their settings say all that would otherwise have to be assumed."""
    run = authors.read_authors_settings(path)
    if group and not np.array_equal(group.table, run.group.table):
        raise GrokscopeError(f"{foreign.name} was trained on {run.group.name}, not that group.")
    described = foreign._replace(
        hints={"as_is": True, "activation": "relu", "layer_norm": False, **foreign.hints},
        train_split=run.train_mask if foreign.train_split is None else foreign.train_split,
    )
    settings = authors.settings_in_our_words(run.settings, run.group)
    read_log = partial(authors.read_authors_log, path.parent, run.group)
    found = _match(described, run.group, as_task)
    notes = [note for note in found.notes if note.startswith(IGNORED)]
    return found._replace(notes=notes, folder=ForeignRun(run.settings, settings, read_log))
