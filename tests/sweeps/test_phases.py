import math

import pytest
from rich.console import Console
from sweeps.made_up_runs import NEVER, grid, history, run

import grokscope as gs
from grokscope.sweeps import phases, terminal, wording
from grokscope.sweeps.summary import Summary


@pytest.mark.parametrize(
    ("train", "test", "gap", "phase"),
    [
        (100, 1100, 1000, "comprehension"),
        (100, 1200, 1000, "grokking"),
        (100, 300, 100, "grokking"),
        (0, 2000, 1000, "grokking"),
        (NEVER, 2000, 1000, "comprehension"),
        (100, NEVER, 1000, "memorisation"),
        (NEVER, NEVER, 1000, "confusion"),
    ],
)
def test_the_rule_of_liu_et_al(train, test, gap, phase):
    assert Summary("", [run(train, test)], gap).runs["phase"].tolist() == [phase]


def test_leaked_examples_do_not_make_a_run_grok():
    row = {"grok_step": 2000, "test_accuracy": 0.995, "unleaked_accuracy": 0.1}
    row |= phases.first_steps(row, history(100, 2000))
    assert (phases.phase_of(row, 1000), phases.generalised_at(row)) == ("memorisation", None)


def test_the_unleaked_curve_counts_if_there_is_one():
    curves = history(100, 200).assign(unleaked_accuracy=history(0, 3000)["test_accuracy"])
    assert phases.first_steps({"grok_step": 3000}, curves)["test_90_step"] == 3000


def test_with_label_noise_the_clean_labels_count():
    curves = history(NEVER, 3000).assign(clean_accuracy=history(100, 0)["train_accuracy"])
    assert phases.phase_of(phases.first_steps({"grok_step": 3000}, curves), 1000) == "grokking"


def test_a_run_without_test_examples_has_no_phase():
    curves = history(100, 100).assign(test_accuracy=math.nan)
    assert phases.phase_of(phases.first_steps({"grok_step": None}, curves), 1000) is None


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([100, 200, 900], "200"),
        ([100, 200, NEVER], "200 (never in 1 of 3 runs)"),
        ([100, NEVER], "never in 1 of 2 runs"),
        ([NEVER, NEVER], "never"),
    ],
)
def test_runs_that_never_generalise_count_as_the_slowest(steps, words):
    rows = [run(0, step).row for step in steps]
    assert wording.median_steps(phases.steps_to_generalise(rows)) == words


@pytest.mark.parametrize("gap", [-1, 0.5, "many", True])
def test_a_bad_gap_is_refused(gap):
    with pytest.raises(gs.GrokscopeError, match="whole number of steps"):
        Summary("", [], gap)


def test_a_grid_in_the_table_and_in_the_terminal():
    summary = Summary("", grid())
    table = summary.analysis.table()
    assert summary.analysis.axes == ["lr", "weight_decay"]
    assert table["grokking"].tolist() == [0, 1, 0, 2, 0]
    assert table["steps_to_generalise"].dropna().tolist() == [2000, 300]
    console = Console(width=80)
    with console.capture() as captured:
        console.print(*terminal.tables(summary))
    lines = [" ".join(line.split()) for line in captured.get().splitlines()]
    assert lines[3:9] == [
        "0.001 confusion 1 grokking, 1 memorisation",
        "never never in 1 of 2 runs",
        "0.01 memorisation grokking",
        "never 2,000",
        "0.1 - comprehension",
        "300",
    ]


def test_no_figure_is_rounded_up_to_certainty():
    assert [wording.number(x, ".1%") for x in (1, 0.99996, 0.5)] == ["100.0%", "99.99%", "50.0%"]
    assert wording.number(0.98769, ".1%", "lower_bound") == "98.76%"


def test_a_run_with_too_few_unseen_examples_has_no_phase_and_did_not_generalise():
    row = {"outcome": "fitted", "generalised": False, "grok_step": 200}
    assert phases.first_steps(row, history(100, 200)) == {}
    runs = [one._replace(row=one.row | row) for one in (run(seed=1), run(seed=2))]
    found = Summary("", runs).analysis
    assert found.headline.startswith("2 of 2 runs fit their task, but too few")
    assert (found.cohorts[0].generalised.value, found.cohorts[0].set_apart) == (0, [])
