import numpy as np
import pytest
from helpers import ENGINES, same_weights, train_tiny

import grokscope as gs
from grokscope.runs import Checkpoint, Metrics
from grokscope.tasks.registry import parse_task


def ragged(a, b, c):
    return None if a == b else "xyz"[(a * b + c) % 3]


def setup_of(task, **settings):
    task = parse_task(task)
    return task.setup(task.complete(settings, "torch"))


def test_a_run_opens_and_resumes_without_its_function(tmp_path):
    table = gs.task(ragged, sizes=(3, 5, 2))
    first = train_tiny(tmp_path / "resumed", table, steps=3, engine="torch")
    loaded = gs.load(first.path)
    assert loaded.circuit.table == table
    assert loaded.analysis == first.analysis
    assert not loaded.train_mask[table.values < 0].any()
    resumed = train_tiny(first.path, loaded.circuit.table, steps=6)
    whole = train_tiny(tmp_path / "whole", table, steps=6, engine="torch")
    assert same_weights(resumed.model, whole.model)
    with pytest.raises(gs.GrokscopeError, match="another table of the same name"):
        train_tiny(first.path, gs.task(lambda *_: 0, sizes=(3, 5, 2), name="ragged"), steps=6)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mlp", "transformer"])
def test_the_engines_agree_with_each_other_and_with_the_analysis(model, tmp_path):
    table = gs.task(ragged, sizes=(3, 5, 4))
    fused, plain = (
        train_tiny(tmp_path / engine, table, steps=5, engine=engine, model=model)
        for engine in ENGINES
    )
    np.testing.assert_allclose(fused.history, plain.history, atol=1e-4)
    last, analysis = fused.history.iloc[-1], fused.analysis
    assert last.test_loss == pytest.approx(analysis.loss.test, rel=1e-4)
    assert last.unleaked_accuracy == pytest.approx(analysis.accuracy.unleaked)


def test_mirrors_leak_only_through_a_shared_embedding():
    task = "a^2+a*b+b^2 mod 11"
    assert not setup_of(task).data.subsets
    for settings in {"shared_embedding": True}, {"model": "transformer"}:
        data = setup_of(task, **settings).data
        assert np.array_equal(data.subsets["unleaked"], ~(data.train_mask | data.train_mask.T))
    mask = setup_of(task, model="transformer", split="unleaked").data.train_mask
    assert np.array_equal(mask, mask.T)


def test_a_split_with_no_unleaked_example_is_announced():
    table = gs.task(lambda a, b: a // 10 + b // 10, sizes=(20, 20))
    assert "cannot show generalisation" in setup_of(table).warnings()[0]
    assert setup_of(table, split="unleaked").warnings() == []


@pytest.mark.parametrize(("unleaked", "is_done"), [(0.9, False), (1.0, True)])
def test_a_run_stops_only_once_the_unleaked_examples_are_right(unleaked, is_done):
    history = (Metrics(1000, 0, 0, 1, 1, {"unleaked_accuracy": unleaked}),)
    assert setup_of("a^2+b^2 mod 13").is_done(Checkpoint(1000, {}, history)) == is_done


@pytest.mark.slow
def test_a_sweep_compares_tables_of_every_kind_with_a_group(tmp_path):
    tasks = ["C5", "a/b mod 7", "a*b mod 6", "a^3+a*b mod 7"]
    sweep = gs.sweep(*tasks, seeds=[1, 2], steps=3, d_model=8, d_mlp=8, out=tmp_path, workers=1)
    runs = sweep.runs.set_index("task")
    assert set(runs.status) == {"done"}
    kinds = runs.structure.dropna().to_dict()
    assert {task: kinds[task] for task in tasks[1:]} == dict(
        zip(tasks[1:], ["disguised_group", "monoid", "none"], strict=True)
    )
