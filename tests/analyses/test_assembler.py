"""An analysis is one module and one registering line, and works on any task."""

import json
from pathlib import Path

import numpy as np
import pytest

import grokscope as gs
from grokscope.analyses import registry

TINY = {"steps": 10, "d_model": 8, "threads": 1, "quiet": True}
RUNS = {
    "S3": {"d_mlp": 8},
    "a^3+a*b mod 5": {"d_mlp": 8},
    "sort": {"length": 2, "values": 4, "d_head": 4},
    "running C2": {"length": 3},
}


@pytest.fixture
def add_analysis(monkeypatch):
    monkeypatch.setattr(registry, "_CLASSES", dict(registry._CLASSES))
    return lambda: registry.register("weight_norm", "extensions.weight_norm:WeightNorm")


@pytest.mark.usefixtures("few_lists")
def test_a_new_analysis_reaches_the_json_the_page_and_the_sweep_of_every_task(add_analysis, cli):
    add_analysis()
    norms = []
    for i, (task, settings) in enumerate(RUNS.items()):
        run = gs.train(task, out=f"runs/{i}", **TINY | settings)
        norms.append(sum(float(w.detach().square().sum()) for w in run.model.parameters()) ** 0.5)
        found = json.loads(cli("analyze", run.path, "--json")[1])
        assert found["weight_norm"] == pytest.approx(norms[-1], rel=1e-5)
        assert {"outcome", "explained", "accuracy"} < found.keys()
        page = (run.path / "report.html").read_text("utf-8")
        assert f"Its weights have a norm of {norms[-1]:.1f}." in page
        assert "Weight decay pulls it down." in page
    sweep = gs.load_sweep("runs")
    assert sweep.runs.weight_norm.tolist() == pytest.approx(norms, rel=1e-5)
    cohorts = json.loads(cli("report", "runs", "--json")[1])["cohorts"]
    # A table's means cover only the runs that generalised, which takes more than ten steps.
    means = [one["means"]["weight_norm"]["value"] for one in cohorts if one["means"]]
    assert means == pytest.approx(norms[2:], rel=1e-5)
    assert ">Weight norm</th>" in Path("runs/report.html").read_text("utf-8")


def test_a_saved_run_gains_an_analysis_that_is_added_later(add_analysis, tmp_path):
    before = gs.train("S3", out=tmp_path, **TINY).analysis
    add_analysis()
    after = gs.load(tmp_path).analysis
    assert isinstance(after, gs.Analysis)
    assert (after.weight_norm > 0, after.irreps) == (True, before.irreps)


def test_an_analysis_that_does_not_apply_says_why(add_analysis):
    add_analysis()
    result = gs.analyze(np.eye(6)[gs.group("S3").table], group="S3")
    assert result.analyses["weight_norm"] in result.notes
    assert "weight_norm" not in result.model_dump()
