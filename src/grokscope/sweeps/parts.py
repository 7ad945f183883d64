"""Which named parts a cohort's runs learn, how often and in what order."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from grokscope.analyses.sweep_row import PartKind
from grokscope.results import Estimate, Rate
from grokscope.sweeps import estimates
from grokscope.sweeps.prediction import predict
from grokscope.sweeps.result import PartRate, Precedence, Prediction, Threshold
from grokscope.sweeps.run_summaries import SEEDS, RunSummary
from grokscope.sweeps.seeds import influences

_MOST_ORDERED = 6  # parts, the commonest first, whose order is compared in pairs


class Parts:
    """The parts of some runs, as tables with a row for each run and a column for each part."""

    def __init__(self, kind: PartKind, runs: Sequence[RunSummary]) -> None:
        self.kind, self._first = kind, runs[0].parts
        self._rows = pd.DataFrame([row for one in runs for row in one.parts])
        self._seeds = np.array([[one.row[name] for name in SEEDS] for one in runs])
        self._learned = self._by_run("key").astype(bool)
        used = self._by_run("used").astype(bool)
        self._used = used[used.any(axis=1)]  # what an unexplained run uses is not known
        self._steps = self._by_run("learned_step").astype(float).dropna(how="all")

    @property
    def count(self) -> int:
        return self._learned.shape[1]

    def statistics(self, curves: pd.DataFrame | None) -> dict[str, Any]:
        """Return the fields of a `Cohort`. `curves` has the runs' `part_history`."""
        return {
            self.kind.plural: [*self._rates()],
            "used_count": _mean_count(self._used, least=1) if len(self._used) else None,
            "order": [*self._learning_order()],
            "thresholds": [*map(self._threshold, self.kind.thresholds)],
            "seeds": influences(self._learned.to_numpy(), *self._seeds.T),
            "prediction": None if curves is None else self._prediction(curves),
        }

    def _by_run(self, column: str) -> pd.DataFrame:
        rows, noun = self._rows, self.kind.noun
        table = rows.pivot(index="run", columns=noun, values=column)
        return table.reindex(index=rows["run"].unique(), columns=rows[noun].unique())

    def _rates(self) -> Iterator[PartRate]:
        is_first = self._steps.eq(self._steps.min(axis=1), axis=0)
        for one in self._first:
            name = one[self.kind.noun]
            steps = self._steps[name].dropna()
            yield PartRate(
                name=name,
                learned=Rate.of(self._learned[name].to_numpy()),
                used=Rate.of(self._used[name].to_numpy()) if len(self._used) else None,
                first=Rate.of(is_first[name].to_numpy()) if len(is_first) else None,
                step=estimates.median(steps) if len(steps) else None,
                **{trait: one[trait] for trait in self.kind.traits},
            )

    def _learning_order(self) -> Iterator[Precedence]:
        for pair in itertools.combinations(self._learned.sum().nlargest(_MOST_ORDERED).index, 2):
            lead = (self._steps[pair[1]] - self._steps[pair[0]]).dropna().to_numpy()
            if len(lead := lead[lead != 0]):
                sign = 1 if (lead > 0).mean() >= 0.5 else -1
                earlier, later = pair[::sign]
                yield Precedence(earlier=earlier, later=later, rate=Rate.of(sign * lead > 0))

    def _threshold(self, threshold: float) -> Threshold:
        above = self._by_run(self.kind.strength) > threshold
        rates = {str(name): rate for name, rate in above.mean().items()}
        return Threshold(threshold=threshold, count=_mean_count(above), rates=rates)

    def _prediction(self, curves: pd.DataFrame) -> Prediction | None:
        runs, steps = (curves.index.unique(level) for level in ("run", "step"))
        known = self._learned.index.isin(runs)
        predictors = np.stack(
            [
                pd.DataFrame(curves[predictor])
                .reindex(columns=self._learned.columns)
                .to_numpy()
                .reshape(len(runs), len(steps), -1)
                for predictor in curves.columns.unique(0)
            ],
            axis=-1,
        )
        return predict(
            steps.tolist(), predictors, self._learned[known].to_numpy(), self._seeds[known]
        )


def _mean_count(has_part: pd.DataFrame, least: int = 0) -> Estimate:
    return estimates.mean(has_part.sum(axis=1), least, has_part.shape[1])
