"""Someone else's model, made ready for the same analyses as a run."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from grokscope.analysis.composition.circuit import Circuit
from grokscope.analysis.composition.curves import Curves, trace
from grokscope.analysis.composition.explain import explain
from grokscope.analysis.composition.result import Analysis
from grokscope.errors import GrokscopeError
from grokscope.experiment.case import Origin
from grokscope.experiment.fitting import as_named, find_fit
from grokscope.groups import Group
from grokscope.interop import series, splits
from grokscope.interop.authors import read_authors_folder
from grokscope.interop.black_box import private_copy
from grokscope.interop.files import read_file
from grokscope.interop.readings import Reading, readings
from grokscope.models.network import Network
from grokscope.models.renumbered import Renumbered
from grokscope.spec import Hints


class Imported:
    def __init__(
        self,
        name: str,
        model: Any,
        group: Group | None,
        split: Any,
        checkpoints: Any,
        hints: Hints,
        *,
        deep: bool,
    ) -> None:
        """`model` is a path only if it is one of the authors' folders."""
        self.origin, self._deep = Origin([name], dict(hints)), deep
        self._is_described = isinstance(model, Path)
        if self._is_described:
            task, model, settings = read_authors_folder(model)
            if group and not np.array_equal(group.table, task.group.table):
                raise GrokscopeError(f"{name} was trained on {task.group.name}, not that group.")
            group, split = task.group, task.train_mask if split is None else split
            hints = {"as_is": True, "activation": "relu", "layer_norm": False, **hints}
            self.origin = Origin([name], settings)
            model = read_file(model)
        self._model = private_copy(model) if isinstance(model, nn.Module) else model
        self._hints, self._order = hints, group.order if group else None
        self._checkpoints = series.by_step(checkpoints, model)

        found = readings(self._model, hints, self._order)
        if hints.get("as_is") and not group:
            raise GrokscopeError('as_is needs the group to be named, such as "S5".')
        self._fit = (
            as_named(found, group) if group and hints.get("as_is") else find_fit(found, group)
        )
        self._reading = found[self._fit.reading]
        mask = None if split is None else splits.train_mask(split, self._fit.group.order)
        if mask is not None and (numbering := self._fit.numbering):
            mask = mask[np.ix_(numbering.left, numbering.right)]
        self.circuit = Circuit(self._network(self._reading), self._fit.group, mask)

    @cached_property
    def curves(self) -> Curves | None:
        return trace(self._networks(), self.circuit) if self._checkpoints else None

    @cached_property
    def analysis(self) -> Analysis:
        assumed = () if self._is_described else self._reading.notes
        return explain(self.circuit, self.curves, [*assumed, *self._fit.notes], deep=self._deep)

    def _network(self, reading: Reading) -> Network:
        network, numbering = reading.build(), self._fit.numbering
        return Renumbered(network, numbering) if numbering else network

    def _networks(self) -> Iterator[tuple[int, Network]]:
        """Each checkpoint is read in the way that fitted the final model."""
        for step, checkpoint in self._checkpoints.items():
            try:
                found = readings(series.opened(checkpoint, self._model), self._hints, self._order)
                same = found[self._fit.reading : self._fit.reading + 1]
                if not same or same[0].order != self._reading.order:
                    raise GrokscopeError("It has another layout than the final model.")
            except GrokscopeError as error:
                raise GrokscopeError(
                    f"Cannot use the checkpoint of step {step:,}. {error}"
                ) from None
            yield step, self._network(same[0])
