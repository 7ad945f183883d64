"""Files whose columns, marks or labels could be taken for something else."""

import numpy as np
import pytest
from tables.table_forms import delimited, saved

import grokscope as gs

CELLS = [(a, b) for a in range(5) for b in range(5)]
SUMS = np.add.outer(np.arange(5), np.arange(5)) % 5
TRAINED = np.array([(3 * a + b) % 4 > 0 for a, b in CELLS]).reshape(5, 5)


def listed(header, row):
    return delimited([header.split(","), *(row(a, b) for a, b in CELLS)])


def entries(table):
    return np.array([*table.value_labels, ""])[table.values].tolist()


@pytest.mark.parametrize(
    ("values", "empty"),
    [
        ("+ - 0", None),
        ("Li Na K", None),
        ("none some all", None),
        ("pass fail skip", None),
        ("0 1 -", "-"),
        ("0 1 na", "na"),
        ("yes no -", "-"),
        ("red blue NaN", "NaN"),
    ],
)
def test_a_value_that_looks_like_a_mark(values, empty):
    values = values.split()
    table = gs.task(listed("a,b,result", lambda a, b: [a, b, values[(a + b) % 3]]))
    read = ["" if value == empty else value for value in values]
    assert entries(table) == [[read[(a + b) % 3] for b in range(5)] for a in range(5)]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("seed,a,b,result", lambda a, b: [a % 2, a, b, SUMS[a, b]]),
        ("a,b,p,result", lambda a, b: [a, b, 5, SUMS[a, b]]),
        ("a,b,weight,result", lambda a, b: [a, b, a * b / 7, SUMS[a, b]]),
        ("a,b,c,note", lambda a, b: [a, b, SUMS[a, b], "ok" * (a == b)]),
        ("c,b,a", lambda a, b: [SUMS[a, b], b, a]),
        ("y,x1,x2", lambda a, b: [SUMS[a, b], a, b]),
        ("n,x,y,z", lambda a, b: [5 * a + b, a, b, SUMS[a, b]]),
        ("a,b,result", lambda a, b: [a, "\uff13" if (a, b) == (0, 3) else b, SUMS[a, b]]),
    ],
)
def test_further_columns_and_full_width_digits(header, row):
    assert gs.task(listed(header, row)) == gs.task("a+b mod 5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (listed("a,b,result", lambda a, b: [a, b, ["EU", "NA"][a % 2]]), "'NA' could be a value"),
        (listed("a,b,c,cost", lambda a, b: [a, b, SUMS[a, b], a]), "'c' could be an input"),
        (listed("a,b,sum,product", lambda a, b: [a, b, a + b, a * b]), "'sum' could be an input"),
        (listed("a,b,c,split", lambda a, b: [a, b, a, b % 2]), "Write train or test"),
        (listed("seed,input,target", lambda a, b: [7, f"{a} {b}", f"{a} {a + b}"]), "sequences"),
        (listed("input,target", lambda a, b: [f"{a}+{b}=", a + b]), "sequences"),
        ("*,0,1,2,checked\n0,0,0,0,yes\n1,0,1,2,\n2,0,2,1,no", "last column, 'checked',"),
        (",x,y,z,notes\np,up,up,on,ok\nq,on,up,on,ok", "last column, 'notes',"),
        ("*,0,1,2\nNaN,0,0,0\n1,0,1,2\n2,0,2,1", "label 'NaN' among numbers"),
        ("*,x,y,z\np,red,RED,red\nq,red,tan,tan", "'RED' where others hold 'red'"),
        ('[{"a": 0, "b": 1, "result": 1},]', "not valid JSON"),
    ],
    ids=range(11),
)
def test_a_doubtful_column_or_value_is_named(text, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        gs.task(text)


@pytest.mark.parametrize(
    ("grid", "shapes"),
    [
        (np.maximum.outer(np.arange(7), np.arange(6)), {"top": (6, 6), "bare": (7, 6)}),
        (np.add.outer(np.arange(7), np.arange(6)) % 6, {"top": (6, 6), "bare": (7, 6)}),
        ([[0, 0, 1, 2], [0, 0, 0, 0], [1, 0, 1, 2], [2, 0, 2, 1]], {"top-left": (3, 3)}),
    ],
)
def test_two_layouts_give_one_question_that_the_name_answers(grid, shapes, tmp_path):
    path = saved(delimited(grid), tmp_path)
    for layout, (height, width) in shapes.items():
        with pytest.raises(gs.GrokscopeError, match=f"as {layout}: a {height} x {width} table"):
            gs.task(path)
        assert gs.task(f"{path} as {layout}").values.shape == (height, width)


@pytest.mark.parametrize("function", [np.maximum, np.minimum, np.add, np.bitwise_or, np.multiply])
def test_an_identitys_row_is_no_header(function):
    array = function.outer(np.arange(8), np.arange(8))
    assert entries(gs.task(delimited(array))) == array.astype(str).tolist()


def test_labels_on_the_right():
    table = gs.task("r,q,p,*\nr,q,p,p\np,r,q,q\nq,q,r,r\n")
    assert table.input_labels == (("r", "q", "p"),) * 2
    assert entries(table) == [[*"qqr"], [*"prq"], [*"rqp"]]


@pytest.mark.parametrize(
    ("name", "words"),
    [("split", ["test", "train"]), ("part", ["Val", "Train"]), ("is_test", [1, 0])],
)
def test_a_split_column_is_the_tasks_split(name, words):
    text = listed(f"a,b,c,{name}", lambda a, b: [a, b, SUMS[a, b], words[int(TRAINED[a, b])]])
    assert np.array_equal(gs.task(text).train_mask, TRAINED)
    assert np.array_equal(gs.task(text).values, SUMS)
    assert gs.task(text) != gs.task("a+b mod 5")
    assert gs.group(text).order == 5


def test_a_run_trains_on_the_files_split(tmp_path):
    sides = np.where(TRAINED, "train", "test")
    path = saved(listed("a,b,c,split", lambda a, b: [a, b, SUMS[a, b], sides[a, b]]), tmp_path)
    settings = {"steps": 1, "engine": "torch", "quiet": True}
    gs.train(path, out=tmp_path / "own", **settings)
    run = gs.load(tmp_path / "own")
    assert np.array_equal(run.train_mask, TRAINED)
    assert gs.analyze(run.model, task=path).accuracy.test == run.analysis.accuracy.test is not None
    with pytest.raises(gs.GrokscopeError, match="add split random"):
        gs.train(path, out=tmp_path / "other", train_fraction=0.4, **settings)
    other = gs.train(path, out=tmp_path / "other", train_fraction=0.4, split="random", **settings)
    assert other.train_mask.sum() == 10
