"""Saved analyses and curves."""

import json
import shutil

import pandas as pd
import pytest
from helpers import FIXTURES, contents

import grokscope as gs
from grokscope.experiment.stored import StoredRun
from grokscope.runs import RunFolder


@pytest.fixture
def old_run(tmp_path):
    """A run of the first release's sweep. It has curves and no snapshots."""
    return RunFolder(shutil.copytree(FIXTURES / "sweep-1", tmp_path / "sweep") / "runs/S3-mlp-1")


def save_again(folder, drop=(), **changes):
    """Save the run's results as this version would, but for these changes."""
    run = StoredRun.open(folder)
    fields = json.loads(run.analysis.model_dump_json()) | changes
    names = [*run.curves][1:]
    tables = {name: run.tables[name].drop(columns=[*drop], errors="ignore") for name in names}
    folder.write_results(12, json.dumps(fields), tables)


@pytest.mark.parametrize("change", [{"analysis_version": 1}, {"findings": None}])
def test_an_outdated_analysis_is_computed_again_and_loses_nothing(change, old_run):
    curves = (old_run.path / "irrep_history.csv").read_text()
    save_again(old_run, headline="Outdated.", deep=True, **change)
    before = contents(old_run.path)
    run = StoredRun.open(old_run)
    assert run.analysis.headline != "Outdated."
    assert run.analysis.deep
    assert gs.load_sweep(old_run.path.parents[1]).runs.status.tolist() == ["done", "done"]
    assert contents(old_run.path) == before

    run.save_results()
    assert StoredRun.open(old_run, deep=True).has_results
    assert (old_run.path / "irrep_history.csv").read_text() == curves


def test_a_current_analysis_is_not_computed_again(old_run):
    save_again(old_run, headline="Saved.")
    assert gs.load(old_run.path).analysis.headline == "Saved."


def test_a_new_column_is_measured_where_there_are_weights(old_run):
    save_again(old_run, drop=["squared_weights"], analysis_version=1)
    progress = gs.load(old_run.path).progress
    assert progress.step.tolist() == [0, 10, 12]
    assert progress.squared_weights.notna().tolist() == [False, False, True]


def test_the_curves_outlive_the_analysis(old_run):
    curves = gs.load(old_run.path).irrep_history
    (old_run.path / "analysis.json").unlink()
    StoredRun.open(old_run).save_results()
    pd.testing.assert_frame_equal(gs.load(old_run.path).irrep_history[:6], curves[:6])
