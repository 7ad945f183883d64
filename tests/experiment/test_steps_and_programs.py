import json
import shutil
from types import SimpleNamespace

import pytest

import grokscope as gs
from grokscope.analyses.programs.source import marked
from grokscope.experiment.program_file import write_program

FOUND = SimpleNamespace(program=SimpleNamespace(source=marked("new\n")))
NONE = SimpleNamespace(program=None)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_earlier_step_is_analysed_with_the_runs_split(grokked, cli, tmp_path):
    before, step = contents(grokked.path), grokked.snapshot_steps[2]
    status, out, _ = cli("analyze", grokked.path, "--step", step, "--out", "early", "--json")
    result, row = json.loads(out), grokked.history.set_index("step").loc[step]
    assert (status, result["step"], result["explained"]) == (0, step, False)
    assert result["accuracy"]["test"] == pytest.approx(row.test_accuracy, abs=2e-3)
    assert f"snapshot of step {step}" in (tmp_path / "early/report.html").read_text("utf-8")
    assert contents(grokked.path) == before


def test_a_snapshot_is_a_run_that_cannot_replace_the_last_page(grokked):
    step = grokked.snapshot_steps[2]
    early = gs.study(grokked, step=step)
    assert early.history.step.max() == early.step == step
    assert early.model.W_U.equal(grokked.snapshot(step).W_U)
    trained = early.history.train_accuracy.iloc[-1]
    assert early.ablate().train_accuracy.item() == pytest.approx(trained, abs=2e-3)
    for out in None, grokked.path:
        with pytest.raises(gs.GrokscopeError, match="Name another folder"):
            early.write_report(out)
    assert gs.study(early, step=grokked.step).analysis == grokked.analysis


def test_a_missing_step_lists_the_others(grokked, cli):
    status, _, error = cli("analyze", grokked.path, "--step", 3)
    assert status == 2
    assert ", ".join(map(str, grokked.snapshot_steps)) in " ".join(error.split())
    with pytest.raises(gs.GrokscopeError, match="step needs a run"):
        gs.study(grokked.model, step=0)


def test_the_program_lies_beside_every_page(grokked, tmp_path):
    assert grokked.program.startswith("# Written by grokscope.")
    copy = gs.load(shutil.copytree(grokked.path, tmp_path / "copy"))
    (copy.path / "program.py").unlink()
    for page in grokked.path / "x", copy.write_report(), copy.write_report(tmp_path / "out"):
        assert (page.parent / "program.py").read_text("utf-8") == grokked.program


def test_only_a_program_of_ours_is_replaced_or_removed(tmp_path, caplog):
    (path := tmp_path / "program.py").write_text(marked("old\n"))
    write_program(tmp_path, FOUND)
    assert path.read_text() == FOUND.program.source
    write_program(tmp_path, NONE)
    assert not path.exists()
    for own in "print('mine')\n", marked("old\n") + "# edited\n":
        path.write_text(own)
        for analysis in FOUND, NONE:
            write_program(tmp_path, analysis)
            assert path.read_text() == own
    assert caplog.text.count("the program was not saved") == 2
