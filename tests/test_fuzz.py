"""Damaged versions of valid input may only raise our own error. FUZZ_TRIALS sets how many."""

import os
import random
import re
from contextlib import suppress

import pytest

import grokscope as gs
from grokscope.ranges import listed
from grokscope.spec import Settings, validate
from grokscope.tables.files.reader import read_table

TRIALS = int(os.environ.get("FUZZ_TRIALS", "60"))
PIECES = [
    *"0123(),;:x^*/[]{}<>_-+.|\"'=#\\ \t\r\nekm²₅٣×⋊\0\ufeff\ud800é",
    *[
        "9" * 30,
        "9" * 5000,
        "1e99",
        "nan",
        "null",
        "true",
        "..",
        "()",
        "[[",
        "(" * 2000,
        "SL",
        "Z/",
    ],
]


def read_file(text, folder):
    (folder / "table").write_bytes(text.encode(errors="surrogatepass"))
    return gs.group(folder / "table")


def read_setting(text, _):
    return [
        validate({name: one}, Settings)
        for name in ("steps", "lr")
        for one in listed(name, text)[:3]
    ]


TABLES = [
    "*,e,a,b\ne,e,a,b\na,a,b,e\nb,b,e,a",
    "[ [ 1, 2 ], [ 2, 1 ] ]",
    "0 1 2\n1 2 0\n2 0 1",
    "| × | e | a |\n|---|---|---|\n| e | e | a |\n| a | a | e |",
    '{"labels": ["e", "a"], "table": [["e", "a"], ["a", "e"]]}',
    '{"e": {"e": "e", "a": "a"}, "a": {"e": "a", "a": "e"}}',
    '{"columns": [0, 1], "index": [0, 1], "data": [[0, 1], [1, 0]]}',
    "*  a b\n +----\na| a b\nb| b a",
    r"\begin{array}{c|cc} & e & a \\ \hline e & e & a \\ a & a & e \end{array}",
    "<multtable><row>0 1</row><row>1 0</row></multtable>",
    "{{0, 1}, {1, 0}}",
]
OPERATIONS = [
    *TABLES,
    "A title\na,b,result\n0,0,1\n0,1,\n1,1,0",
    ",p,q,r\nu,1,,2\nv,,0,0",
    "[[[0, 1], [1, null]], [[1, 1], [0, 0]]]",
    '{"a": [0, 1], "b": [1, 1], "result": [0, 1]}',
]
PARSERS = {
    "names": (
        lambda text, _: gs.group(text),
        ["S3", "Z/4Z", "SL(2,2)", "C2^2xD3", "C8:C2[5]", "(Z/8Z)*", "Dic_{3}"],
    ),
    "cycles": (
        lambda text, _: gs.group(text),
        [
            "(1 2 3)(4 5), (1 2)",
            "Group([ (1,2,3), (1,2) ])",
            "<(0 1)>",
            "PermutationGroup([[(1,2),(3,4)], [2,1]])",
            "Cycles[{{1, 2}}]",
        ],
    ),
    "pasted tables": (lambda text, _: gs.group(text), TABLES),
    "table files": (read_file, TABLES),
    "operations": (lambda text, _: read_table(text), OPERATIONS),
    "ranges": (read_setting, ["1-50", "1,2,3", "250k", "1e-3,2_0", "[1..3, 2.5k]"]),
}


def damaged(text, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(text))
        piece = rng.choice([*PIECES, "", text[start : start + 3] * 2])
        text = text[:start] + piece + text[start + rng.choice([0, 0, 1, 1, 4]) :]
    return text


@pytest.mark.parametrize("name", PARSERS)
def test_only_our_own_error_comes_out(name, tmp_path):
    (parse, valid), rng, refused = PARSERS[name], random.Random(0), TRIALS
    for _ in range(TRIALS):
        text = damaged(rng.choice(valid), rng)
        if name == "names":  # a valid group of thousands of elements takes seconds
            text = re.sub(r"(?<!\d)(\d)\d{1,3}(?!\d)", r"\1", text)
        with suppress(gs.GrokscopeError):
            parse(text, tmp_path)
            refused -= 1
    assert 0 < refused < TRIALS
