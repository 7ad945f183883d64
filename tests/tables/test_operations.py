"""Tables that need not be groups, and lists of examples."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import SEEDS
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from tables.table_forms import HEADED, NUMBERED, delimited, saved, workbook

import grokscope as gs
from grokscope.tables.files.reader import read_table

STYLES = st.sampled_from(["g{}", "{}", "(0, {})", "é^{}"])
KEEP_EMPTY_CELLS = [form for form in HEADED if form not in ("whitespace", "sage")]
MOD_5 = {(str(a), str(b)): str(a * b % 5) for a in range(5) for b in range(5)}


def as_dict(table):
    assert table.values.dtype == np.int64
    assert table.values.shape == tuple(map(len, table.input_labels))
    cells = zip(itertools.product(*table.input_labels), table.values.flat, strict=True)
    return {inputs: table.value_labels[value] for inputs, value in cells if value >= 0}


def of_array(array):
    return {tuple(map(str, at)): str(int(x)) for at, x in np.ndenumerate(array) if x == x}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("operations")


@pytest.mark.parametrize("form", NUMBERED)
@settings(max_examples=5)
@given(st.sampled_from([(3, 3), (7, 7), (4, 9), (12, 7)]), SEEDS)
def test_tables_of_numbers(form, folder, shape, seed):
    array = np.random.default_rng(seed).integers(-2, 12, shape)
    # A long first row and column without a repeat could be labels, and so get a question.
    assume(min(shape) < 4 or any(len({*line}) < len(line) for line in (array[0, 1:], array[1:, 0])))
    assert as_dict(read_table(saved(NUMBERED[form](array), folder))) == of_array(array)


@pytest.mark.parametrize("form", HEADED)
@settings(max_examples=8)
@given(st.tuples(st.integers(2, 8), st.integers(2, 8)), st.tuples(STYLES, STYLES, STYLES), SEEDS)
def test_tables_with_headers(form, folder, shape, styles, seed):
    rng = np.random.default_rng(seed)
    rows, columns, values = (
        [style.format(i) for i in rng.permutation(n)]
        for style, n in zip(styles, (*shape, 4), strict=True)
    )
    cells = {(a, b): values[rng.integers(4)] for a in rows for b in columns}
    if form in KEEP_EMPTY_CELLS:
        cells = {at: value for i, (at, value) in enumerate(cells.items()) if rng.random() * i < 9}
        cells.pop((rows[0], columns[-1]))
    grid = [["*", *columns], *([a, *(cells.get((a, b), "") for b in columns)] for a in rows)]
    table = read_table(saved(HEADED[form](grid), folder))
    assert as_dict(table) == cells
    assert table.values.shape == shape


def test_inputs_named_a_and_b_are_read_in_that_order(folder):
    text = "result,B,a\n1,0,0\n2,1,0\n0,0,1\n"
    expected = {("0", "0"): "1", ("0", "1"): "2", ("1", "0"): "0"}
    assert as_dict(read_table(saved(text, folder))) == expected


def test_a_row_beside_a_groups_table_is_not_dropped(folder):
    array = np.outer(np.arange(7), np.arange(1, 7)) % 7
    for rows in array, array[::-1]:
        text = "\n".join(",".join(map(str, row)) for row in rows)
        assert as_dict(read_table(saved(text, folder))) == of_array(rows)


def test_a_rare_word_among_words_is_no_typo(folder):
    text = "*,x,y\n0,x,y\n1,y,x\n2,x,z\n3,y,y\n"
    assert as_dict(read_table(saved(text, folder)))["2", "y"] == "z"


@pytest.mark.parametrize("names", ["{} {} {}", "r{} c{} v{}"])
def test_a5_with_rows_columns_and_values_shuffled(names, folder):
    rng, product = np.random.default_rng(0), gs.group("A5").table
    rows, columns, values = (
        np.array([name.format(i) for i in rng.permutation(60)]) for name in names.split()
    )
    frame = pd.DataFrame(values[product], rows, columns)
    for source in frame, saved(frame.to_csv(), folder):
        assert as_dict(read_table(source)) == frame.stack().to_dict()


def test_one_set_of_labels_has_one_order():
    numbers = read_table("*,10,-1,2\n2,10,2,2\n10,-1,2,2\n-1,2,2,2")
    assert {*numbers.input_labels, numbers.value_labels} == {("-1", "2", "10")}
    words = read_table("*,z,a,m\nm,a,a,z\nz,m,a,a\na,z,z,z")
    assert {*words.input_labels, words.value_labels} == {("z", "a", "m")}


@pytest.mark.parametrize("text", ["e,a,b\na,b,e\nb,e,a", "[[1, 2], [2, 1]]", "0,1\n0,1\n1,0"])
def test_a_group_reads_as_the_group_reader_has_it(text):
    group, table = gs.group(text), read_table(text)
    assert np.array_equal(table.values, group.table)
    assert {*table.input_labels, table.value_labels} == {group.labels}


@pytest.mark.parametrize("shape", [(6,), (1, 4), (20, 3), (3, 3, 3), (2, 3, 2, 3)])
def test_arrays(shape, folder):
    array = np.random.default_rng(0).integers(-1, 40, shape)
    np.save(folder / "array.npy", array)
    for source in array, array.tolist(), torch.tensor(array), folder / "array.npy":
        assert as_dict(read_table(source)) == of_array(array)
    empty = np.arange(array.size).reshape(shape) % 3 == 0
    floats, objects = np.where(empty, np.nan, array), np.where(empty, None, array)
    for source in floats, objects, objects.tolist(), np.ma.array(array, mask=empty):
        assert as_dict(read_table(source)) == of_array(floats)


@pytest.mark.parametrize("mark", ["", "NaN", "?", "-"])
def test_division_keeps_its_empty_column(mark):
    rows = [[mark, *(a * pow(b, -1, 7) % 7 for b in range(1, 7))] for a in range(7)]
    headed = [["/", *range(7)], *([a, *row] for a, row in enumerate(rows))]
    expected = {(str(a * b % 7), str(b)): str(a) for a in range(7) for b in range(1, 7)}
    for grid in rows, headed:
        table = read_table(delimited(grid))
        assert (table.values.shape, as_dict(table)) == ((7, 7), expected)


def test_dataframes_and_dictionaries():
    array = np.array([[0, 1, np.nan], [2, 2, 0]])
    frame = pd.DataFrame(array, ["u", "v"], ["p", "q", "r"])
    expected = {at: str(int(x)) for at, x in frame.stack().dropna().items()}
    unindexed = frame.reset_index(names="Unnamed: 0")
    for source in frame, frame.to_dict("index"), frame.to_json(orient="split"), unindexed:
        assert as_dict(read_table(source)) == expected
    assert as_dict(read_table(pd.DataFrame(array))) == of_array(array)
    positions = {"elements": ["1", "x"], "table": [[0, 0], [1, None]]}
    assert as_dict(read_table(positions)) == {("1", "1"): "1", ("1", "x"): "1", ("x", "1"): "x"}


LISTS = {
    "plain": delimited,
    "header": lambda rows: delimited([["a", "b", "result"], *rows]),
    "other names": lambda rows: delimited([["x", "y", "z"], *rows], "\t"),
    "result first": lambda rows: delimited([["label", "a", "b"], *([c, a, b] for a, b, c in rows)]),
    "remarks": lambda rows: delimited([["a", "b", "result", "seen"], *([*r, r[0]] for r in rows)]),
    "title": lambda rows: delimited([["Products, mod 5"], [], ["a", "b", "a*b"], *rows], ";"),
    "spaces": lambda rows: "# a b c\n" + delimited(rows, " "),
    "equations": lambda rows: "".join(f"{a} * {b} = {c}\n" for a, b, c in rows),
    "tuples": lambda rows: "".join(f"({a}, {b}, {c})\n" for a, b, c in rows),
    "repeats": lambda rows: delimited([*rows, *rows[:3]]),
    "markdown": lambda rows: HEADED["markdown"]([["a", "b", "c"], *rows]),
    "xlsx": lambda rows: workbook([["a", "b", "result"], *rows]),
    "json": json.dumps,
    "records": lambda rows: pd.DataFrame(rows, columns=[*"abc"]).to_json(orient="records"),
    "pandas index": lambda rows: pd.DataFrame(rows, columns=[*"abc"]).to_csv(),
}


@pytest.mark.parametrize("form", LISTS)
def test_lists_of_examples(form, folder):
    rows = np.random.default_rng(0).permutation([[*at, c] for at, c in MOD_5.items()])[:20].tolist()
    table = read_table(saved(LISTS[form](rows), folder))
    assert as_dict(table) == {(a, b): c for a, b, c in rows}
    assert {*table.input_labels, table.value_labels} == {tuple("01234")}


def test_examples_in_python():
    rows = [(int(a), int(b), int(c)) for (a, b), c in MOD_5.items()]
    frame = pd.DataFrame(rows, columns=["x", "y", "z"])
    for source in rows, MOD_5, frame, frame.sample(frac=1, random_state=0), frame.to_dict("list"):
        assert as_dict(read_table(source)) == MOD_5


@pytest.mark.parametrize("inputs", [1, 3, 4])
def test_other_numbers_of_inputs(inputs):
    array = np.random.default_rng(0).integers(5, size=(4,) * inputs)
    rows = [[*at, value] for at, value in np.ndenumerate(array)]
    for header in [], [[*"abcd"[:inputs], "result"]]:
        assert as_dict(read_table(delimited(header + rows))) == of_array(array)


def test_a_long_list_is_not_taken_for_a_large_group():
    array = np.multiply.outer(np.arange(73), np.arange(73)) % 73
    table = read_table(delimited([*at, value] for at, value in np.ndenumerate(array)))
    assert np.array_equal(table.values, array)


def test_a_group_acting_on_three_points_is_a_table():
    action = np.array(list(itertools.permutations(range(3))))
    assert np.array_equal(read_table(delimited(action.tolist())).values, action)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a,b,result\n0,1,2\n1,1,0\n0,1,1", "inputs 0, 1, line 2 gives 2 but line 4 gives 1"),
        ("a,b,result\n0,,2\n1,1,0", "line 2 lacks an input"),
        ("a,b,result\n0,1,2\nNaN,1,0", "line 3 lacks an input"),
        (",1,2,3\n1,2,3,0\n2,3,0,1\n3,0,1,2", r"(?s)as top-left: a 3 x 3.*as bare: a 4 x 4"),
        ("*,p,q\nu,0,1\nv,1,1\nTotal,1,2", "'Total'"),
        ("a,b,c,d,e,result\n0,0,0,0,0,1\n0,0,0,1,1,0", "5 inputs"),
        (delimited([a, a + 1, a + 2] for a in range(9)), r"(?s)as examples.*as bare: a 9 x 3"),
        ("0,1,2\n1,1\n2,2,2", "line 2 has 2 entries"),
        ("0,1,2\n1,1,2\n2,2,Z", "line 3 holds 'Z'"),
        ("*,a,b,b\nu,0,0,1\nv,1,0,0", "2 columns have the label b"),
        (str(np.zeros((50, 50), int)), "in place of entries"),
        ("Dear reader,\nthis is a letter, no more.", "holds no table"),
        (np.full((2, 2), np.nan), "holds no table"),
        (np.zeros((2,) * 5, int), "1 to 4 inputs"),
        (np.broadcast_to(0, (5041, 5041)), "5,040 x 5,040"),
        (np.broadcast_to(0, (10**4,) * 4), "5,040 x 5,040"),
        ([[0] * 6000] * 6000, "5,040 x 5,040"),
        (
            delimited([[*"abc", "out"], *([i % 300, i // 2, i % 301, 0] for i in range(600))]),
            "5,040",
        ),
    ],
    ids=lambda value: str(type(value).__name__),
)
def test_refusals(source, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        read_table(source)
