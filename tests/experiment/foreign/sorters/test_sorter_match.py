"""Working out the layout of someone else's sorter."""

import numpy as np
import pytest
import torch
from gpts import GPT
from helpers import ordering_head

import grokscope as gs
from grokscope.training.own import seeded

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


def test_the_attention_scale_is_asked_for_unless_the_answers_decide():
    def unscaled(sharpness):
        weights = ordering_head(3, 8, sharpness).state_dict()
        weights["blocks.0.attn.W_Q"] /= 10**0.5
        return weights

    with pytest.raises(gs.GrokscopeError, match=r"(?s)scale d_head: 100%.*scale none: 100%"):
        gs.study(unscaled(4), repeats=False, layer_norm=False)
    result = gs.analyze(unscaled(8), repeats=False, layer_norm=False, attention_scale="none")
    assert result.heads[0].ordering_score > 0.99
    assert (result.accuracy.list, result.certificate.lower_bound) == (1, 1)


def test_examples_of_sorting_get_the_ordering_head():
    rng = np.random.default_rng(0)

    def example(length):
        given = rng.permutation(8)[:length] + 2
        answer = sorted(given)
        return [0, *given, 1, *answer[:-1]], [*[-100] * (length + 1), *answer]

    tokens, targets = zip(*map(example, [2, 3, 4] * 50), strict=True)
    weights = rearranged(ordering_head(4, 8).state_dict(), [8, 9, *range(8)], 10)
    result = gs.analyze(weights, task=gs.sequences(tokens=tokens, targets=targets))
    (head,) = result.heads
    assert (result.accuracy.all, result.explained, len(head.by_step)) == (1, True, 4)
    assert head.ordering_score > 0.99
    assert head.interventions.ablated < 0.2


@pytest.mark.slow
def test_a_sorter_without_a_separator():
    lists = torch.cartesian_prod(*[torch.arange(3)] * 4)
    answers = lists.sort().values
    tokens = torch.cat([lists, answers[:, :-1]], 1)
    with seeded(0):
        model = GPT(is_nano=False, tokens=3, context=7, d=24, layers=1).eval()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for _ in range(300):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model.logits(tokens)[:, 3:].mT, answers).backward()
        optimizer.step()
    result = gs.analyze(model)
    assert "4 from 3 values, with repeats" in result.notes[0]
    assert (result.task, result.accuracy.all, len(result.heads)) == ("sort", 1, 3)
