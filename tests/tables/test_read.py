import numpy as np
import pandas as pd
import pytest

import grokscope as gs
from grokscope.tasks.registry import parse_task

DIFFERENCES = (np.arange(5)[:, None] - np.arange(5)) % 5


def test_every_form_of_one_operation_gives_one_table(tmp_path):
    grid, listed = tmp_path / "grid.csv", tmp_path / "list.csv"
    pd.DataFrame(DIFFERENCES).to_csv(grid)
    rows = [f"{a},{b},{value}" for (a, b), value in np.ndenumerate(DIFFERENCES)]
    listed.write_text("\n".join(["a,b,result", *rows]))
    forms = [DIFFERENCES, DIFFERENCES.tolist(), pd.DataFrame(DIFFERENCES), grid, str(listed)]
    tables = [*map(gs.task, forms), gs.task(lambda a, b: (a - b) % 5, sizes=(5, 5))]
    assert set(tables) == {gs.task("a-b mod 5")}
    assert [table.name for table in tables[3:5]] == ["grid.csv", "list.csv"]
    assert gs.task(DIFFERENCES, name="minus").name == "minus"


def test_an_array_has_no_headers():
    with_identity = np.block(
        [[0, 1 + np.arange(3)], [np.c_[1 + np.arange(3), 1 + gs.group("C3").table]]]
    )
    table = gs.task(with_identity)
    assert (table.shape, table.structure.kind) == ((4, 4), "monoid")


@pytest.mark.parametrize(
    ("given", "kind", "name"),
    [
        ("S3", "group", "S3"),
        ("a+b mod 5", "group", "C5"),
        ("x*y in S3", "group", "S3"),
        (gs.task("S3"), "group", "S3"),
        ("a+b+1 mod 5", "disguised", "a+b+1 mod 5"),
        ("x/y mod 5", "disguised", "a/b mod 5"),
        ("a^2+b^2 mod 13", "other", "a^2+b^2 mod 13"),
        ("a*b*a^-1 in S3", "other", "a*b*a^-1 in S3"),
    ],
)
def test_a_task_knows_whether_it_is_a_whole_group(given, kind, name):
    task = parse_task(given)
    found = "group" if task.is_group else "disguised" if task.whole_group else "other"
    assert (found, task.name) == (kind, name)


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        (max, {}, "needs the sizes"),
        ("a+b mod 5", {"sizes": (5, 5)}, "Only a function"),
        ("a+b mod 5", {"name": 3}, "name must be"),
        ("a+b", {}, "End the formula"),
        ("missing.csv", {}, "no file"),
    ],
)
def test_a_mistake_names_its_remedy(spec, options, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        gs.task(spec, **options)
