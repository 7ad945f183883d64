"""The learning rate. It never depends on the length of the run, so that a run can be extended."""

from typing import SupportsFloat

import numpy as np

from grokscope.runs import Weights
from grokscope.runs.records import PLATEAU
from grokscope.spec import RunSpec

_WARM_UP = 50  # steps, by default, before the rate starts to halve
_FLOOR = 0.01
_FULL_SHARE, _FINAL_FACTOR = 0.5, 0.1  # of a cycle at the full rate; of that rate at its end
_PATIENCE, _IMPROVEMENT, _SMALLEST = 100, 1e-4, 1e-8  # as in Bagiński and Kolly's code


class LearningRate:
    """Gives the learning rate of each step, by the run's warm-up and `Schedule`."""

    def __init__(self, spec: RunSpec, saved: Weights) -> None:
        self._lr = spec.lr
        self._cycle, self._half_life, cuts_on_plateau = spec.schedule
        self._warmup = spec.warmup or (_WARM_UP if self._half_life else 1)
        self._plateau = None
        if cuts_on_plateau:
            # Cuts so far, the best loss, and the steps since then.
            self._plateau = saved.get(PLATEAU, np.array([0, 1e30, 0], np.float32)).copy()

    def at(self, step: int) -> float:
        lr = self._lr * min(1, (step + 1) / self._warmup)
        if self._cycle:
            decay = max(0, step % self._cycle / self._cycle - _FULL_SHARE) / (1 - _FULL_SHARE)
            return float(lr * _FINAL_FACTOR**decay)
        if self._half_life:
            decay = max(0.5 ** (step / self._half_life), _FLOOR)
            return float(lr * decay)
        return lr if self._plateau is None else lr / 10 ** int(self._plateau[0])

    @property
    def follows_loss(self) -> bool:
        return self._plateau is not None

    def ahead(self, step: int, most: int) -> list[float]:
        """Return up to `most` rates from `step` on: as many as no loss can still change."""
        certain = most if self._plateau is None else _PATIENCE + 1 - int(self._plateau[2])
        return [self.at(step + i) for i in range(min(most, certain))]

    def observe(self, batch_loss: SupportsFloat) -> None:
        if self._plateau is None:
            return
        loss = float(batch_loss)
        cuts, best, waited = self._plateau.tolist()
        best, waited = (loss, 0) if loss < best * (1 - _IMPROVEMENT) else (best, waited + 1)
        if waited > _PATIENCE:
            cuts, waited = cuts + (0.9 * self.at(self._warmup) > _SMALLEST), 0
        self._plateau[:] = cuts, best, waited

    def state(self) -> Weights:
        return {} if self._plateau is None else {PLATEAU: self._plateau.copy()}
