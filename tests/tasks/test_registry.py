"""A new task is one function."""

import json
import re
from pathlib import Path

import pytest
from helpers import python, same_weights
from inline_cluster import skip_pages
from reversing import reverse

import grokscope as gs

SOURCE = Path(gs.__file__).parent
SMALL = {"layers": 1, "d_model": 32, "d_mlp": 0, "lr": 0.01, "warmup": 0, "quiet": True}


@pytest.mark.parametrize("engine", ["fused", "torch"])
@pytest.mark.parametrize("name", [None, "dyck"])
def test_a_sequence_task_resumes_exactly(name, engine, few_examples, tmp_path, monkeypatch):
    skip_pages(monkeypatch)

    def train(out, steps):
        task = name or gs.sequences(reverse, min_length=2, length=3)
        return gs.train(task, steps=steps, engine=engine, threads=1, out=tmp_path / out, **SMALL)

    first = train("resumed", 3)
    assert not same_weights(first.model, (resumed := train("resumed", 7)).model)
    assert same_weights(resumed.model, train("whole", 7).model)


def test_a_function_gets_a_verdict_curves_and_a_page(few_examples, cli):
    run = gs.train(gs.sequences(reverse, length=3), threads=1, out="run", **SMALL)
    assert run.step <= 1500
    assert run.history.test_accuracy.iloc[[0, -1]].round(1).tolist() == [0, 1]
    found = json.loads(cli("analyze", "run", "--json")[1])  # which has no function to call
    assert (found["outcome"], found["accuracy"]["test"]) == ("generalised", 1)
    assert "The model has learned reverse" in cli("report", "run", "--out", "page")[1]
    assert "Does it hold on longer inputs?" in Path("page/report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_function_sweeps_on_workers_beside_other_tasks(few_examples, tmp_path):
    task = gs.sequences(reverse, length=3)
    sweep = gs.sweep(task, "S3", seeds="1-2", steps=200, model="transformer", out=tmp_path, **SMALL)
    assert sweep.runs.query("task == 'reverse'").sequence_accuracy.tolist() == [1, 1]
    assert sweep.runs.query("task == 'reverse'").longer_accuracy.max() < 0.5
    assert ">Sequences right</th>" in (tmp_path / "report.html").read_text("utf-8")


def test_a_setting_of_another_task_is_refused():
    with pytest.raises(gs.GrokscopeError, match="length does not apply to a group"):
        gs.train("S3", length=3)


def test_naming_a_task_and_listing_the_models_loads_no_pytorch():
    script = """
import sys
import grokscope as gs
from grokscope.models.registry import model_names
from grokscope.tasks import registry
for task in "S3", "sort", "running S3", gs.sequences(lambda *_: ([0], [1]), length=1):
    registry.validate_settings({"model": model_names()[0]}, registry.parse_task(task))
print(*sys.modules)
"""
    assert not {"numba", "torch"} & set(python("-c", script).stdout.split())


def test_training_and_models_do_not_name_a_task():
    naming = {
        path.relative_to(SOURCE).parts[0]
        for path in SOURCE.rglob("*.py")
        if re.search(r"(?i)sorter|\bsorting|running product", path.read_text("utf-8"))
    }
    assert "tasks" in naming
    assert not naming & {"models", "training", "sweeps", "report", "spec.py"}


def test_a_few_unseen_sequences_do_not_show_that_a_task_is_learned(tmp_path):
    task = gs.sequences(reverse, length=1)  # ten prompts
    result = gs.train(task, steps=30, threads=1, quiet=True, out=tmp_path).analysis
    assert "cannot tell whether it generalises" in result.headline
