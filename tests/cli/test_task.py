import json

import pytest
from helpers import python


@pytest.mark.parametrize(
    ("task", "shape", "kind", "group"),
    [
        ("a/b mod 13", [13, 13], "disguised_group", "C12"),
        ("S3", [6, 6], "group", "S3"),
        ("a+b+c mod 5", [5, 5, 5], "word", "C5"),
        ("a^3+a*b mod 7", [7, 7], "none", None),
    ],
)
def test_json_has_the_promised_fields(cli, task, shape, kind, group):
    result = json.loads(cli("task", task, "--json")[1])
    assert (result["shape"], result["values"]) == (shape, shape[0])
    assert (result["structure"]["kind"], result["structure"]["group"]) == (kind, group)
    assert 1 / shape[0] <= result["chance"]["accuracy"] < 1


def test_a_mistake_is_pointed_at(cli):
    status, _, errors = cli("task", "a+*b mod 7")
    formula, pointer = errors.splitlines()[-2:]
    assert (status, formula[pointer.index("^")]) == (2, "*")


@pytest.mark.slow
def test_it_loads_neither_torch_nor_numba():
    script = (
        "import sys; from grokscope.cli import main; main(['task', 'a*b mod 15']);"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    assert "It is a monoid" in python("-c", script).stdout


def test_a_sequence_task_is_shown_by_example(cli):
    status, printed, _ = cli("task", "sort")
    prompt, answer = next(line for line in printed.splitlines() if "->" in line).split("->")
    assert (status, answer.split()) == (0, sorted(prompt.split()[1:-1], key=int))
