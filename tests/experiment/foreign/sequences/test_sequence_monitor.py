"""A Monitor on a task of sequences."""

import pytest
import torch
from gpts import GPT, built, examples
from helpers import ordering_head

import grokscope as gs


def test_it_measures_the_model_as_it_is_and_leaves_it_alone():
    model = built(GPT, is_nano=True)
    given, final = examples(model.logits, wrong=30), model.transformer.ln_f.weight.clone()
    tokens, targets = (torch.from_numpy(given[name]) for name in ("tokens", "targets"))
    loss = torch.nn.functional.cross_entropy(model.logits(tokens).mT, targets)
    state = torch.get_rng_state()
    model.transformer.ln_f.weight.neg_()
    monitor = gs.Monitor(model.train(), task=gs.sequences(**given))
    first = monitor.record(0)
    model.transformer.ln_f.weight.copy_(final)
    second = monitor.record(10)
    assert (first["all_accuracy"], second["all_accuracy"]) == (0, pytest.approx(0.85))
    assert second["all_loss"] == pytest.approx(float(loss), rel=1e-4)
    assert model.training
    assert torch.equal(state, torch.get_rng_state())
    study = monitor.study()
    assert (study.analysis.accuracy.all, study.history.step.tolist()) == (0.85, [0, 10])


@pytest.mark.usefixtures("few_lists")
def test_a_built_in_task_takes_its_settings():
    monitor = gs.Monitor(ordering_head(3, 8), task="sort", length=3, values=8)
    assert monitor.record(0)["all_accuracy"] == 1
    assert monitor.study().analysis.heads[0].ordering_score > 0.99
    with pytest.raises(gs.GrokscopeError, match="template does not apply"):
        gs.Monitor(ordering_head(3, 8), task="sort", template="a b =")
