"""A monitor measures the model as it is now."""

import pytest
import torch
from helpers import all_pairs
from torch import nn

import grokscope as gs

SUMS = all_pairs(7).sum(1) % 7


def adder():
    return gs.build_mlp("C7", "freq_1").float()


class Blended(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.share = adder(), 1.0

    def forward(self, pairs):
        return self.share * self.inner(pairs) + (1 - self.share) * self.inner(0 * pairs)


def test_an_attribute_that_changes_is_seen_and_kept_with_its_step():
    model = Blended()
    monitor = gs.Monitor(model, task="C7")
    assert monitor.record(0)["all_accuracy"] == 1
    model.share = 0.0
    assert monitor.record(1)["all_accuracy"] == pytest.approx(1 / 7)
    model.share = 1.0
    assert monitor.study().analysis.accuracy.all == pytest.approx(1 / 7)


def test_a_hook_on_one_of_our_models_is_seen():
    model = adder()
    monitor = gs.Monitor(model, task="C7")
    model.register_forward_hook(lambda _, inputs, logits: logits.roll(1, 1))
    assert monitor.record(0)["all_accuracy"] == monitor.study().analysis.accuracy.all == 0


def test_steps_cannot_go_backwards():
    monitor = gs.Monitor(adder(), task="C7")
    monitor.record(5), monitor.record(5)
    with pytest.raises(gs.GrokscopeError, match="Step 4 comes before step 5"):
        monitor.record(4)


def test_a_transformer_with_more_positions_needs_its_template():
    model = gs.Transformer(9, n_ctx=4, d_vocab_out=7, d_model=8, d_head=2, d_mlp=4)
    with pytest.raises(gs.GrokscopeError, match="Give its template"):
        gs.Monitor(model, task="C7")
    a, b = all_pairs(7).T
    logits = model(torch.stack([a, 0 * a + 8, b, 0 * a + 7], 1))[:, -1].detach()
    row = gs.Monitor(model, task="C7", template="a 8 b 7").record(0)
    assert row["all_loss"] == pytest.approx(float(nn.functional.cross_entropy(logits, SUMS)))
