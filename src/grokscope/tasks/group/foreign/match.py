"""Find the group that a foreign model multiplies in, and read its checkpoints alike."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.interop import series, splits
from grokscope.interop.black_box import private_copy
from grokscope.interop.candidates import Candidate, candidates
from grokscope.interop.files import read_file
from grokscope.models.renumbered import Renumbered
from grokscope.tasks.base import ForeignModel, ForeignRun, Match, Task
from grokscope.tasks.group.circuit import Circuit
from grokscope.tasks.group.foreign.authors import (
    read_authors_folder,
    read_authors_log,
    settings_in_our_words,
)
from grokscope.tasks.group.foreign.element_order import as_named, find_fit


def match(foreign: ForeignModel, group: Group | None, as_task: Callable[[Group], Task]) -> Match:
    """`group` is the one that the user named, if any."""
    if isinstance(foreign.model, Path):
        return _match_authors_folder(foreign, group, as_task)
    hints, order = foreign.hints, group.order if group else None
    model = private_copy(foreign.model) if isinstance(foreign.model, nn.Module) else foreign.model
    found = candidates(model, hints, order)
    if hints.get("as_is") and not group:
        raise GrokscopeError('as_is needs the group to be named, such as "S5".')
    fit = as_named(found, group) if group and hints.get("as_is") else find_fit(found, group)
    chosen, mask = found[fit.candidate], None
    if foreign.train_split is not None:
        mask = splits.train_mask(foreign.train_split, fit.group.order)
        if fit.numbering:
            mask = mask[np.ix_(fit.numbering.left, fit.numbering.right)]

    def circuit(candidate: Candidate) -> Circuit:
        network = candidate.build()
        renumbered = Renumbered(network, fit.numbering) if fit.numbering else network
        return Circuit(renumbered, fit.group, mask)

    def read_checkpoint(checkpoint: Any) -> Circuit:
        others = candidates(series.opened(checkpoint, model), hints, order)
        if len(others) <= fit.candidate or others[fit.candidate].order != chosen.order:
            raise GrokscopeError("It has another layout than the final model.")
        return circuit(others[fit.candidate])

    return Match(as_task(fit.group), circuit(chosen), read_checkpoint, [*chosen.notes, *fit.notes])


def _match_authors_folder(
    foreign: ForeignModel, group: Group | None, as_task: Callable[[Group], Task]
) -> Match:
    """The folder's settings say all that would otherwise have to be assumed."""
    run = read_authors_folder(foreign.model)
    if group and not np.array_equal(group.table, run.group.table):
        raise GrokscopeError(f"{foreign.name} was trained on {run.group.name}, not that group.")
    described = foreign._replace(
        model=read_file(run.checkpoint),
        hints={"as_is": True, "activation": "relu", "layer_norm": False, **foreign.hints},
        train_split=run.train_mask if foreign.train_split is None else foreign.train_split,
    )
    settings = settings_in_our_words(run.settings, run.group)
    folder = ForeignRun(run.settings, settings, partial(read_authors_log, foreign.model, run.group))
    return match(described, run.group, as_task)._replace(notes=[], folder=folder)
