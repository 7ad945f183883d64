"""A user's module is measured itself, and a rebuilt transformer stands in only if it matches."""

import itertools

import pytest
import torch
from helpers import ordering_head
from torch import nn

import grokscope as gs

pytestmark = pytest.mark.usefixtures("few_lists")


class Wrapper(nn.Module):
    def __init__(self, inner, change=lambda tokens, logits: logits):
        super().__init__()
        self.inner, self.change = inner, change

    def forward(self, tokens):
        return self.change(tokens, self.inner(tokens))


def wrong_on(given):
    def change(tokens, logits):
        is_hit = (tokens[:, 1 : len(given) + 1] == torch.tensor(given)).all(1)
        return torch.where(is_hit[:, None, None], logits.roll(1, -1), logits)

    return change


def true_accuracy(module, length, values):
    lists = torch.tensor([*itertools.permutations(range(values), length)])
    tokens = nn.functional.pad(
        nn.functional.pad(lists, (1, 0), value=values), (0, 1), value=values + 1
    )
    for _ in range(length):
        tokens = torch.cat([tokens, module(tokens)[:, -1:].argmax(-1)], 1)
    return (tokens[:, -length:] == lists.sort().values).all(1).double().mean().item()


def test_a_module_that_matches_on_every_list_gets_the_proof():
    module = Wrapper(ordering_head(3, 6), lambda _, logits: logits.log_softmax(-1))
    result = gs.analyze(module, repeats=False)
    assert (result.forward_pass, result.certificate.lower_bound) == ("verified", 1)
    assert (result.task, result.explained, "all 120 lists" in result.notes[1]) == (
        "sort",
        True,
        True,
    )


def test_a_module_that_matches_on_a_sample_gets_none(monkeypatch):
    monkeypatch.setattr("grokscope.experiment.foreign.sorters.module._ALL_LISTS", 0)
    result = gs.analyze(Wrapper(ordering_head(3, 6)), repeats=False)
    assert (result.forward_pass, result.certificate.lower_bound) == ("sampled", None)
    assert "No proof is claimed" in result.certificate.reason
    assert result.explained
    assert "a sample of 2,100 lists" in result.notes[1]


def hooked():
    model = ordering_head(3, 6)
    model.register_forward_hook(lambda _, tokens, logits: wrong_on([2])(*tokens, logits))
    return model


def peeking(tokens, logits):
    return 100.0 * nn.functional.one_hot(tokens.roll(-1, 1), 8) * (tokens.shape[1] == 7) + logits


@pytest.mark.parametrize(
    "module",
    [Wrapper(ordering_head(3, 6), change) for change in (wrong_on([4, 0, 2]), peeking)]
    + [hooked()],
)
def test_a_module_that_differs_gets_its_own_accuracy_and_nothing_else(module):
    study = gs.study(module, length=3, values=6, start=True, repeats=False)
    result = study.analysis
    assert result.accuracy.list == pytest.approx(true_accuracy(module, 3, 6), rel=0.04)
    assert result.accuracy.list < 1
    assert (result.forward_pass, result.explained) == ("different", False)
    assert (result.heads, result.corruptions, result.certificate.lower_bound) == ([], [], None)
    assert "were not analysed" in result.details
    with pytest.raises(gs.GrokscopeError, match="other logits"):
        study.circuit.direct()


@pytest.mark.slow
def test_curves_and_the_page_are_the_modules_own(tmp_path):
    module = Wrapper(ordering_head(3, 6), wrong_on([2]))
    hints = {"length": 3, "values": 6, "start": True, "repeats": False}
    study = gs.study(module, checkpoints={0: module.state_dict(), 1: module}, **hints)
    assert study.history.all_accuracy.tolist() == pytest.approx([5 / 6] * 2, abs=0.06)
    assert study.head_history.empty
    study.write_report(tmp_path / "page")


def test_half_precision_is_run_as_it_is():
    model = ordering_head(3, 6)
    model.W_U.add_(1e4)  # which changes no answer in float32, and leaves only ties in bfloat16
    assert true_accuracy(model, 3, 6) == 1
    model = model.bfloat16()
    result = gs.analyze(model, length=3, values=6, start=True, repeats=False)
    assert result.accuracy.list == pytest.approx(true_accuracy(model, 3, 6), abs=0.02)
    assert result.accuracy.list < 0.9
    assert not result.certificate.lower_bound


def test_a_module_that_cannot_be_run_is_refused():
    with pytest.raises(gs.GrokscopeError, match="does not turn tokens of shape"):
        gs.analyze(Wrapper(ordering_head(3, 6), lambda _, logits: logits.sum()), length=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "option",
    [
        {},
        {"normalization_type": "RMS"},
        {"attn_scale": 2.0},
        {"positional_embedding_type": "shortformer"},
    ],
)
def test_transformer_lens(option, sorter, monkeypatch):
    pytest.importorskip("transformer_lens")
    from grokscope.models import transformer

    def build(config, weights, plain=transformer.lens_transformer):
        if option.get("normalization_type"):
            weights = {name: w for name, w in weights.items() if not name.endswith(".b")}
        return plain(config | option, weights)

    monkeypatch.setattr(transformer, "lens_transformer", build)
    module = sorter.model.to_transformer_lens()
    result = gs.analyze(module, length=4, values=10, start=True, mid=11, repeats=False)
    assert result.accuracy.list == pytest.approx(true_accuracy(module, 4, 10), abs=0.05)
    assert result.forward_pass == ("different" if "shortformer" in option.values() else "verified")
