"""Runs that differ only in their seeds, and what they have in common (sections 6 and D)."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd

from grokscope.analyses.behaviour.outcome import was_tested
from grokscope.analyses.sweep_row import Column
from grokscope.results import Estimate, Rate
from grokscope.sweeps import estimates, phases
from grokscope.sweeps.axes import Point, find_axes, label
from grokscope.sweeps.prediction import predict
from grokscope.sweeps.result import Cohort, IrrepRate, Phase, Precedence, Prediction, Threshold
from grokscope.sweeps.run_summaries import SEEDS, RunSummary, cohort_key, grid_steps
from grokscope.sweeps.seeds import influences

THRESHOLDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)

_STEPS = Column("Steps", ",.0f", terminal="steps")
_MOST_ORDERED = 6  # irreps, the commonest first, whose order is compared in pairs


def has_learned(run: RunSummary) -> bool:
    return bool(run.row["generalised"]) or run.row.get("outcome") == "fitted"


class CohortRuns:
    """The finished runs of one cohort."""

    def __init__(self, name: str, members: Sequence[RunSummary]) -> None:
        self.name, self.members = name, members
        own = members[0].columns
        self.columns, self.averages_all = {"steps": _STEPS, **own.columns}, own.averages_all_runs
        self.counted = [one for one in members if has_learned(one) or self.averages_all]

    def summarise(self, gap: int = phases.GAP) -> Cohort:
        rows = [one.row for one in self.members]
        found = Counter(filter(None, (phases.phase_of(row, gap) for row in rows)))
        runs = pd.DataFrame([one.row for one in self.counted])
        columns = {name: runs[name].dropna() for name in self.columns if name in runs}
        grokked = runs.get("grok_step", pd.Series()).dropna()
        counts, has_irreps = runs.get("key_count", pd.Series()), not self._irreps.empty
        return Cohort(
            name=self.name,
            task=self.members[0].row["task"],
            settings={k: v for k, v in self.members[0].settings.items() if k not in SEEDS},
            generalised=Rate.of(np.array([one.row["generalised"] for one in self.members])),
            set_apart=[one.row["run"] for one in self.members if not has_learned(one)],
            untested=[row["run"] for row in rows if not was_tested(row.get("outcome", "partial"))],
            phases={phase: found[phase] for phase in get_args(Phase)} if found else {},
            steps_to_generalise=phases.steps_to_generalise(rows),
            means={
                name: self._mean(name, values) for name, values in columns.items() if len(values)
            },
            grok_step=estimates.median(grokked) if len(grokked) else None,
            irreps=[*self._irrep_rates()] if has_irreps else [],
            used_count=self._count(self._used) if has_irreps and len(self._used) else None,
            key_counts={n: Rate.of((counts == n).to_numpy()) for n in sorted(set(counts))},
            order=[*self._learning_order()] if has_irreps else [],
            thresholds=[*map(self._threshold, THRESHOLDS)] if has_irreps else [],
            seeds=influences(self._learned.to_numpy(), *self._seeds.T) if has_irreps else None,
            prediction=self._prediction() if has_irreps else None,
        )

    def _mean(self, name: str, values: pd.Series) -> Estimate:
        column = self.columns[name]
        most = self._learned.shape[1] if name == "key_count" and len(self._irreps) else np.inf
        return estimates.mean(values, column.least, 1 if column.is_share else most)

    @staticmethod
    def _count(has_irrep: pd.DataFrame) -> Estimate:
        return estimates.mean(has_irrep.sum(axis=1), high=has_irrep.shape[1])

    def curves(self, name: str) -> pd.DataFrame | None:
        """Return `history` or `irrep_history` by run and step. Ended runs keep their last row."""
        known = {m.row["run"]: t for m in self.counted if (t := getattr(m, name)) is not None}
        if not known:
            return None
        steps = grid_steps(max(int(table.index[-1]) for table in known.values()))
        aligned = {run: table.reindex(steps, method="ffill") for run, table in known.items()}
        return pd.DataFrame(pd.concat(aligned, names=["run", "step"]))

    @cached_property
    def _irreps(self) -> pd.DataFrame:
        return pd.DataFrame([row for one in self.counted for row in one.irreps])

    def _by_run(self, column: str) -> pd.DataFrame:
        table = self._irreps.pivot(index="run", columns="irrep", values=column)
        return table.reindex(
            index=self._irreps["run"].unique(), columns=self._irreps["irrep"].unique()
        )

    @cached_property
    def _learned(self) -> pd.DataFrame:
        return self._by_run("key").astype(bool)

    @cached_property
    def _used(self) -> pd.DataFrame:
        """Only the explained runs: of the others it is not known which irreps they use."""
        used = self._by_run("used").astype(bool)
        return used[used.any(axis=1)]

    @cached_property
    def _learned_steps(self) -> pd.DataFrame:
        """The step at which each run learned each irrep, or NaN if it did not or is not known."""
        return self._by_run("learned_step").astype(float).dropna(how="all")

    @cached_property
    def _seeds(self) -> np.ndarray:
        return np.array([[one.row[name] for name in SEEDS] for one in self.counted])

    def _irrep_rates(self) -> Iterator[IrrepRate]:
        is_first = self._learned_steps.eq(self._learned_steps.min(axis=1), axis=0)
        for one in self.counted[0].irreps:
            name, steps = one["irrep"], self._learned_steps[one["irrep"]].dropna()
            yield IrrepRate(
                name=name,
                dim=one["dim"],
                learned=Rate.of(self._learned[name].to_numpy()),
                used=Rate.of(self._used[name].to_numpy()) if len(self._used) else None,
                first=Rate.of(is_first[name].to_numpy()) if len(is_first) else None,
                step=estimates.median(steps) if len(steps) else None,
            )

    def _learning_order(self) -> Iterator[Precedence]:
        for pair in itertools.combinations(self._learned.sum().nlargest(_MOST_ORDERED).index, 2):
            lead = (self._learned_steps[pair[1]] - self._learned_steps[pair[0]]).dropna().to_numpy()
            if len(lead := lead[lead != 0]):
                sign = 1 if (lead > 0).mean() >= 0.5 else -1
                earlier, later = pair[::sign]
                yield Precedence(earlier=earlier, later=later, rate=Rate.of(sign * lead > 0))

    def _threshold(self, threshold: float) -> Threshold:
        above = self._by_run("logit_similarity") > threshold
        count, rates = self._count(above), above.mean().items()
        return Threshold(threshold=threshold, count=count, rates={str(k): v for k, v in rates})

    def _prediction(self) -> Prediction | None:
        if (curves := self.curves("irrep_history")) is None:
            return None
        runs, steps = (curves.index.unique(level) for level in ("run", "step"))
        known, irreps = self._learned.index.isin(runs), self._learned.columns
        predictors = np.stack(
            [
                pd.DataFrame(curves[predictor])
                .reindex(columns=irreps)
                .to_numpy()
                .reshape(len(runs), len(steps), -1)
                for predictor in curves.columns.unique(0)
            ],
            axis=-1,
        )
        return predict(
            steps.tolist(), predictors, self._learned[known].to_numpy(), self._seeds[known]
        )


def group_into_cohorts(
    members: Sequence[RunSummary], points: Mapping[str, Point]
) -> list[CohortRuns]:
    groups = defaultdict(list)
    for member in members:
        if member.row["status"] == "done":
            groups[cohort_key(member.settings)].append(member)
    by_kind = defaultdict(list)
    for point in points.values():
        by_kind[point["task"], point["model"]].append(point)
    axes = {kind: find_axes(alike) for kind, alike in by_kind.items()}

    def name(member: RunSummary) -> str:
        point = points[member.row["run"]]
        task, model = point["task"], point["model"]
        kind = f"{task} {'MLP' if model == 'mlp' else model}"
        words = (f"{axis} {label(point.get(axis))}" for axis in axes[task, model])
        return ", ".join([kind if member.columns.names_model else task, *words])

    return [CohortRuns(name(group[0]), group) for group in groups.values()]


def varied(members: Sequence[RunSummary]) -> list[str]:
    """Name the settings, besides seeds, that differ between runs of one task and model."""
    values = defaultdict(set)
    for member in members:
        for name, value in member.settings.items():
            values[name, member.row["task"], member.row["model"]].add(str(value))
    names = (name for (name, *_), seen in values.items() if len(seen) > 1 and name not in SEEDS)
    return list(dict.fromkeys(names))
