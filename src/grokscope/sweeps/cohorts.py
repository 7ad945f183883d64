"""Runs that differ only in their seeds, and what they have in common."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np
import pandas as pd

from grokscope.analyses.behaviour.outcome import was_tested
from grokscope.analyses.sweep_row import Column
from grokscope.results import Estimate, Rate
from grokscope.sweeps import estimates, phases
from grokscope.sweeps.axes import Point, find_axes, label
from grokscope.sweeps.parts import Parts
from grokscope.sweeps.result import Cohort, Phase
from grokscope.sweeps.run_summaries import SEEDS, RunSummary, cohort_key, grid_steps

_STEPS = Column("Steps trained", ",.0f", terminal="steps")


def has_learned(run: RunSummary) -> bool:
    return bool(run.row["generalised"]) or run.row.get("outcome") == "fitted"


class CohortRuns:
    """The finished runs of one cohort."""

    def __init__(self, name: str, members: Sequence[RunSummary]) -> None:
        self.name, self.members = name, members
        own = members[0].columns
        self.columns, self.averages_all = {"steps": _STEPS, **own.columns}, own.averages_all_runs
        self.counted = [one for one in members if has_learned(one) or self.averages_all]
        self.kind, with_parts = own.parts, [one for one in self.counted if one.parts]
        self.parts = Parts(self.kind, with_parts) if self.kind and with_parts else None

    def summarise(self, gap: int = phases.GAP) -> Cohort:
        rows = [one.row for one in self.members]
        found = Counter(filter(None, (phases.phase_of(row, gap) for row in rows)))
        runs = pd.DataFrame([one.row for one in self.counted])
        columns = {name: runs[name].dropna() for name in self.columns if name in runs}
        grokked = runs.get("grok_step", pd.Series()).dropna()
        counts = runs.get("key_count", pd.Series())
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
            key_counts={n: Rate.of((counts == n).to_numpy()) for n in sorted(set(counts))},
            **(self.parts.statistics(self.curves("part_history")) if self.parts else {}),
        )

    def most(self, column: str) -> float:
        """Return the largest value that a column can have in these runs."""
        if column == "steps":
            return max(one.settings.get("steps") or np.inf for one in self.members)
        if column == "key_count" and self.parts:
            return self.parts.count
        return 1 if column in self.columns and self.columns[column].is_share else np.inf

    def _mean(self, name: str, values: pd.Series) -> Estimate:
        return estimates.mean(values, self.columns[name].least, self.most(name))

    def curves(self, name: str) -> pd.DataFrame | None:
        """Return `history` or `part_history` by run and step. Ended runs keep their last row."""
        known = {m.row["run"]: t for m in self.counted if (t := getattr(m, name)) is not None}
        if not known:
            return None
        steps = grid_steps(max(int(table.index[-1]) for table in known.values()))
        aligned = {run: table.reindex(steps, method="ffill") for run, table in known.items()}
        return pd.DataFrame(pd.concat(aligned, names=["run", "step"]))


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
