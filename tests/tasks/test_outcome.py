"""The one rule for the outcome, and the headlines that follow from it."""

import numpy as np
import pytest
from helpers import train_tiny

import grokscope as gs
from grokscope.analyses.behaviour.outcome import Performance, find_outcome
from grokscope.analyses.behaviour.performance import Accuracy, Examples, TablePerformance
from grokscope.results import Rate


def rate(right, count):
    return Rate.of(np.arange(count) < right)


@pytest.mark.parametrize(
    ("right", "count", "overall", "outcome"),
    [
        (100, 100, 1, "generalised"),
        (2, 2, 1, "fitted"),
        (12, 12, 1, "fitted"),
        (0, 2, 0.996, "fitted"),
        (0, 4, 0.9, "undecided"),
        (3, 100, 0.8, "memorised"),
        (40, 100, 0.9, "partial"),
        (98, 100, 0.996, "partial"),
    ],
)
def test_a_network_that_fits_its_training_data(right, count, overall, outcome):
    assert find_outcome(Performance(overall, 0.04, 1, unseen=rate(right, count))) == outcome


@pytest.mark.parametrize(
    ("overall", "outcome"), [(0.05, "unfitted"), (0.4, "undecided"), (0.95, "undecided")]
)
def test_with_no_split_memorising_is_not_guessed(overall, outcome):
    assert find_outcome(Performance(overall, 0.04)) == outcome


@pytest.mark.parametrize(
    ("lists", "answers", "outcome"),
    [(988, 0.997, "generalised"), (920, 0.97, "partial"), (600, 0.992, "partial")],
)
def test_a_sequence_needs_its_single_answers_and_most_whole_ones(lists, answers, outcome):
    found = Performance(lists / 1000, 0, unseen=rate(lists, 1000), answers=answers)
    assert find_outcome(found) == outcome


@pytest.mark.parametrize(("unleaked", "outcome"), [(2, "fitted"), (12, "partial")])
def test_99_percent_of_unseen_examples_is_never_memorised(unleaked, outcome):
    accuracy = Accuracy(train=1, test=0.99, all=0.997, unleaked=0)
    examples = Examples(all=4096, undefined=0, train=2867, test=1229, unleaked=unleaked)
    found = TablePerformance(accuracy, examples, 0.41, "example")
    assert found.outcome == outcome
    headline = found.success("max", ".") if outcome == "fitted" else found.failure("max")
    assert "99.0% of 1,229 unseen examples" in headline


@pytest.mark.parametrize("task", ["C13", "a-b mod 13", "a^2+a*b+b^3 mod 13"])
def test_two_test_examples_decide_nothing(task):
    values, train = gs.task(task).values, np.ones((13, 13), bool)
    train[3, 5] = train[5, 3] = False
    result = gs.analyze(9 * np.eye(13)[values], task=task, train_split=train)
    assert (result.outcome, result.examples.test) == ("fitted", 2)
    assert "cannot tell whether it generalises: it was tested on only 2 unseen" in result.headline


@pytest.mark.parametrize("task", ["C23", "a-b mod 23", "a^2+a*b+b^3 mod 23"])
def test_a_network_that_fits_noisy_labels_has_memorised(task, tmp_path):
    settings = {"steps": 80, "lr": 0.02, "weight_decay": 0, "cycle": 0, "train_fraction": 0.4}
    run = train_tiny(tmp_path, task, label_noise=0.3, d_model=32, d_mlp=128, **settings)
    result = run.analysis
    assert result.accuracy.train < 0.8 < 0.99 < result.noisy_accuracy
    assert (result.outcome, "noise included" in result.headline) == ("memorised", True)
    assert "weight decay" in str(result)
