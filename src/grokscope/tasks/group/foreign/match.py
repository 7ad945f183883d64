"""Find the group that a foreign model multiplies in, and read its checkpoints alike."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.interop import splits
from grokscope.interop.operations import INFERRED
from grokscope.interop.reading import Reader
from grokscope.interop.saved import SavedModel, read_model
from grokscope.interop.weight_layouts import IGNORED
from grokscope.models.network import Network
from grokscope.models.renumbered import Renumbered
from grokscope.results import SOLVED
from grokscope.tasks.base import ForeignModel, ForeignRun, Match, Task
from grokscope.tasks.group.circuit import Circuit
from grokscope.tasks.group.foreign import authors
from grokscope.tasks.group.foreign.element_order import (
    Fit,
    as_named,
    fit_named,
    fit_unnamed,
    is_from_table,
)


def match(foreign: ForeignModel, as_task: Callable[[Group], Task]) -> Match | None:
    """Return None if no group is named, and the model's answers show none."""
    model = foreign.model
    if isinstance(model, Path) and (settings := authors.settings_file(model)):
        return _match_authors(foreign._replace(model=read_model(model)), settings, as_task)
    if isinstance(model, SavedModel) and (settings := authors.settings_file(model.path.parent)):
        # The file may be another model that merely lies in their folder.
        with suppress(GrokscopeError):
            found = _match_authors(foreign, settings, as_task)
            if found.circuit._means.score.accuracy.train >= SOLVED:
                return found._replace(notes=[*found.notes, f"Its split is from {settings.name}."])
    reader, group = Reader(model, foreign.hints, counts=[2]), _named_group(foreign)
    if foreign.hints.get("as_is"):
        if not group:
            raise GrokscopeError('as_is needs the group to be named, such as "S5".')
        return _match(foreign, reader, as_named(reader, group), as_task)
    if not group:
        fit = fit_unnamed(reader)
        return fit and _match(foreign, reader, fit, as_task)._replace(remark=INFERRED)
    is_numbered = getattr(foreign.task, "is_numbered", False) or is_from_table(group)
    fit = fit_named(
        reader, group, splits.early(foreign.train_split, group.table.shape), is_numbered=is_numbered
    )
    return _match(foreign, reader, fit, as_task)


def _named_group(foreign: ForeignModel) -> Group | None:
    return getattr(foreign.task, "group", None)


def _match(
    foreign: ForeignModel, reader: Reader, fit: Fit, as_task: Callable[[Group], Task]
) -> Match:
    mask, split_notes = splits.of_model(
        foreign.model, foreign.train_split, fit.group.table.shape, fit.candidate.tokens
    )
    reading = reader.settle(fit.candidate, fit.table, mask, fit.instead)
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
        fit.instead and fit.instead.remark,
        reading.true_accuracies,
    )


def _match_authors(foreign: ForeignModel, path: Path, as_task: Callable[[Group], Task]) -> Match:
    """Their settings say all that would otherwise have to be assumed."""
    run, group = authors.read_authors_settings(path), _named_group(foreign)
    if group and not np.array_equal(group.table, run.group.table):
        raise GrokscopeError(f"{foreign.name} was trained on {run.group.name}, not that group.")
    described = foreign._replace(
        hints={"as_is": True, "activation": "relu", "layer_norm": False, **foreign.hints},
        train_split=run.train_mask if foreign.train_split is None else foreign.train_split,
    )
    settings = authors.settings_in_our_words(run.settings, run.group)
    read_log = partial(authors.read_authors_log, path.parent, run.group)
    reader = Reader(described.model, described.hints, counts=[2])
    found = _match(described, reader, as_named(reader, run.group), as_task)
    notes = [note for note in found.notes if note.startswith(IGNORED)]
    return found._replace(notes=notes, folder=ForeignRun(run.settings, settings, read_log))
