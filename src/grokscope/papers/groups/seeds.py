"""What varies between the seeds of S5's MLP (section 6)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import scipy

from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.figures.style import SOFT, Style, styles
from grokscope.papers.agreement import claim, unprinted
from grokscope.papers.context import NotRunError, RecipeContext
from grokscope.papers.recipe import Findings, recipe
from grokscope.papers.request import RunRequest
from grokscope.papers.result import Claim
from grokscope.results import Rate, at_least, spread
from grokscope.sweeps.cohorts import CohortRuns
from grokscope.sweeps.page import cohort_figures
from grokscope.sweeps.result import Cohort

_FIFTY_SEEDS = [RunRequest("S5", {"model": "mlp", "seed": seed}) for seed in range(1, 51)]
_CROSSED = [
    RunRequest("S5", {"model": "mlp", "split_seed": split, "seed": seed})
    for split in range(1, 6)
    for seed in range(1, 6)
]
_FEWEST_RUNS = 20  # runs, below which almost any count would agree

# Figure 7's bars, as counted in the authors' logs.
_LEARNED = {
    "sign": 49,
    "standard": 49,
    "standard_sign": 17,
    "[2,2,1]": 18,
    "[3,2]": 10,
    "[3,1,1]": 0,
}
_KEY_COUNTS = {"1": 0, "2": 20, "3": 19, "4": 9, "5": 2, "6": 0}


def _read_cohort(context: RecipeContext, runs: Sequence[RunRequest]) -> tuple[CohortRuns, Cohort]:
    if not (members := context.summaries(runs)):
        raise NotRunError
    return (cohort_runs := CohortRuns("S5 MLP", members)), cohort_runs.summarise()


def _figures(cohort_runs: CohortRuns, cohort: Cohort, *names: str) -> list[Figure]:
    return [one for one in cohort_figures(cohort_runs, cohort) if one.name in names]


@recipe("Figure 2: loss and accuracy over 50 seeds", *_FIFTY_SEEDS, curves=True)
def groups_figure_2(context: RecipeContext) -> Findings:
    cohort_runs, cohort = _read_cohort(context, _FIFTY_SEEDS)
    curves = (one.history for one in cohort_runs.counted if one.history is not None)
    count = sum(((h["train_accuracy"] > 0.99) & (h["test_accuracy"] < 0.5)).any() for h in curves)
    yield claim(
        "Runs that first memorise, and later generalise",
        "consistently",
        f"{count} of {len(cohort_runs.members)}",
        bool(count >= 0.9 * len(cohort_runs.members)),
        "90% of them",
    )
    median = cohort.grok_step.value if cohort.grok_step else None
    yield context.agreement.step(
        "Median step of 99% test accuracy, in the authors' logs", 94_000, median
    )
    yield from _figures(cohort_runs, cohort, "loss", "accuracy")


@recipe("Figure 7: which irreps are learned, and how many", *_FIFTY_SEEDS)
def groups_figure_7(context: RecipeContext) -> Findings:
    cohort_runs, _ = _read_cohort(context, _FIFTY_SEEDS)
    keys = [one.row["key_irreps"].split() for one in cohort_runs.members]
    learned = Counter(name for key in keys for name in key)
    colours = styles(irrep["irrep"] for irrep in cohort_runs.members[0].parts)
    for name, title, printed, ours in [
        ("learned", "Key irrep", _LEARNED, learned),
        ("key_counts", "Number of key irreps", _KEY_COUNTS, Counter(str(len(key)) for key in keys)),
    ]:
        rates, dot_styles = {}, dict(colours)
        for label, theirs in printed.items():
            yield _compare_counts(f"{title}: {label}", theirs, ours[label], len(keys))
            rates[label] = Rate.of(np.arange(len(keys)) < ours[label])
            rates[f"{label}, printed"] = Rate.of(np.arange(50) < theirs)
            dot_styles[f"{label}, printed"] = Style(SOFT)
        plot = charts.dots(rates, (title, "Share of the runs"), "%", dot_styles)
        yield Figure(name, plot, "Ours in colour and the paper's in grey, with 95% intervals.")


def _compare_counts(what: str, theirs: int, ours: int, runs: int) -> Claim:
    p = scipy.stats.fisher_exact([[theirs, 50 - theirs], [ours, runs - ours]]).pvalue
    agrees, rule = (
        (p > 0.05, "Fisher's p above 0.05") if runs >= _FEWEST_RUNS else (None, "too few runs")
    )
    return claim(what, f"{theirs} of 50", f"{ours} of {runs}", agrees, rule)


@recipe("Figure 8: mean logit similarity over 50 seeds", *_FIFTY_SEEDS, curves=True)
def groups_figure_8(context: RecipeContext) -> Findings:
    cohort_runs, cohort = _read_cohort(context, _FIFTY_SEEDS)
    first = next((one.first for one in cohort.irreps if one.name == "sign"), None)
    yield claim(
        "Runs that learn nothing before sign, in the authors' logs",
        "45 of 50",
        f"{round(first.value * first.count)} of {first.count}" if first else "none generalised",
        bool(first and first.value >= 0.8),
        "80% of them",
    )
    rows = [row for one in cohort_runs.members for row in one.parts]
    plain, signed = (
        np.mean([row["logit_similarity"] for row in rows if row["irrep"] == name])
        for name in ("standard", "standard_sign")
    )
    what, ours = "Mean similarity of standard; of standard_sign", f"{plain:.3f}; {signed:.3f}"
    yield claim(what, "standard is higher", ours, bool(plain > signed), "the same order")
    yield from _figures(cohort_runs, cohort, "logit_similarity")


@recipe(
    "Section 6: five seeds of the weights, crossed with five of the data",
    *_CROSSED,
    note="In the paper one seed sets both, so no two of its runs share their data.",
)
def groups_crossed_seeds(context: RecipeContext) -> Findings:
    cohort_runs, cohort = _read_cohort(context, _CROSSED)
    runs = [
        (one.row["split_seed"], frozenset(one.row["key_irreps"].split()))
        for one in cohort_runs.counted
    ]
    splits = [split for split, count in Counter(split for split, _ in runs).items() if count > 1]
    varied = sum(len({key for own, key in runs if own == split}) > 1 for split in splits)
    yield claim(
        "Training sets on which different weights learn different irreps",
        "they differ, even on the same data",
        f"{varied} of {len(splits)}" if splits else "too few generalised",
        varied > 0 if splits else None,
        "at least one",
    )
    for name, one in cohort.seeds or ():
        ours = f"{spread(one.share, 'z.0%')}, p = {one.p_value:.3f}"
        yield unprinted(f"Share of the variance in irreps that is due to the {name}", ours)


@recipe(
    "Beyond the paper: proven accuracy over 50 seeds",
    *_FIFTY_SEEDS,
    deep=True,
    note="The certificate is a lower bound on the accuracy, from the weights alone.",
)
def groups_certificates(context: RecipeContext) -> Findings:
    found = (one.row["lower_bound"] for one in context.summaries(_FIFTY_SEEDS))
    if not (bounds := [bound for bound in found if bound is not None]):
        raise NotRunError
    for least in 0.95, 0.5, 0.05:
        count = sum(bound >= least for bound in bounds)
        yield unprinted(f"Runs proven right on {least:.0%} of pairs", f"{count} of {len(bounds)}")
    yield unprinted("Mean proven accuracy", at_least(float(np.mean(bounds))))
