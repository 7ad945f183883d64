import numpy as np
import pytest
import torch
from torch import nn

import grokscope as gs


def one_hot(task):
    table = gs.task(task)
    return 9 * np.eye(table.n_values)[table.values]


@pytest.mark.parametrize("task", ["a*b mod 7", "a*b mod 6", "a+b+c mod 5"])
def test_a_familiar_formula_is_read_off_the_answers(task):
    result = gs.analyze(one_hot(task))
    assert (result.task, result.accuracy.all) == (task, 1)
    assert "No task was named" in result.headline


def test_other_answers_are_taken_as_the_task_only_if_they_have_a_structure():
    result = gs.analyze(one_hot("a^2+b^2 mod 13"))
    assert dict(result.structure) == {"kind": "disguised_group", "group": "C13"}
    assert "own answers" in result.headline
    with pytest.raises(gs.GrokscopeError, match="Name its task"):
        gs.analyze(one_hot("a^2+a*b+b^2 mod 13"))


def test_a_named_task_takes_a_split_and_checkpoints():
    task, train = "a^3+a*b mod 7", np.arange(49).reshape(7, 7) % 3 > 0
    logits = one_hot(task)
    earlier = logits * train[..., None]
    study = gs.study(logits, task=task, train_split=train, checkpoints={0: earlier, 9: logits})
    assert [*study.history.test_accuracy] == [0, 1]
    assert study.analysis.outcome == "generalised"
    with pytest.raises(gs.GrokscopeError, match="as_is"):
        gs.analyze(np.roll(logits, 1, axis=2), task=task)


def test_a_model_of_another_task_gets_its_true_figure():
    result = gs.analyze(one_hot("a*b mod 7"), task="a^3+a*b mod 7")
    assert result.accuracy.all == pytest.approx(1 / 7)
    assert "its answers are those of a*b mod 7" in result.headline


@pytest.mark.parametrize("seed", range(3))
def test_no_task_is_claimed_for_an_untrained_network(seed):
    sizes = {"d_model": 16, "d_head": 4, "d_mlp": 8, "seed": seed}
    for model in gs.MLP(3, seed=seed), gs.Transformer(4, n_ctx=12, d_vocab_out=2, **sizes):
        with pytest.raises(gs.GrokscopeError, match="No task was recognised"):
            gs.analyze(model)


def test_a_table_too_small_to_tell_from_luck_needs_its_name():
    with pytest.raises(gs.GrokscopeError, match="too large to be luck"):
        gs.analyze(one_hot("a*b mod 2"))
    assert gs.analyze(one_hot("a*b mod 2"), task="a*b mod 2").accuracy.all == 1


class ChenEtAl(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.unembed = nn.Embedding(166, 128), nn.Linear(128, 165)
        self.attn = nn.MultiheadAttention(128, 4, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 128))

    def forward(self, pairs):
        x = self.embed(nn.functional.pad(pairs, (0, 1), value=165))
        x = x[:, -1] + self.attn(x[:, -1:], x, x)[0][:, 0]
        return self.unembed(x + self.mlp(x))


def test_the_published_multiplier_mod_165_is_fitted_class_by_class(published):
    path = published / "other" / "P165_d128_h4_mlp512_s1.pt"
    model = ChenEtAl()
    weights = torch.load(path, "cpu", weights_only=True)["model_state_dict"]
    model.load_state_dict({name: w for name, w in weights.items() if name != "causal_mask"})
    result = gs.analyze(model, task="a*b mod 165")
    assert (result.accuracy.all, result.structure.kind) == (1, "monoid")
    printed = {1: 0.7115, 3: 0.7651, 5: 0.8692, 11: 0.8675, 15: 0.9524, 33: 0.8017, 55: 0.9941}
    fits = result.table().logit_fve
    assert [fits[f"gcd(a, 165) = {d}"] for d in printed] == pytest.approx(
        [*printed.values()], abs=0.03
    )
    assert result.explained
