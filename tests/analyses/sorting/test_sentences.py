"""A sorter's sentences agree with its numbers, on good and bad models."""

import re

import pytest
from analyses.irreps.support import concluded

import grokscope as gs
from grokscope.analyses.sorting.verdict import outcome_of
from grokscope.analyses.subject import SequenceSubject
from grokscope.results import at_least, percent
from grokscope.tasks.registry import parse_task
from grokscope.tasks.sequences.sorting.lists import ListSampler

pytestmark = pytest.mark.usefixtures("few_lists")


def assert_agrees(result, words):
    share, bound = result.accuracy.list, result.certificate.lower_bound
    headline, text = words["headline"], " ".join(words["findings"])
    sorts = share >= 0.9 and result.accuracy.teacher_forced >= 0.99
    assert headline.startswith("The model sorts") == sorts == (result.outcome == "fitted")
    assert "(without repeats)" in headline
    assert not bound or "all lists of 4 from 10 values (without repeats)" in text
    assert ("Could not tell" in headline) == (not sorts and result.forward_pass == "assumed")
    assert words["explained"] == (", with " in headline)
    assert ("100%" in headline) == (bound == 1)
    assert not re.search(r" (0|100\.0+|0\.0+)%", headline)
    assert share in (0, 1) or percent(share) in headline
    assert ("provably sorts all" in text) == (bound == 1)
    assert ("provably" in text) == bool(bound)
    assert bound in (None, 0, 1) or f"at least {at_least(bound)} of" in text


@pytest.mark.parametrize("step", [0, 25])
def test_during_training(step, sorter):
    result = gs.analyze(
        sorter.snapshot(step), length=4, values=10, start=True, mid=11, repeats=False
    )
    assert_agrees(result, dict(result))
    assert result.certificate.lower_bound <= result.accuracy.list_interval[1]


@pytest.mark.parametrize("forward_pass", ["own", "assumed"])
@pytest.mark.parametrize(
    ("share", "bound"),
    [
        (0, 0),
        (1e-4, 0),
        (0.89, 0.5),
        (0.9, None),
        (0.9999, 0.99),
        (1, 1 - 1e-12),
        (1, None),
        (1, 1),
    ],
)
def test_at_the_edges(share, bound, forward_pass, sorter):
    real = sorter.analysis
    accuracy = real.accuracy.model_copy(update={"list": share})
    changes = {
        "accuracy": accuracy,
        "outcome": outcome_of(accuracy, ListSampler(4, 10), forward_pass),
        "certificate": real.certificate.model_copy(update={"lower_bound": bound}),
        "forward_pass": forward_pass,
    }
    result = real.model_copy(update=changes)
    result = result.model_copy(update={"explained": result.outcome == "fitted"})
    subject = SequenceSubject(parse_task("sort"), sorter.model)
    assert_agrees(result, dict(concluded(result, subject)))
