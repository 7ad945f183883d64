"""Statistics across runs, on made-up runs whose answer is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from grokscope.analyses.irreps.whole.sweep_row import COLUMNS
from grokscope.sweeps import estimates
from grokscope.sweeps.run_summaries import RunSummary, grid_steps
from grokscope.sweeps.summary import Summary

IRREPS = ["a", "b", "c", "d"]
STEPS = grid_steps(400)


def member(
    seed, final, *, split=None, model="mlp", learned=(), clues=None, generalised=True, last=400
):
    """`final` has the irreps' last similarities, and `learned` the steps at which they rose."""
    settings = {
        "group": "G",
        "model": model,
        "seed": seed,
        "split_seed": seed if split is None else split,
    }
    name = f"{model}-{seed}-{split}"
    row = {"run": name, "path": name, "task": "G", "status": "done", "error": None} | settings
    row |= {
        "generalised": generalised,
        "grok_step": 10 * seed,
        "key_count": sum(x > 0.005 for x in final),
    }
    irreps = tuple(
        {"run": name, "irrep": irrep, "dim": 1, "key": x > 0.005, "logit_similarity": x}
        | {"used": x > 0.1}
        | {"learned_step": dict(learned).get(irrep)}
        for irrep, x in zip(IRREPS, final, strict=True)
    )
    history = pd.DataFrame({"test_loss": float(seed)}, pd.Index(grid_steps(last), name="step"))
    if clues is not None:
        clues = pd.concat({"logit_similarity": pd.DataFrame(clues, STEPS, IRREPS)}, axis=1)
    return RunSummary(settings, row, irreps, history, clues, COLUMNS)


def cohort_of(members):
    (cohort,) = Summary("made up", members).analysis.cohorts
    return cohort


@pytest.fixture(scope="module")
def ten():
    """All learn a, the even ones b, and three c faintly. An eleventh only memorised."""
    return [
        member(
            seed,
            [0.5, 0.3 * (seed % 2 == 0), 0.008 * (seed <= 3), 0.0015],
            learned={"a": 50} | ({"b": 100 if seed > 2 else 25} if seed % 2 == 0 else {}),
            last=40 * seed,
        )
        for seed in range(1, 11)
    ] + [member(11, [0.2] * 4, generalised=False)]


def test_how_often_and_how_many(ten):
    cohort = cohort_of(ten)
    assert (cohort.generalised.value, cohort.set_apart) == (10 / 11, ["mlp-11-None"])
    assert [irrep.learned.value for irrep in cohort.irreps] == [1, 0.5, 0.3, 0]
    assert [irrep["dim"] for irrep in cohort.model_dump()["irreps"]] == [1] * 4
    assert cohort.irreps[1].learned.interval == pytest.approx((0.2366, 0.7634), abs=1e-4)
    assert {n: rate.value for n, rate in cohort.key_counts.items()} == {1: 0.3, 2: 0.6, 3: 0.1}
    assert cohort.means["key_count"].value == 1.8


def test_sentences_name_the_irreps_that_are_used_and_not_the_faint_key_ones(ten):
    (sentence,) = Summary("", ten).analysis.findings
    assert "uses 1.5 (1.1 to 1.9) irreps, most often: a 100%, b 50.0%." in sentence


def test_unexplained_runs_are_not_said_to_use_no_irreps(ten):
    blind = [one._replace(parts=tuple(r | {"used": False} for r in one.parts)) for one in ten]
    (sentence,) = Summary("", blind).analysis.findings
    assert "could not tell which irreps" in sentence
    count = cohort_of([ten[0], *blind[1:]]).used_count
    assert (count.count, count.value) == (1, sum(row["used"] for row in ten[0].parts))


def test_intervals_stay_within_what_is_possible():
    runs = [member(1, [0.5, 0, 0, 0]), member(2, [0.5] * 4)]
    runs = [one._replace(row=one.row | {"logit_fve": 0.5 * one.row["seed"]}) for one in runs]
    cohort = cohort_of(runs)
    assert (cohort.used_count.interval, cohort.means["key_count"].interval) == ((1, 4), (0, 4))
    assert cohort.means["logit_fve"].interval == (0, 1)


