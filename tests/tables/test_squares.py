"""Multiplication tables as users have them."""

import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from helpers import SEEDS, relabelled
from hypothesis import given, settings
from hypothesis import strategies as st
from tables.table_forms import HEADED, NUMBERED, npy, saved

import grokscope as gs
from grokscope.groups.axioms import NotAGroupError
from grokscope.groups.identify import identify
from grokscope.tables.files.export import write_table
from grokscope.tables.files.formats import decode_text

GROUPS = st.builds(
    lambda name, seed: relabelled(gs.group(name), seed)[0],
    st.sampled_from(["C2", "C3", "V4", "S3", "Q8", "C11", "A4", "C7:C3"]),
    SEEDS,
)


def read(content, folder):
    return gs.group(saved(content, folder))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.mark.parametrize("form", NUMBERED)
@settings(max_examples=8)
@given(GROUPS, st.sampled_from([0, 1]))
def test_numbered_tables(form, folder, group, base):
    found = read(NUMBERED[form](group.table + base), folder)
    assert np.array_equal(found.table, group.table)
    assert found.labels[0] == str(base)


@pytest.mark.parametrize("form", HEADED)
@settings(max_examples=8)
@given(GROUPS, st.sampled_from(["g{}", "{}", "(0, {})", "é^{}"]), SEEDS)
def test_labelled_tables_with_rows_in_another_order(form, folder, group, style, seed):
    rng = np.random.default_rng(seed)
    labels = [style.format(i) for i in rng.permutation(group.order)]
    rows = [[labels[a], *(labels[c] for c in group.table[a])] for a in rng.permutation(group.order)]
    found = read(HEADED[form]([["*", *labels], *rows]), folder)
    assert found.labels == tuple(labels)
    assert np.array_equal(found.table, group.table)


@settings(max_examples=10)
@given(GROUPS)
def test_python_objects(group):
    table, labels = group.table, np.array([f"g{i}" for i in range(group.order)])
    frame = pd.DataFrame(labels[table], labels, labels)
    nested = frame.to_dict("index")
    for form in table, table.tolist(), torch.tensor(table), frame, frame[::-1], nested:
        assert np.array_equal(gs.group(form).table, table)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt", ".md", ".json", ".npy", ".xlsx"])
def test_what_is_written_reads_back(suffix, tmp_path):
    labels = ["=1+1", "</script><b>", "a|b", "-x", 'say "hi", twice', "*"]
    for i, group in enumerate(
        [gs.Group(gs.group("S3").table, name="G", labels=labels), *map(gs.group, ["S4", "GL(2,2)"])]
    ):
        write_table(group, path := tmp_path / f"{i}{suffix}")
        assert np.array_equal(gs.group(path).table, group.table)
        assert suffix == ".npy" or gs.group(path).labels == group.labels


def test_labels_never_become_formulas(tmp_path):
    group = gs.Group(gs.group("C2").table, name="G", labels=["=1+1", "@x"])
    for name in "t.csv", "t.xlsx":
        write_table(group, tmp_path / name)
    assert not re.search("(^|,)[=@]", (tmp_path / "t.csv").read_text("utf-8"), re.MULTILINE)
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert {cell.data_type for row in sheet for cell in row} == {"s"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no table"),
        (bytes(range(256)), "not in a format"),
        (b"PK\x03\x04 cut short", "not a readable .xlsx"),
        (npy(np.array([[{}]])), "plain array"),
        (npy(np.zeros((2, 2, 2), int)), "shape"),
        ('{"table": [[0, 1], [1', "not valid JSON"),
        ("0,1,2\n1,2\n2,0,1", "line 2 has 2 entries"),
        ("0,1,2\n1,2,0\n2,0,l", "line 3 holds 'l'"),
        ("O,1,2,3\n1,2,3,0\n2,3,0,1\n3,0,1,2", "can be read in 2 ways"),
        ("*,e,a,b\ne,e,a,b\na,a,a,e\nb,b,e,a", "row of a holds a more than once"),
        ("*,e,a,a\ne,e,a,b\na,a,b,e\nb,b,e,a", "2 columns have the label a"),
        (str(gs.group("C50").table), "in place of entries"),
        ("q,p,r\np,r,q\nr,q,p", "order of its elements is not clear"),
    ],
)
def test_a_bad_file_gets_its_cause(content, message, tmp_path):
    with pytest.raises(gs.GrokscopeError, match=message):
        read(content, tmp_path)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("0,1,2\n1,1,2\n2,2,2", "row of 1 holds 1 more than once"),
        ("*,e,a,b\ne,e,a,b\na,a,,e\nb,b,e,a", "row a and column a is empty"),
        (np.arange(8).reshape(2, 4), "2 rows and 4 columns"),
        (np.zeros((2, 2, 2), int), r"shape \(2, 2, 2\)"),
        ("*,p,q\nu,0,1\nv,1,0", "no column has"),
        ("a,b,result\n0,0,0\n0,1,0\n1,0,0\n1,1,1", "holds 0 more than once"),
    ],
)
def test_a_table_that_is_no_group_points_to_the_task_command(table, cause):
    with pytest.raises(NotAGroupError, match=f"{cause}.* use `grokscope task`.$"):
        gs.group(table)


