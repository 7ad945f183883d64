"""A folder of runs as tables, statistics and sentences."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import pandas as pd

from grokscope.analyses.sweep_row import Column, PartKind
from grokscope.results import percent, spread
from grokscope.sweeps import estimates, phases, wording
from grokscope.sweeps.axes import find_axes, points
from grokscope.sweeps.cohorts import CohortRuns, group_into_cohorts, has_learned, varied
from grokscope.sweeps.differences import (
    GENERALISED,
    STEPS_TO_GENERALISE,
    by_change,
    measures,
    paired_differences,
)
from grokscope.sweeps.result import (
    Cohort,
    Comparison,
    Difference,
    Influence,
    RunStatus,
    SweepAnalysis,
)
from grokscope.sweeps.run_summaries import RunSummary

MOST_DESCRIBED = 4  # cohorts or changes, up to which each gets its own sentences
_MOST_LISTED, _MOST_NAMED = 6, 3  # parts and runs
_SIGNIFICANT = 0.05
_INTEGER_COLUMNS = ["seed", "split_seed", "steps", "grok_step", "key_count", "learned_step"]
_INTEGER_COLUMNS += ["train_90_step", "test_90_step"]


class Summary:
    def __init__(
        self, name: str, members: Sequence[RunSummary], phase_gap: int = phases.GAP
    ) -> None:
        self.name, self.members, self.phase_gap = name, members, phases.check_gap(phase_gap)
        self.points = points(members)
        self.axes = find_axes(self.points.values())
        self.cohort_runs = group_into_cohorts(members, self.points)

    @cached_property
    def columns(self) -> dict[str, Column]:
        """How to show each column that any cohort has."""
        return {name: column for one in self.cohort_runs for name, column in one.columns.items()}

    @cached_property
    def measures(self) -> dict[str, Column]:
        """How to show each measure in which settings are compared."""
        return measures(self.cohort_runs)

    @cached_property
    def paired(self) -> list[Difference]:
        return [*paired_differences(self.cohort_runs, self.points, self.axes)]

    @cached_property
    def main_differences(self) -> list[Difference]:
        """Those in whether and how soon the task is learned."""
        main = {GENERALISED, STEPS_TO_GENERALISE}
        if not any(one.measure == STEPS_TO_GENERALISE for one in self.paired):
            main |= {"steps", *(one.columns.accuracy for one in self.members)}
        return [one for one in self.paired if one.measure in main]

    @cached_property
    def differences(self) -> pd.DataFrame:
        rows = []
        for one in self.paired:
            mean = one.difference
            low, high = (mean and mean.interval) or (None, None)
            ends = {"difference": mean and mean.value, "low": low, "high": high}
            rows.append(
                {"change": one.change} | dict(one) | ends | {"averaged": mean.count if mean else 0}
            )
        names = ["change", *Difference.model_fields, "low", "high", "averaged"]
        table = pd.DataFrame(rows, columns=names).drop(columns="others")
        return table.astype(dict.fromkeys(["difference", "low", "high"], float))

    @cached_property
    def runs(self) -> pd.DataFrame:
        cohorts = {
            one.row["run"]: cohort_runs.name
            for cohort_runs in self.cohort_runs
            for one in cohort_runs.members
        }
        names = [name for name in varied(self.members) if name != "steps"]
        rows = [
            {"run": one.row["run"], "cohort": cohorts.get(one.row["run"])}
            | {name: one.settings.get(name) for name in names}
            | one.row
            | {"phase": phases.phase_of(one.row, self.phase_gap)}
            for one in self.members
        ]
        return _with_integers(pd.DataFrame(rows))

    @cached_property
    def kinds(self) -> dict[str, PartKind]:
        """The kinds of part that any cohort has, by their plurals."""
        return {one.kind.plural: one.kind for one in self.cohort_runs if one.kind}

    def parts(self, noun: str) -> pd.DataFrame:
        """Return a row for each run and each of its parts of one kind."""
        alike = (one for one in self.members if (kind := one.columns.parts) and kind.noun == noun)
        rows = [row for one in alike for row in one.parts]
        if not rows:
            return pd.DataFrame(columns=["run", noun])
        about = self.runs[["run", "cohort", "task", "model", "seed", "split_seed", "generalised"]]
        return _with_integers(about.merge(pd.DataFrame(rows), on="run"))

    @cached_property
    def analysis(self) -> SweepAnalysis:
        runs = [RunStatus.model_validate(one.row) for one in self.members]
        cohorts = [cohort_runs.summarise(self.phase_gap) for cohort_runs in self.cohort_runs]
        comparisons = [*_compare_models(self.cohort_runs)]
        kinds = [one.kind for one in self.cohort_runs]
        described = zip(cohorts, kinds, strict=True) if len(cohorts) <= MOST_DESCRIBED else ()
        findings = [sentence for one in described for sentence in _findings(*one, self.columns)]
        return SweepAnalysis(
            runs=runs,
            cohorts=cohorts,
            comparisons=[one for one, _ in comparisons],
            differences=self.paired,
            axes=self.axes,
            phase_gap=self.phase_gap,
            headline=_headline(runs, cohorts, kinds),
            findings=[
                *_phase_findings(cohorts, self.phase_gap),
                *findings,
                *_difference_findings(self.main_differences, self.measures),
                *(_describe_comparison(*one) for one in comparisons),
            ],
            warnings=[*_warnings(self.members, self.cohort_runs)],
            notes=[],
        )


def _with_integers(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype({name: "Int64" for name in _INTEGER_COLUMNS if name in table})


def _compare_models(cohorts: Sequence[CohortRuns]) -> Iterator[tuple[Comparison, str]]:
    """Compare each transformer with the MLP of its task whose settings are most like its own.

    Each comparison comes with the name of the parts that it counts.
    """

    def counts(cohort_runs: CohortRuns) -> list[int]:
        return [one.row["key_count"] for one in cohort_runs.counted]

    groups = [(p, p.members[0].settings) for p in cohorts if p.counted]
    groups = [(p, s) for p, s in groups if "key_count" in p.counted[0].row]
    for cohort_runs, own in groups:
        task = cohort_runs.members[0].row["task"]
        mlps = [
            (p, s) for p, s in groups if (p.members[0].row["task"], s["model"]) == (task, "mlp")
        ]
        if mlps and cohort_runs.kind and own["model"] == "transformer":
            mlp, _ = max(
                mlps, key=lambda one: (len(one[1].items() & own.items()), len(one[0].counted))
            )
            difference = estimates.difference(
                counts(cohort_runs),
                counts(mlp),
                -mlp.most("key_count"),
                cohort_runs.most("key_count"),
            )
            found = Comparison(transformer=cohort_runs.name, mlp=mlp.name, difference=difference)
            yield found, cohort_runs.kind.plural


def _headline(
    runs: Sequence[RunStatus], cohorts: Sequence[Cohort], kinds: Sequence[PartKind | None]
) -> str:
    done = sum(run.status == "done" for run in runs)
    if not cohorts:
        return f"{done:,} of {len(runs):,} runs are done."
    count = sum(round(one.generalised.value * one.generalised.count) for one in cohorts)
    share, doubt = f"{count:,} of {done:,} runs", ""
    if untested := sum(len(one.untested) for one in cohorts):
        fitted = sum(len({*one.untested} - {*one.set_apart}) for one in cohorts)
        doubt = "too few examples are known to be unseen to judge generalisation."
        if untested == done:
            return f"{fitted:,} of {done:,} runs fit their task, but {doubt}"
        doubt = f" In {untested:,} of the others, {doubt}"
    if len(cohorts) > 1:
        return f"{share} generalised, in {len(cohorts):,} settings.{doubt}"
    (cohort,), (kind,) = cohorts, kinds
    start, used = f"{share} of {cohort.name} generalised", cohort.used_count
    if not kind or not used or used.count == 1:
        return f"{start}.{doubt}"
    rates = {one.used.value for one in cohort.parts(kind) if one.used}
    who = "they" if used.count == count else f"the {used.count:,} that are explained"
    which = "the same" if rates <= {0, 1} else "different"
    return f"{start}, and {who} use {which} {kind.plural}.{doubt}"


def _phase_findings(cohorts: Sequence[Cohort], gap: int) -> Iterator[str]:
    totals: Counter[str] = Counter()
    for cohort in cohorts:
        totals.update({str(phase): count for phase, count in cohort.phases.items()})
    if len(cohorts) < 2 or not totals:
        return
    meanings = {
        "comprehension": f"the test accuracy follows within {gap:,} steps",
        "grokking": f"the test accuracy follows over {gap:,} steps later",
        "memorisation": "the test accuracy does not follow before training ends",
        "confusion": "neither gets there",
    }
    parts = [f"{totals[one]:,} in {one} ({text})" for one, text in meanings.items() if totals[one]]
    yield f"By when the training and test accuracy reach 90%, the runs are: {'; '.join(parts)}."


def _findings(
    cohort: Cohort, kind: PartKind | None, columns: Mapping[str, Column]
) -> Iterator[str]:
    name, means = cohort.name, cohort.means
    if not means:
        yield f"{name}: no run is shown to generalise, so there are no means."
    for key, column in columns.items():
        if column.sentence and key in means:
            mean = wording.with_interval(means[key], column.format, key)
            runs = f"{means[key].count:,} run{'s' * (means[key].count > 1)}"
            yield f"{name}: the mean {column.sentence} is {mean}, over {runs}."
    if not kind or not cohort.parts(kind):
        return
    sentence = _used_parts(cohort, kind)
    if steps := cohort.steps_to_generalise:
        sentence += f" Median steps to 99% test accuracy: {wording.median_steps(steps)}."
    yield sentence
    if seeds := cohort.seeds:
        yield (
            f"Of the variance in its key {kind.plural}, the initial weights decide "
            f"{_decided(seeds.weights)}, and the split {_decided(seeds.split)}."
        )
    if prediction := cohort.prediction:
        better, reliable = (
            "at no step that we could show" if step is None else f"from step {step:,}"
            for step in (prediction.above_chance_from, prediction.reliable_from)
        )
        at_start = spread(prediction.forecasts[0].auc, ".2f")
        yield (
            f"On held-out seeds, its key {kind.plural} can be predicted better than by chance "
            f"{better}, and reliably {reliable}. At step 0 the AUC is {at_start}."
        )


def _used_parts(cohort: Cohort, kind: PartKind) -> str:
    name, plural = cohort.name, kind.plural
    if not (count := cohort.used_count):
        return f"No run of {name} is explained, so we could not tell which {plural} it uses."
    rates = {one.name: one.used.value for one in cohort.parts(kind) if one.used and one.used.value}
    common = sorted(rates, key=lambda part: -rates[part])[:_MOST_LISTED]
    listed = ", ".join(f"{kind.in_words(part)} {percent(rates[part])}" for part in common)
    runs = f"{count.count:,} explained run{'s' * (count.count > 1)}"
    mean = wording.with_interval(count, ".1f")
    return f"In its {runs}, {name} uses {mean} {plural}, most often: {listed}."


def _decided(influence: Influence) -> str:
    doubt = "" if influence.p_value < _SIGNIFICANT else ", which chance could give"
    return wording.with_interval(influence.share, "z.0%") + doubt


def _describe_comparison(one: Comparison, plural: str) -> str:
    by, ends = spread(one.difference, "+.1f"), one.difference.interval
    if ends and (ends[1] < 0 or ends[0] > 0):
        verdict = "fewer" if ends[1] < 0 else "more"
        return f"{one.transformer} learns {verdict} key {plural} than {one.mlp}: {by}."
    doubt = "which chance could give" if ends else "but one run is too few to tell"
    return f"{one.transformer} differs from {one.mlp} by {by} key {plural}, {doubt}."


def _difference_findings(
    main: Sequence[Difference], columns: Mapping[str, Column]
) -> Iterator[str]:
    """With many changes, a table has them all, and no sentence picks out those that look clear."""
    changes = by_change(main)
    for change, found in changes.items() if len(changes) <= MOST_DESCRIBED else ():
        said = [x for x in found.values() if x.higher or x.lower]
        parts = [wording.difference_in_words(one, columns[one.measure]) for one in said]
        pairs = max(one.pairs for one in found.values())
        yield (
            f"For {change}, in {pairs} pair{'s' * (pairs > 1)} of runs with the same seeds: "
            f"{'; '.join(parts) or 'no difference in learning the task'}."
        )


def _warnings(members: Sequence[RunSummary], cohorts: Sequence[CohortRuns]) -> Iterator[str]:
    def named(status: str) -> list[str]:
        return [one.row["run"] for one in members if one.row["status"] == status]

    averaged = (run for one in cohorts if not one.averages_all for run in one.members)
    apart = [run.row["run"] for run in averaged if not has_learned(run)]
    for runs, words in [
        (named("failed"), "Failed"),
        (named("unfinished"), "Unfinished"),
        (apart, "Not shown to generalise, and so left out of the means"),
    ]:
        if runs:
            more = f" and {len(runs) - _MOST_NAMED:,} more" if len(runs) > _MOST_NAMED else ""
            yield f"{words}: {', '.join(runs[:_MOST_NAMED])}{more}."