def test_in_what_order_and_when(ten):
    cohort = cohort_of(ten)
    assert [irrep.first.value for irrep in cohort.irreps] == [0.9, 0.1, 0, 0]
    assert [irrep.step and irrep.step.value for irrep in cohort.irreps] == [50, 100, None, None]
    assert [(p.earlier, p.later, p.rate.value, p.rate.count) for p in cohort.order] == [
        ("a", "b", 0.8, 5)
    ]
    assert (cohort.grok_step.value, cohort.grok_step.interval) == (55, (20, 90))


def test_the_threshold_matters(ten):
    counts = {one.threshold: one.count.value for one in cohort_of(ten).thresholds}
    assert [counts[x] for x in (0.001, 0.005, 0.01)] == [2.8, 1.8, 1.5]


def test_mean_curves_keep_the_runs_that_have_stopped(ten):
    means = Summary("", ten).cohort_runs[0].curves("history").groupby("step").mean()
    assert (means.index[-1], set(means.test_loss)) == (400, {5.5})


def test_tables_are_tidy(ten):
    summary = Summary("", ten)
    irreps = summary.parts("irrep")
    assert (len(summary.runs), len(irreps)) == (11, 44)
    assert irreps.query("generalised and key").groupby("irrep").size().tolist() == [
        10,
        5,
        3,
    ]


def test_transformers_are_compared_with_mlps(ten):
    fewer = [member(seed, [0.5, seed == 1, 0, 0], model="transformer") for seed in range(1, 9)]
    result = Summary("", ten + fewer).analysis
    counts = ([one.row["key_count"] for one in runs] for runs in (fewer, ten[:10]))
    welch = stats.ttest_ind(*counts, equal_var=False).confidence_interval()
    assert result.comparisons[0].difference.interval == pytest.approx(tuple(welch))
    assert "G transformer learns fewer key irreps than G MLP: -0.7" in result.findings[-1]
    assert result.headline == "18 of 19 runs generalised, in 2 settings."
    assert Summary("", ten + fewer[:1]).analysis.findings[-1].endswith("too few to tell.")
    alike = [member(seed, [0.5, seed % 2, 0, 1], model="transformer") for seed in range(1, 3)]
    assert Summary("", ten + alike).analysis.findings[-1].endswith("which chance could give.")


@pytest.mark.parametrize("decider", ["weights", "split", None])
def test_which_seed_decides(decider):
    choices = np.random.default_rng(0).integers(2, size=(8, 8, 4))
    members = [
        member(i, choices[i * (decider != "split"), j * (decider != "weights")], split=j)
        for i in range(8)
        for j in range(8)
    ]
    for name, influence in cohort_of(members).seeds:
        assert influence.share.value == pytest.approx(int(name == decider), abs=0.1)
        assert (influence.p_value < 0.01) == (name == decider)


def test_seeds_that_are_not_crossed_cannot_be_told_apart(ten):
    assert cohort_of(ten).seeds is None


@pytest.mark.parametrize("start", [0, 100, 1000])
def test_prediction_begins_when_the_clues_do(start):
    rng, members = np.random.default_rng(0), []
    for seed in range(40):
        final = rng.random(4) < [0.9, 0.5, 0.3, 0.1]  # rates that differ must not count as skill
        clues = rng.normal(size=(len(STEPS), 4)) + 4 * np.outer(np.array(STEPS) >= start, final)
        members.append(member(seed, final, clues=clues + np.array([9, 3, 0, -5])))
    found = cohort_of(members).prediction
    assert found.above_chance_from == found.reliable_from == (start if start in STEPS else None)
    blind = [one.auc.value for one in found.forecasts if one.step < start]
    assert np.mean(blind or 0.5) == pytest.approx(0.5, abs=0.07)


def test_intervals_cover_the_truth():
    samples = np.random.default_rng(0).normal(5, size=(300, 12))
    for estimate in estimates.mean, estimates.median:
        low, high = np.array([estimate(sample).interval for sample in samples]).T
        assert 0.93 < np.mean((low < 5) & (high > 5)) < 0.985
    assert estimates.mean([1]).interval is estimates.median(range(5)).interval is None