@pytest.mark.parametrize("table", ["0,1,2\n1,2\n2,0,1", "0,1,2\n1,2,0\n2,0,l", "Some\nwords"])
def test_a_damaged_table_does_not(table):
    with pytest.raises(gs.GrokscopeError) as refusal:
        gs.group(table)
    assert not isinstance(refusal.value, NotAGroupError)


def test_entries_may_be_lists():
    table = gs.group("C3").table
    assert np.array_equal(gs.group(table[table].tolist()).table, table)


def test_a_complete_list_of_examples_can_be_a_group():
    table = gs.group("S3").table
    lines = [f"{a},{b},{c}" for (a, b), c in np.ndenumerate(table)]
    assert np.array_equal(gs.group("\n".join(lines)).table, table)


@pytest.mark.parametrize("name", ["Q8", "U(8)", "U(5)"])
def test_json_entries_may_be_positions_among_labels_that_are_numbers(name):
    group = gs.group(name)
    found = gs.group(json.dumps({"elements": group.labels, "table": group.table.tolist()}))
    assert found.labels == group.labels
    assert np.array_equal(found.table, group.table)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings(encoding):
    for text in "0,1\n1,0", "×;é;a²\r\né;é;a²\r\n", "0,1\n" * 60_000 + "Größe: 2 €\n":
        assert decode_text(text.encode(encoding), "") == text
        assert decode_text((text + "\x1a").encode(encoding), "") == text


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2 * 10**9)
    with pytest.raises(gs.GrokscopeError, match="5,040"):
        gs.group(tmp_path / "huge.csv")


@given(st.sampled_from(["C6", "C2^3", "S4", "D10"]), SEEDS)
def test_the_counterexample_to_associativity_is_true(name, seed):
    """Swapping within a 2 x 2 subsquare leaves a Latin square."""
    group, _ = relabelled(gs.group(name), seed)
    table, t = group.table.copy(), np.argmax(group.element_orders == 2)
    x, y = np.random.default_rng(seed).integers(group.order, size=2)
    rows, columns = [x, table[x, t]], [y, table[t, y]]
    table[np.ix_(rows, columns)] = table[np.ix_(rows, columns[::-1])]
    with pytest.raises(gs.GrokscopeError, match="not associative") as refusal:
        gs.group(table)
    a, b, c = map(int, re.findall(r" [abc] = (\d+)", str(refusal.value)))
    assert table[table[a, b], c] != table[a, table[b, c]]


@given(st.text(',;\t |[]"\n01ab-', max_size=30))
def test_any_file_gives_a_group_or_our_own_error(folder, text):
    try:
        group = read(text, folder)
    except gs.GrokscopeError:
        return
    assert len(group.labels) == group.order


def test_real_users_files(published):
    if not (folder := published.parent / "tables").is_dir():
        pytest.skip("Needs tables/, beside the folder of published models.")
    found = {}
    for path in folder.iterdir():
        try:
            found[path.name] = identify(gs.group(path))
        except gs.GrokscopeError as error:
            found[path.name] = "not associative" in str(error) and "refused"
    assert found.pop("not_associative.csv") == "refused"
    assert sorted(found.values()) == ["C7:C3", "D4", "Q8", "S3", "SL(2,3)"]


@pytest.mark.slow
def test_a_run_keeps_its_files_labels_and_refuses_another_table(cli):
    assert cli("group", "Q8", "--out=mine.csv")[0] == 0
    assert cli("group", "D4", "--out=mine.csv")[0] == 2
    assert cli("train", "mine.csv", "--steps=2")[0] == 0
    assert gs.load("runs/mine.csv-mlp-1").group.labels == gs.group("Q8").labels
    Path("mine.csv").unlink()
    cli("group", "D4", "--out=mine.csv")
    assert "another table" in cli("train", "mine.csv", "--steps=3")[2]
