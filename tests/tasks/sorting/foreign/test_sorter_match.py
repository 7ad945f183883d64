"""Working out the layout of someone else's sorter."""

import pytest
import torch
from helpers import ordering_head

import grokscope as gs

pytestmark = pytest.mark.usefixtures("few_lists")


def rearranged(weights, tokens, positions):
    weights = dict(weights)
    weights["embed.W_E"] = weights["embed.W_E"][tokens]
    weights["unembed.W_U"] = weights["unembed.W_U"][:, tokens]
    return weights | {"pos_embed.W_pos": torch.zeros(positions, weights["embed.W_E"].shape[1])}


@pytest.mark.parametrize(
    ("tokens", "positions", "words"),
    [
        ([*range(20), 21], 21, "10 from 20 values: the values are tokens 0 to 19, with no START"),
        ([*range(20), 21, 20], 8, "3 from 20 values: the values are tokens 0 to 19, with START 21"),
        ([20, 21, *range(20)], 8, "3 from 20 values: the values are tokens 2 to 21, with START 0"),
    ],
)
def test_the_layout_is_worked_out(tokens, positions, words):
    result = gs.analyze(rearranged(ordering_head(5, 20).state_dict(), tokens, positions))
    assert words in result.notes[0]
    assert (result.accuracy.list, result.repeats) == (1, False)


def test_hints_override_and_misfits_are_refused(sorter):
    weights = ordering_head(5, 20).state_dict()
    assert gs.analyze(weights, length=2).length == 2
    for hints, words in [
        ({"length": 7}, "no sorter"),
        ({"length": 5, "group": "C3"}, "Choose one"),
    ]:
        with pytest.raises(gs.GrokscopeError, match=words):
            gs.analyze(weights, **hints)
    study = gs.study(sorter.model, checkpoints={s: sorter.snapshot(s) for s in (0, sorter.step)})
    assert study.head_history.ordering_score.diff().iloc[-1] > 0.3


def test_a_longer_length_that_was_passed_over_is_named():
    weights = ordering_head(3, 8).state_dict()
    weights["pos_embed.W_pos"][6, 10] = 100  # the third value of three is always 0
    result = gs.analyze(weights, values=8, start=True)
    assert result.length == 2
    assert "suggest lists of 3" in result.notes[1]
