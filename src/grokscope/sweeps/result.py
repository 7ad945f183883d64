"""The statistics of a sweep, as a typed value. Intervals are 95%."""

from typing import Any, Literal, TypeAlias

import pandas as pd
from pydantic import ConfigDict, Field

from grokscope.analyses.sweep_row import PartKind
from grokscope.results import Estimate, Rate, Result, Verdict

Phase: TypeAlias = Literal["comprehension", "grokking", "memorisation", "confusion"]


class RunStatus(Result):
    path: str
    status: Literal["done", "failed", "unfinished"]
    seed: int | None
    error: str | None


class PartRate(Result):
    """One named part. It also has the `traits` of its kind."""

    model_config = ConfigDict(extra="allow")

    name: str
    learned: Rate
    """How often it is a key part."""
    used: Rate | None
    """How often the network reads it and needs it, among the runs that are explained."""
    first: Rate | None
    """How often no other part was learned earlier."""
    step: Estimate | None
    """The median step at which it was learned."""


class Precedence(Result):
    earlier: str
    later: str
    rate: Rate
    """Among the runs that learned both, at different steps."""


class Threshold(Result):
    threshold: float
    count: Estimate
    """The mean number of parts whose strength ends above it."""
    rates: dict[str, float]


class Influence(Result):
    share: Estimate
    """The seed's share of the variance in which parts are learned."""
    p_value: float


class Seeds(Result):
    """Which seed decides the parts."""

    weights: Influence
    split: Influence


class Forecast(Result):
    step: int
    auc: Estimate
    """How often, of two held-out runs, the one that will learn a part is ranked higher."""


class Prediction(Result):
    forecasts: list[Forecast]
    above_chance_from: int | None
    reliable_from: int | None


class StepsToGeneralise(Result):
    """The steps to 99% test accuracy, over all of a cohort's runs."""

    median: float | None
    """A run that never got there counts as the slowest. None if half or more never did."""
    never: int
    count: int


class Cohort(Result):
    """Runs that differ only in their seeds. From `means` on, only those that learned count.

    Its named parts are in a field with the name of their kind.
    """

    model_config = ConfigDict(extra="allow")

    name: str
    task: str
    settings: dict[str, Any]
    generalised: Rate
    set_apart: list[str]
    """The runs that neither generalised nor fit the whole task."""
    untested: list[str] = Field(default_factory=list)
    """The runs that had too few unseen examples to tell whether they generalise."""
    phases: dict[Phase, int]
    """The number of runs in each phase. Empty if the runs have no test curves."""
    steps_to_generalise: StepsToGeneralise | None
    means: dict[str, Estimate]
    """The means of the columns of the table of runs. Some tasks include all runs."""
    grok_step: Estimate | None = None
    """The median step of 99% test accuracy."""
    irreps: list[PartRate] = Field(default_factory=list)
    """The one kind of part whose field every cohort has."""
    used_count: Estimate | None = None
    """The mean number of parts that an explained network uses. None if none is explained."""
    key_counts: dict[int, Rate]
    order: list[Precedence] = Field(default_factory=list)
    thresholds: list[Threshold] = Field(default_factory=list)
    seeds: Seeds | None = None
    prediction: Prediction | None = None

    def parts(self, kind: PartKind | None) -> list[PartRate]:
        return getattr(self, kind.plural, []) if kind else []


class Comparison(Result):
    """How many more key parts a transformer has than an MLP."""

    transformer: str
    mlp: str
    difference: Estimate


class Difference(Result):
    """What one value of a setting changes in one measure, between runs with the same seeds."""

    setting: str
    value: str
    baseline_value: str
    others: dict[str, str]
    """The values of the sweep's other axes."""
    cohort: str
    baseline: str
    """The cohort that differs only in having `baseline_value`."""
    measure: str
    """`generalised`, `steps_to_generalise` or a column of the table of runs."""
    pairs: int
    higher: int
    lower: int
    """In how many pairs it is higher and lower. A run that never generalised is the slowest."""
    difference: Estimate | None
    """The mean over the pairs in which both runs have a value. None if there are none."""

    @property
    def change(self) -> str:
        others = ", ".join(f"{name} {value}" for name, value in self.others.items())
        change = f"{self.setting} {self.value} against {self.baseline_value}"
        return f"{change}, at {others}" if others else change

    @property
    def is_clear(self) -> bool:
        """Whether its interval excludes 0, and no pair that the mean leaves out says otherwise."""
        if not (self.difference and (ends := self.difference.interval)):
            return False
        agreeing = self.higher if ends[0] > 0 else self.lower if ends[1] < 0 else 0
        return agreeing == self.pairs if self.difference.count < self.pairs else bool(agreeing)


class SweepAnalysis(Verdict):
    """What varies between the runs of a sweep. See docs/sweeps.md."""

    runs: list[RunStatus]
    cohorts: list[Cohort]
    comparisons: list[Comparison]
    differences: list[Difference] = Field(default_factory=list)
    axes: list[str]
    """The settings that the sweep varies, besides seeds."""
    phase_gap: int
    """The lag of the test accuracy, in steps, above which a run counts as grokking."""

    def table(self) -> pd.DataFrame:
        """One row for each cohort."""
        rows = [
            {"runs": one.generalised.count, "generalised": one.generalised.value}
            | one.phases
            | ({"steps_to_generalise": s.median} if (s := one.steps_to_generalise) else {})
            | {name: mean.value for name, mean in one.means.items()}
            for one in self.cohorts
        ]
        return pd.DataFrame(rows, pd.Index([one.name for one in self.cohorts], name="cohort"))

    def _summary(self) -> pd.DataFrame | None:
        return self.table() if len(self.cohorts) > 1 else None
