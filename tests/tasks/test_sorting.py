"""Training a sorter, from Python and from the command line."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ENGINES, same_weights, train_tiny

import grokscope as gs
from grokscope.runs import Metrics
from grokscope.tasks.sequences.sorting.lists import TOO_FEW
from grokscope.tasks.sequences.sorting.stopping import has_settled
from grokscope.tasks.sequences.sorting.task import SortingTask
from grokscope.training.rates import LearningRate

SMALL = {"length": 3, "values": 9, "d_mlp": 0, "d_head": 4, "batch_size": 20}


@pytest.mark.parametrize(
    "variation",
    [
        {"preset": "paper"},
        {"layers": 0, "repeats": True},
        {"layers": 2, "heads": 2, "d_mlp": 6, "positional": False, "min_length": 1},
    ],
)
@pytest.mark.usefixtures("few_lists")
def test_engines_agree(variation, tmp_path):
    fused, plain = (
        train_tiny(tmp_path / e, "sort", engine=e, steps=25, **SMALL | variation) for e in ENGINES
    )
    pd.testing.assert_frame_equal(fused.history, plain.history, rtol=1e-3)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.usefixtures("few_lists")
def test_an_extended_run_equals_a_straight_one_through_a_cut_in_the_rate(engine, tmp_path):
    settings = SMALL | {"preset": "paper", "layers": 0, "lr": 0.5, "engine": engine}
    straight = train_tiny(tmp_path / "straight", "sort", steps=330, **settings)
    train_tiny(tmp_path / "extended", "sort", steps=77, **settings)
    extended = train_tiny(tmp_path / "extended", "sort", steps=330, **settings)
    assert straight._run.checkpoint.state["schedule.plateau"][0] > 0
    assert same_weights(straight.model, extended.model)
    pd.testing.assert_frame_equal(straight.history, extended.history)


def test_the_papers_rate_is_reduce_lr_on_plateau():
    rate = LearningRate(SortingTask().complete({"preset": "paper"}, "torch"), {})
    optimizer = torch.optim.Adam([torch.zeros(1)], 1e-3)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=100)
    promised = []
    for step, loss in enumerate(np.random.default_rng(0).random(1500, np.float32)):
        promised = promised or rate.ahead(step, 500)
        assert promised.pop(0) == pytest.approx(optimizer.param_groups[0]["lr"])
        rate.observe(loss)
        theirs.step(loss)
    assert rate.at(1500) == pytest.approx(1e-8)


def test_the_papers_rule_needs_ten_checks_in_a_row():
    def history(*accuracies):
        return [Metrics(100 * i, 0, 0, 0, one) for i, one in enumerate([0, *accuracies])]

    assert has_settled(history(0.5, *[1] * 10), perfectly=True)
    assert not has_settled(history(*[1] * 5, 0.999, *[1] * 9), perfectly=True)
    assert not has_settled(history(*[0.5] * 10), perfectly=True)
    assert has_settled(history(*[0.5] * 10), perfectly=False)


def test_quick_stops_by_itself_and_says_that_lists_are_few(sorter):
    assert sorter.step < sorter.settings.steps
    assert sorter.analysis.accuracy.list > 0.999
    assert sorter.analysis.warnings == [TOO_FEW]
    scores = sorter.head_history.ordering_score
    assert scores.iloc[0] < 0.2 < 0.5 < scores.iloc[-1]
    assert gs.load(sorter.path).analysis == sorter.analysis


@pytest.mark.parametrize(
    "size",
    [
        {"length": 1, "values": 2},
        {"length": 3, "values": 3, "layers": 0},
        {"length": 4, "values": 2, "repeats": True, "min_length": 1, "layer_norm": False},
    ],
)
@pytest.mark.usefixtures("few_lists")
def test_the_smallest_tasks_get_a_whole_analysis(size, tmp_path):
    run = train_tiny(tmp_path, "sort", steps=3, d_mlp=0, batch_size=1, **size)
    assert gs.load(tmp_path).analysis == run.analysis
    assert "NaN" not in json.dumps(run.analysis.model_dump())


def test_the_command_line(sorter, cli):
    status, out, _ = cli(
        "analyze", sorter.path, "--list", "[7, 2, 9, 3]", "--json", "--out", "page"
    )
    fields = json.loads(out)
    assert status == 0
    assert fields["accuracy"]["token"] >= fields["accuracy"]["list"] > 0.999
    assert fields["heads"][0].keys() >= {"layer", "head", "ordering_score"}
    assert fields["examples"][0]["written"] == [2, 3, 7, 9]
    assert (
        "On [9, 1, 4, 2] it writes [1, 2, 4, 9]."
        in cli("analyze", sorter.path, "--list=9,1,4,2")[1]
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["sort", "--length=9", "--values=8"], "without repeats"),
        (["sort", "--min-length=6"], "above length"),
        (["sort", "--preset=power"], "no preset 'power'"),
        (["sort", "--train-fraction=0.5"], "does not apply to sorting"),
        (["sort", "--length=900000", "--repeats"], "GB of memory"),
        (["S4", "--length=5"], "does not apply to a group"),
    ],
)
def test_impossible_settings_are_refused_before_any_folder_is_made(arguments, words, cli, tmp_path):
    status, _, error = cli("train", *arguments)
    assert (status, words in error, [*tmp_path.iterdir()]) == (2, True, [])


@pytest.mark.parametrize(
    ("text", "words"), [("1,2,10", "0 to 9"), ("1.5", "whole numbers"), ("1 2 3 4 5 6", "no room")]
)
def test_bad_lists_are_refused(text, words, sorter, cli):
    status, _, error = cli("analyze", sorter.path, "--list", text)
    assert (status, words in error) == (2, True)


@pytest.mark.parametrize("name", ["group", "train_mask", "irrep_history"])
def test_a_sorter_says_what_it_lacks(name, sorter):
    with pytest.raises(gs.GrokscopeError, match=f"no {name}"):
        getattr(sorter, name)
