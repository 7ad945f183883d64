"""What a verdict says where an analysis fails, finds nothing or has too little to go on."""

import numpy as np
import pytest
import torch
from hand_built_transformers import induction, lists

import grokscope as gs
from grokscope.analyses.behaviour.sequences import SequenceBehaviour
from grokscope.analyses.paths.analyser import PrunedPaths


def copying(count):
    examples = lists(list, count, [3], seed=0)
    return gs.sequences(tokens=examples.tokens, targets=examples.targets)


def successor():
    tokens = np.random.default_rng(0).integers(5, size=(40, 3))
    model = torch.nn.Embedding.from_pretrained(10 * torch.eye(5).roll(1, 1))
    return model, gs.sequences(tokens=tokens, targets=(tokens + 1) % 5)


def fail(*_):
    raise IndexError("out of range")


def test_one_failing_analysis_loses_no_other_result(monkeypatch, tmp_path):
    monkeypatch.setattr(PrunedPaths, "measure", fail)
    model, task = successor()
    with pytest.warns(RuntimeWarning, match="out of range"):
        page = gs.study(model, task=task).write_report(tmp_path)
    assert "failed, and is left out" in page.read_text("utf-8")
    with pytest.warns(RuntimeWarning):
        result = gs.analyze(model, task=task)
    assert (result.accuracy.all, result.paths) == (1, None)
    assert "Warning: The analysis “The paths that it needs” failed" in str(result)


def test_there_is_no_verdict_without_the_accuracy(monkeypatch):
    monkeypatch.setattr(SequenceBehaviour, "measure", fail)
    model, task = successor()
    with pytest.raises(IndexError):
        gs.analyze(model, task=task)


def test_the_summary_says_why_it_could_not_tell():
    model, task = successor()
    first, how = gs.analyze(model, task=task).paragraphs()[:2]
    assert first.startswith("On this task the model gets 100%")
    assert how.startswith("How: We could not tell. No program was found, because")


def test_a_few_examples_show_no_circuit_and_no_rate_of_guessing():
    result = gs.analyze(induction(), task=copying(2))
    assert (result.accuracy.all, result.paths, result.head_roles) == (1, None, None)
    assert "too few examples to check them on" in result.details
    assert "Guessing" not in str(result)


def test_a_table_has_the_keys_of_every_task():
    table = torch.arange(5)[:, None] + torch.arange(5)
    found = gs.analyze(9 * torch.eye(5)[table % 5], group="C5").model_dump()
    assert found["paths"] is None
    assert {"outcome", "explained", "program"} < found.keys()


def test_a_classifier_may_have_as_many_classes_as_positions():
    tokens = torch.randint(4, (30, 4), generator=torch.Generator().manual_seed(0))
    targets = torch.full_like(tokens, -100)
    targets[:, -1] = tokens[:, 0]
    task = gs.sequences(tokens=tokens, targets=targets)
    assert gs.analyze(lambda x: 9 * torch.eye(4)[x[:, 0]], task=task).accuracy.all == 1


def test_a_model_with_one_logit_is_told_how_to_give_two():
    tokens = torch.randint(2, (30, 4), generator=torch.Generator().manual_seed(0))
    task = gs.sequences(tokens=tokens, targets=tokens)
    with pytest.raises(gs.GrokscopeError, match="gives one logit"):
        gs.analyze(lambda x: x[..., None] - 0.5, task=task)
    two = gs.analyze(lambda x: torch.stack([0.0 * x, x - 0.5], -1), task=task)
    assert two.accuracy.all == 1
