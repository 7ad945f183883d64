"""Sequence examples as arrays and in files."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import grokscope as gs
from grokscope.tasks.registry import parse_task
from grokscope.tasks.sequences.given.stored import StoredExamples
from grokscope.tasks.sequences.showing import answer, question

LISTS = [list(one) for length in (1, 2, 3) for one in product([1, 2, 10], repeat=length)]
PAIRS = [(" ".join(map(str, one)), " ".join(map(str, one[::-1]))) for one in LISTS]
FRAME = pd.DataFrame(PAIRS, columns=["input", "target"])
NESTED = pd.DataFrame({"prompt": LISTS, "answer": [one[::-1] for one in LISTS]})
CSV = FRAME.to_csv(index=False)

FORMS = {
    "plain.csv": CSV,
    "index.csv": FRAME.assign(note="a, b").to_csv(),
    "other_order.tsv": FRAME[["target", "input"]].to_csv(sep="\t", index=False),
    "no_header.txt": FRAME.to_csv(sep="\t", index=False, header=False),
    "excel.csv": "\ufeffMy data;\r\n\r\n" + CSV.title().replace(",", ";").replace("\n", "\r\n"),
    "lists.csv": NESTED.to_csv(index=False),
    "numpy.csv": NESTED.map(np.array).to_csv(index=False),
    "text.jsonl": FRAME.to_json(orient="records", lines=True),
    "lists.jsonl": NESTED.to_json(orient="records", lines=True),
    "records.json": NESTED.to_json(orient="records", indent=2),
}


def read(tmp_path, text, name="examples.csv", **options):
    (tmp_path / name).write_bytes(text.encode())
    return gs.sequences(tmp_path / name, **options) if options else parse_task(tmp_path / name)


def pairs_of(task):
    examples, labels = task.stored.examples, task.vocabulary
    rows = range(len(examples))
    return [(question(examples, i, labels), answer(examples, i, labels)) for i in rows]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_file_gives_the_same_examples(tmp_path, name):
    task = read(tmp_path, FORMS[name], name)
    assert task.vocabulary == ("1", "2", "10", "SEP")
    assert pairs_of(task) == [(f"{prompt} SEP", reverse) for prompt, reverse in PAIRS]


@pytest.mark.parametrize(
    "text",
    [
        "input,target\n0,1\n1,2\n2,1\n3,0\n",
        "a,b,result\n" + "".join(f"{a},{b},{a * b % 3}\n" for a in range(3) for b in range(3)),
        "x,y,result\n"
        + "".join(f"{a} go,{b} go,{min(a, b)}\n" for a in ("a", "b", "c") for b in ("a", "b", "c")),
        "a,b,result,source\n0,0,0,my notes\n0,1,0,my notes\n1,0,0,my notes\n1,1,1,my notes\n",
        ",e,(1 2)\ne,e,(1 2)\n(1 2),(1 2),e\n",
    ],
)
def test_tables_stay_tables(tmp_path, text):
    assert read(tmp_path, text).table.values.size in (4, 9)


def test_a_split_column_is_followed_and_a_copy_on_both_sides_is_not_tested(tmp_path):
    frame = FRAME.assign(split=["train"] * 30 + ["val"] * 4 + ["Test"] * 5)
    task = read(tmp_path, pd.concat([frame, frame[:1].assign(split="test")]).to_csv(index=False))
    split = task.split(task.usual_spec())
    assert [*map(len, (split.train, split.validation, split.test))] == [31, 4, 5]
    assert {answer(split.test, i, task.vocabulary) for i in range(5)} == {*frame.target[-5:]}
    assert task.given_samples().is_unseen


def test_answers_at_each_position_and_sets(tmp_path):
    text = "input,target\na b,x y\nb a a,-100 x x\n"
    assert pairs_of(read(tmp_path, text, each_position=True)) == [("a b", "x y"), ("b a a", "x x")]
    lines = [
        {"input": ["(", ")"], "target": [["(", ")"], ["("]]},
        {"input": "( (", "target": [[")"]]},
    ]
    task = read(tmp_path, "\n".join(map(json.dumps, lines)))
    assert pairs_of(task) == [("( )", "{( )} {(}"), ("( (", "{)}")]
    task = read(
        tmp_path, '{"tokens": [3, 1], "targets": [-100, 2]}\n{"tokens": [1], "targets": [0]}'
    )
    assert task.stored.examples.targets.tolist() == [[-100, 2], [0, -100]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input,target\n1 2,3\n2 2,\n", "line 3 has no target"),
        ("input,target\n1 2,3\n\n1 2,4\n", r"line 4 has the answer \[4\] .* \[3\] in line 2"),
        ("input,target\n1 2,3\n1,2,4\n", "line 3 has more than the 2 columns"),
        ("input,target,split\n1 2,3,train\n2 2,4,tset\n", "line 3 has 'tset' as its split"),
        ('{"input": "1 2", "target": 3}\n{"input": "1 1"\n', "not valid JSON at line 2"),
        (f"input,target\n1 2,3\n{'1 ' * 1024},3\n", "line 3 has 1,025 tokens"),
    ],
)
def test_the_first_bad_line_is_named(tmp_path, text, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("tokens", "targets", "message"),
    [
        ([[0, 1], [1, -1]], [[0, 1], [0, 1]], r"tokens\[1, 1\] is -1"),
        ([[0, 1.5]], [[0, 1]], r"tokens\[0, 1\] is 1.5"),
        ([[0, 1]], [[-1, 1]], r"targets\[0, 0\] is -1.* -100 marks"),
        ([[0, 1], [1, 0]], [[0, 1], [-100, -100]], r"targets\[1\] asks for nothing"),
        ([[0, 1], [1]], [[0, 1], [1, 1]], r"tokens\[1\] has 1 entries"),
        (np.zeros((2, 3)), np.zeros((2, 2)), r"shape \(2, 3\), and targets \(2, 2\)"),
        ([["a"]], [[0]], "tokens must be an array of whole numbers"),
    ],
)
def test_the_first_bad_entry_is_named(tokens, targets, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        gs.sequences(tokens=tokens, targets=targets)


def test_answers_that_depend_on_later_tokens_get_a_warning():
    task = gs.sequences(tokens=[[0, 1], [1, 1], [0, 2]], targets=[[1, -100], [1, -100], [2, -100]])
    assert "Rows 0 and 2" in task.setup(task.usual_spec()).warnings()[-1]


def test_a_npz_file_is_read_without_pickles(tmp_path):
    tokens, path = np.array([[0, 1], [1, 1]]), tmp_path / "x.npz"
    np.savez(path, tokens=tokens, targets=np.eye(2, dtype=bool)[tokens])
    assert pairs_of(parse_task(str(path))) == [("0 1", "{0} {1}"), ("1 1", "{1} {1}")]
    np.savez(path, tokens=tokens.astype(object), targets=tokens)
    with pytest.raises(gs.GrokscopeError, match=r"Cannot read x\.npz"):
        parse_task(path)
    np.savez(path, x=tokens)
    with pytest.raises(gs.GrokscopeError, match="needs the arrays tokens and targets"):
        parse_task(path)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=4), min_size=1, max_size=60))
def test_any_examples_are_stored_exactly_and_split_without_overlap(rows):
    task = gs.sequences(tokens=rows, targets=rows)
    assert StoredExamples.from_arrays(task.stored.to_arrays()).digest() == task.digest
    split = task.split(task.usual_spec())
    train, test = split.train, split.test
    asked = {bytes(train.tokens[i, : t + 1]) for i, t in np.argwhere(train.is_asked)}
    assert asked
    assert asked.isdisjoint(
        bytes(row[:n]) for row, n in zip(test.tokens, test.lengths, strict=True)
    )
    assert bool(test) == (len({*map(tuple, rows)}) > 1)
