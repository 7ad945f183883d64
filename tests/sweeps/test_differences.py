"""Paired differences, and what a sweep's terminal and page say, on made-up runs."""

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from scipy import stats
from sweeps.made_up_runs import NEVER, grid, run

from grokscope.analyses.sweep_row import Column, PartKind, SweepColumns
from grokscope.sweeps import estimates, terminal
from grokscope.sweeps.page import page
from grokscope.sweeps.summary import Summary


def optimisers(adamw, muon):
    steps = {"adamw": adamw, "muon": muon}
    return Summary(
        "",
        [
            run(0, step, seed=seed, optimizer=name, steps=5000)
            for name, each in steps.items()
            for seed, step in enumerate(each)
        ],
    )


def measure(summary, name):
    (found,) = (one for one in summary.analysis.differences if one.measure == name)
    return found


def test_pairing_finds_a_small_effect_among_seeds_that_differ_much():
    adamw, muon = [500, 1500, 2500, 3500, 4500], [400, 1300, 2400, 3300, 4400]
    assert stats.ttest_ind(muon, adamw).pvalue > 0.5
    summary = optimisers(adamw, muon)
    found = measure(summary, "steps_to_generalise")
    expected = stats.ttest_rel(muon, adamw).confidence_interval()
    assert found.difference.interval == pytest.approx(tuple(expected))
    assert (found.change, found.lower, found.is_clear) == ("optimizer muon against adamw", 5, True)
    assert summary.analysis.findings[-1].endswith("test accuracy -140 (-208 to -72).")
    row = summary.differences.set_index("measure").loc["steps_to_generalise"]
    assert (row.difference, row.high, row.averaged) == (-140, pytest.approx(expected.high), 5)
    assert "<b>-140</b>" in page(summary).html()


def test_runs_are_paired_by_their_seeds_and_not_by_their_order():
    runs = [run(0, 100 * seed, seed=seed, lr=1) for seed in (1, 2, 3, 9)]
    runs += [run(0, 100 * seed + 100, seed=seed, lr=2) for seed in (7, 3, 2, 1)]
    found = measure(Summary("", runs), "steps_to_generalise")
    assert (found.pairs, found.difference.value, found.difference.interval) == (3, 100, None)


def test_a_setting_that_is_faster_only_when_it_works_is_not_called_faster():
    found = measure(optimisers([900] * 5, [100, 200, 100, NEVER, NEVER]), "steps_to_generalise")
    assert (found.difference.count, found.lower, found.higher) == (3, 3, 2)
    assert found.difference.interval[1] < 0
    assert not found.is_clear


def test_intervals_stay_within_what_is_possible():
    summary = optimisers([100, 4900], [4900, 200])
    assert measure(summary, "steps_to_generalise").difference.interval == (-5000, 5000)
    share = measure(optimisers([NEVER] * 2, [100] * 2), "generalised")
    assert (share.difference.value, share.difference.interval[1], share.is_clear) == (1, 1, False)
    runs = [one._replace(row=one.row | {"steps": one.row["grok_step"]}) for one in summary.members]
    assert Summary("", runs).analysis.cohorts[0].means["steps"].interval == (0, 5000)


@pytest.mark.parametrize(("first", "second"), [(0.5, 0.5), (0.9, 0.4), (1, 0.9)])
def test_the_interval_of_two_shares_covers_the_truth(first, second):
    x, y = np.random.default_rng(0).random((2, 300, 10)) < np.array([first, second])[:, None, None]
    low, high = np.array([one.interval for one in map(estimates.paired_shares, x, y)]).T
    assert np.mean((low <= first - second) & (first - second <= high)) > 0.92
    assert -1 <= low.min() <= high.max() <= 1


def test_only_one_setting_changes_at_a_time_and_tasks_are_not_compared():
    changes = {one.change for one in Summary("", grid()).analysis.differences}
    assert "lr 0.1 against 0.001, at weight_decay 1" in changes
    assert len(changes) == 5
    assert not Summary("", [run(task=name) for name in "GH"]).analysis.differences


def test_the_summary_leaves_out_no_setting():
    runs = [run(0, 100 if lr == 1 else NEVER, lr=lr) for lr in (1, 2, 3, 4)]
    said = " ".join(Summary("", runs).analysis.findings)
    assert all(f"G MLP, lr {lr}:" in said for lr in (2, 3, 4))
    with (console := Console(width=200)).capture() as captured:
        console.print(*terminal.tables(Summary("", grid())))
    assert captured.get().count(" against ") == 5


def test_the_page_gives_the_axes_and_the_seeds_as_settings():
    settings = page(Summary("", grid())).origin.settings
    assert (settings["lr"], settings["seed"]) == ("0.001, 0.01, 0.1", "1, 2")


def test_equal_runs_have_marks_of_their_own():
    runs = [run(seed=seed, lr=lr) for seed in range(3) for lr in (1, 2)]
    spec = page(Summary("", runs)).figures["steps_by_lr"].plot.spec
    assert spec["layer"][-1]["mark"]["xOffset"] == {"expr": "datum.offset"}
    assert "-9" in str(spec["data"])


def test_what_is_cut_says_so_and_no_colour_repeats():
    columns = SweepColumns(
        {"key_count": Column("Key", ".0f")}, parts=PartKind("p", "ps", "s", 0, 0)
    )
    names = [f"p{i}" for i in range(15)]

    def with_parts(lr):
        one = run(lr=lr)
        about = {"run": one.row["run"], "s": 1.0, "key": True, "used": True, "learned_step": 0}
        strengths = {("s", name): float(i % 7 == 0) + i / 100 for i, name in enumerate(names)}
        return one._replace(
            row=one.row | {"key_count": 15, "used_ps": " ".join(names)},
            parts=tuple(about | {"p": name} for name in names),
            part_history=pd.DataFrame(strengths, one.history.index),
            columns=columns,
        )

    built = page(Summary("", [*map(with_parts, range(9))]))
    html, figure = built.html(), built.figures["s-1"]
    assert all(text in html for text in ("p0, p1 and 13 more", "the first 8 of the 9 rows"))
    assert figure.caption.startswith("The 7 of 15")
    assert len({*figure.plot.spec["layer"][0]["encoding"]["color"]["scale"]["range"]}) == 7
