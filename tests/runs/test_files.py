"""Writing files and naming them, with Windows and macOS simulated."""

import os
import re
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import grokscope as gs
from grokscope.runs import Checkpoint, Manifest, RunFolder, files


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    files.write(tmp_path / "file", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(gs.GrokscopeError, match="No space left"):
        files.write(tmp_path / "file", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.fixture
def open_on_windows(monkeypatch):
    """Returns, by file name, how many more attempts to replace it will fail."""
    refusals, replace = {}, Path.replace

    def refuse_or_replace(source, target):
        if refusals.get(target.name):
            refusals[target.name] -= 1
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refuse_or_replace)
    monkeypatch.setattr(files, "_RETRY_SECONDS", (0, 0, 0))
    monkeypatch.setattr(sys, "platform", "win32")
    return refusals


def test_windows_waits_for_a_reader_and_names_one_that_stays(open_on_windows, tmp_path):
    open_on_windows.update(brief=2, long=99)
    files.write(tmp_path / "brief", "text")
    with pytest.raises(gs.GrokscopeError, match="open in another program"):
        files.write(tmp_path / "long", "text")
    assert [path.name for path in tmp_path.iterdir()] == ["brief"]


def test_a_history_that_is_open_does_not_stop_training(open_on_windows, tmp_path):
    open_on_windows["history.csv"] = 99
    (folder := RunFolder(tmp_path)).write_manifest(Manifest(settings={}))
    folder.commit(Checkpoint(5, {}), {}, [])
    assert folder.find_checkpoint()[0].step == 5


@pytest.mark.parametrize("call", [gs.analyze, gs.load, lambda out: gs.sweep("S3", out=out)])
def test_a_path_that_cannot_be_looked_at_is_refused(call, tmp_path):
    with pytest.raises(gs.GrokscopeError, match="Cannot use"):
        call(tmp_path / ("x" * 300))


def test_a_folder_that_finder_or_explorer_has_shown_is_still_empty(tmp_path):
    for name in ".DS_Store", "desktop.ini":
        (tmp_path / name).touch()
    assert RunFolder(tmp_path).find_manifest() is None


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("SL(2,5)", "SL_2_5"),
        ("C2^3xS4", "C2^3xS4"),
        ("my table (mod 7) in Z.csv", "my_table_mod_7_in_Z.csv"),
        ("a/b mod 97", "a_div_b_mod_97"),
        ("a*b mod 97", "a_times_b_mod_97"),
        ("a*b*a^-1 in S5", "a_times_b_times_a_pow_minus_1_in_S5"),
    ],
)
def test_folder_names(name, safe):
    assert files.safe_name(name) == safe == files.safe_name(safe)


expressions = st.recursive(
    st.sampled_from(["a", "b", "2"]),
    lambda inner: st.builds(
        str.format, st.sampled_from(["{}{}{}", "({}{}{})"]), inner, st.sampled_from("+-*/^"), inner
    ),
)


@given(st.sets(expressions, max_size=30), st.sampled_from(["mod 97", "in S5", "in SL(2,3)"]))
def test_different_formulas_get_different_short_names(formulas, ending):
    names = {files.safe_name(f"{one} {ending}").lower() for one in formulas}
    assert len(names) == len(formulas)
    assert all(re.fullmatch(r"\w{1,40}", name, re.ASCII) for name in names)


def test_names_that_a_file_system_would_refuse(monkeypatch):
    one, other = (files.safe_name("群" * 100 + end) for end in "12")
    assert (one != other, len(one.encode()) < 200) == (True, True)
    monkeypatch.setattr(sys, "platform", "win32")
    assert [*map(files.safe_name, ["aux.csv", "NUL", "auxiliary"])] == [
        "aux-file.csv",
        "NUL-file",
        "auxiliary",
    ]
