"""Multiplication tables as users have them."""

import csv
import io
import json
import re
import textwrap
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from helpers import SEEDS, relabelled
from hypothesis import given, settings
from hypothesis import strategies as st

import grokscope as gs
from grokscope.groups.identify import identify
from grokscope.groups.tables.export import write_table

GROUPS = st.builds(
    lambda name, seed: relabelled(gs.group(name), seed)[0],
    st.sampled_from(["C2", "C3", "V4", "S3", "Q8", "C11", "A4", "C7:C3"]),
    SEEDS,
)


def delimited(rows, delimiter=",", newline="\n"):
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=newline).writerows(rows)
    return text.getvalue()


def spaced(rows):
    return "".join(" ".join(f"{cell:>8}" for cell in row) + "\n" for row in rows)


def barred(rows, between):
    lines = [f"| {' | '.join(row)} |\n" for row in rows]
    return "".join([lines[0], between * len(rows[0]) + "|\n", *lines[1:]])


def sage(rows):
    header, *lines = (f"{row[0]}| {' '.join(row[1:])}\n" for row in rows)
    return "".join([header.replace("|", " "), " +------\n", *lines])


def workbook(rows):
    book = openpyxl.Workbook()
    for row in [["My group"], [], *rows]:
        book.active.append([None, *(int(cell) if cell.isdecimal() else cell for cell in row)])
    book.save(content := io.BytesIO())
    return content.getvalue()


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


NUMBERED = {
    "csv": lambda t: delimited(t.tolist()),
    "whitespace": lambda t: spaced(t.tolist()),
    "savetxt": lambda t: spaced([[f"{x:.18e}" for x in row] for row in t]),
    "json": lambda t: json.dumps({"table": t.tolist()}),
    "numpy str": lambda t: np.array2string(t, max_line_width=30),
    "numpy repr": repr,
    "gap": lambda t: f"gap> MultiplicationTable(G);\n{t.tolist()}".replace("], ", " ], \n  "),
    "gap, wrapped": lambda t: textwrap.fill(str(t.tolist()), 20, subsequent_indent="  "),
    "npy": npy,
    "float npy": lambda t: npy(t.astype(float)),
    "xlsx": lambda t: workbook(t.astype(str).tolist()),
    "pandas": lambda t: pd.DataFrame(t).to_csv(),
}

HEADED = {
    "csv": delimited,
    "blank corner": lambda rows: delimited([["", *rows[0][1:]], *rows[1:]]),
    "spreadsheet": lambda rows: delimited([["A table"], [], *rows, [""] * 3], ";", "\r\n").encode(
        "utf-8-sig"
    ),
    "utf-16 tsv": lambda rows: delimited(rows, "\t", "\r\n").encode("utf-16"),
    "whitespace": spaced,
    "markdown": lambda rows: "# A table\n\n" + barred(rows, "|:-:"),
    "sage": sage,
    "json": json.dumps,
    "xlsx": workbook,
}


def read(content, folder):
    path = folder / "table"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return gs.group(path)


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
        ("O,1,2,3\n1,2,3,0\n2,3,0,1\n3,0,1,2", "line 1 holds 'O'"),
        ("*,e,a,b\ne,e,a,b\na,a,a,e\nb,b,e,a", "row of a holds a more than once"),
        ("*,e,a,a\ne,e,a,b\na,a,b,e\nb,b,e,a", "2 columns have the label a"),
        (str(gs.group("C50").table), "in place of entries"),
        ("q,p,r\np,r,q\nr,q,p", "order of its elements is not clear"),
    ],
)
def test_a_bad_file_gets_its_cause(content, message, tmp_path):
    with pytest.raises(gs.GrokscopeError, match=message):
        read(content, tmp_path)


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
