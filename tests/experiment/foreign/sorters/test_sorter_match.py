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
        ({"length": 7}, "Could not read .* as a sorter"),
        ({"length": 5, "group": "C3"}, "Choose one"),
    ]:
        with pytest.raises(gs.GrokscopeError, match=words):
            gs.analyze(weights, **hints)
    study = gs.study(sorter.model, checkpoints={s: sorter.snapshot(s) for s in (0, sorter.step)})
    assert study.head_history.ordering_score.diff().iloc[-1] > 0.3


def test_a_shorter_length_is_not_taken_for_scoring_better():
    with pytest.raises(gs.GrokscopeError, match=r"(?s)--length 5: .*--length 4: 100%"):
        gs.analyze(broken_at_the_end(5, 20), values=20, start=True, mid=21, layer_norm=False)
    with pytest.raises(gs.GrokscopeError, match=r"(?s)--start.*--no-start"):
        gs.analyze(broken_at_the_end(5, 20), length=5, layer_norm=False)
    assert (
        gs.analyze(
            broken_at_the_end(5, 20), length=5, start=True, mid=21, layer_norm=False
        ).accuracy.list
        < 0.5
    )


def broken_at_the_end(length, values):
    weights = ordering_head(length, values).state_dict()
    weights["pos_embed.W_pos"][2 * length, values + 2] = 100  # the last answer is always 0
    return weights


@pytest.mark.slow
def test_a_model_that_does_not_sort_is_no_sorter_unless_the_user_says_so():
    weights = gs.Transformer(11, n_ctx=10, d_model=8, d_head=2, d_mlp=0).state_dict()
    with pytest.raises(gs.GrokscopeError, match=r"(?s)No task was recognised.*--task examples.npz"):
        gs.analyze(gs.Transformer.from_weights(weights))
    with pytest.raises(gs.GrokscopeError, match="Give its length and values and start"):
        gs.analyze(weights, task="sort")
    assert gs.analyze(weights, length=4, values=9, start=True).accuracy.list < 0.1


def test_a_sorters_activation_is_asked_for():
    weights = dict(ordering_head(3, 8).state_dict())
    noise = 0.01 * torch.randn(20, 20, generator=torch.Generator().manual_seed(0))
    weights |= {"blocks.0.mlp.W_in": noise, "blocks.0.mlp.W_out": noise}
    with pytest.raises(gs.GrokscopeError, match=r"(?s)--activation relu: .*--activation gelu: "):
        gs.analyze(weights)
    assert gs.analyze(weights, activation="gelu", repeats=False).accuracy.list == 1
