"""A model that someone else's loop is training: its measurements, and a few of its snapshots."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from grokscope.experiment.analysed import AnalysedModel
from grokscope.interop.black_box import as_network, private_copy
from grokscope.models.folded import Prompt, freeze
from grokscope.models.mlp import MLP
from grokscope.models.transformer import Transformer
from grokscope.runs.records import Origin
from grokscope.tasks.fixed.task import FixedTask
from grokscope.training.own import seeded

_MOST_ROWS = 2000
_MOST_SNAPSHOTS, _SNAPSHOT_BYTES = 48, 200_000_000


class Recording:
    """Keeps a bounded number of rows and snapshots, about evenly spread on a log scale."""

    def __init__(self, model: nn.Module, task: FixedTask, train_mask: np.ndarray | None) -> None:
        self.task, self.name, self._model, self._mask = (
            task,
            type(model).__name__,
            model,
            train_mask,
        )
        self._copy = private_copy(model)
        self.rows: dict[int, dict[str, float]] = {}
        self.snapshots: dict[int, dict[str, Any]] = {}
        size = sum(w.numel() * w.element_size() for w in self._copy.state_dict().values())
        self._room = max(3, min(_MOST_SNAPSHOTS, _SNAPSHOT_BYTES // max(size, 1)))

    def record(self, step: int) -> dict[str, float]:
        live = getattr(self._model, "_orig_mod", self._model)  # within torch.compile's wrapper
        weights = {name: w.detach().to("cpu", copy=True) for name, w in live.state_dict().items()}
        with seeded(0):  # the user's own random numbers must not notice
            circuit = self.circuit(weights, self._copy)
            curves = self.task.analyser().curves([(step, circuit)], circuit)
        self.rows[step], self.snapshots[step] = _flatten(curves.history), weights
        _thin(self.rows, _MOST_ROWS)
        _thin(self.snapshots, self._room)
        measures = {k: v for table in curves for k, v in _flatten(table).items()}
        return {"step": step} | {k: v for k, v in measures.items() if not math.isnan(v)}

    def circuit(self, weights: dict[str, Any], module: nn.Module | None = None) -> Any:
        """Put the weights in this private copy of the model, or else in a new one."""
        module = private_copy(self._copy) if module is None else module
        module.load_state_dict(weights)
        sizes, classes = self.task.values.shape, self.task.classes
        if isinstance(module, MLP | Transformer) and type(module) in (MLP, Transformer):
            network = freeze(module, Prompt.usual(sizes, classes))
        else:
            network = as_network(module, sizes, classes)
        return self.task.circuit(network, self._mask)


class MonitoredModel(AnalysedModel):
    """A recording as it stood at its latest step."""

    def __init__(self, recording: Recording, *, deep: bool) -> None:
        super().__init__(recording.task, (), deep=deep)
        self._recording, self._snapshots = recording, dict(sorted(recording.snapshots.items()))
        self._rows, self._step = dict(sorted(recording.rows.items())), max(recording.rows)

    @property
    def origin(self) -> Origin:
        return Origin([self._recording.name, f"{self._step:,} steps"], {})

    @cached_property
    def circuit(self) -> Any:
        return self._recording.circuit(self._snapshots[self._step])

    def _circuits_by_step(self) -> Iterator[tuple[int, Any]]:
        for step, weights in self._snapshots.items():
            yield step, self.circuit if step == self._step else self._recording.circuit(weights)

    def _measure_curves(self) -> Any:
        history = pd.DataFrame([{"step": step, **row} for step, row in self._rows.items()])
        return super()._measure_curves()._replace(history=history)


def _flatten(table: pd.DataFrame) -> dict[str, float]:
    """Name each number of one step's rows by its column and, if it has any, its row's labels."""
    labels = table.select_dtypes(exclude="number")
    numbers = table.drop(columns=["step", *labels.columns])
    suffixes = ["".join(f"/{label}" for label in row) for row in labels.to_numpy()]
    return {
        f"{name}{suffix}": float(value)
        for suffix, row in zip(suffixes, numbers.to_numpy(), strict=True)
        for name, value in zip(numbers.columns, row, strict=True)
    }


def _thin(by_step: dict[int, Any], most: int) -> None:
    """Drop the entry whose neighbours are closest on a log scale. The two ends stay."""
    if len(by_step) > most:
        steps = sorted(by_step)
        places = np.log(np.array(steps) + 10)
        del by_step[steps[1 + int((places[2:] - places[:-2]).argmin())]]
