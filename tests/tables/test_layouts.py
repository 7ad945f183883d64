"""Random tables in random layouts. Each is read as it was written, or gets a question."""

import itertools
import os
import random
from collections import Counter

from tables.table_forms import HEADED, saved

import grokscope as gs
from grokscope.tables.files.cells import Ambiguous

TRIALS = int(os.environ.get("FUZZ_TRIALS", "400"))
WORDS = ["Li", "Na", "K", "red", "none", "east", "up", "Rb", "cat", "dog", "Cs", "no", "yes", "elm"]
ALPHABETS = {
    "from 0": lambda n: [str(i) for i in range(n)],
    "from 1": lambda n: [str(i + 1) for i in range(n)],
    "letters": lambda n: list("pqrstuvwefghijk"[:n]),
    "series": lambda n: [f"g{i}" for i in range(n)],
    "words": lambda n: WORDS[:n],
    "signs": lambda n: ["+", "-", "0", "1", "2", "3", "4", "5", "6", "7", "8", "9"][:n],
}
FORMULAS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a * b + a,
    lambda a, b: a * a + 2 * b,
    max,
    min,
]
TABLE_LAYOUTS = ["top-left", "top-left", "top-right", "bottom-left", "top", "left", "bare"]
EXTRAS = {
    "note": lambda rng, i: rng.choice(["", "ok", "checked twice"]),
    "weight": lambda rng, i: f"{rng.random():.3f}",
    "seed": lambda rng, i: "7",
    "n": lambda rng, i: str(i),
    "split": lambda rng, i: "test" if i % 3 else "train",
}


def random_table(rng):
    """Return the labels of the rows and the columns, and the rows of entries."""
    names = [*rng.choices([name for name in ALPHABETS if name != "signs"], k=2)]
    names.append(rng.choice(list(ALPHABETS)))
    kind = rng.choice(["group", "formula", "random"])
    if kind == "group":
        table = gs.group(rng.choice(["C3", "V4", "C5", "S3", "Q8", "C11"])).table
        labels = ALPHABETS[names[0]](len(table))
        return labels, labels, [[labels[x] for x in row] for row in table]
    height, count = rng.randint(4, 12), rng.randint(3, 9)
    width = max(3, rng.choice([height, height, height - 1, rng.randint(3, 12)]))
    if rng.random() < 0.5:
        names, count = [names[0]] * 3, width
    rows, columns, values = (
        ALPHABETS[name](n) for name, n in zip(names, (height, width, count), strict=True)
    )
    entry = rng.choice(FORMULAS) if kind == "formula" else lambda a, b: rng.randrange(count)
    entries = [[values[entry(a, b) % count] for b in range(width)] for a in range(height)]
    entries[-1][:2] = values[:2]  # among numbers alone, "-" marks an empty cell
    return rows, columns, entries


def as_grid(rng, rows, columns, entries, layout):
    corner = rng.choice(["*", "", "op", "a\\b", "0" if layout == "top-left" else "×"])
    grid = [[corner, *columns], *([a, *row] for a, row in zip(rows, entries, strict=True))]
    if "right" in layout:
        grid = [[*row[1:], row[0]] for row in grid]
    if "bottom" in layout:
        return [*grid[1:], grid[0]]
    grid = [row[1:] for row in grid] if layout in ("top", "bare") else grid
    return grid[1:] if layout in ("left", "bare") else grid


def as_list(rng, cells):
    names = rng.choice([["a", "b", "result"], ["x", "y", "z"], ["left", "right", "label"], None])
    rows = [[*at, value] for at, value in cells.items()]
    if rng.random() < 0.5:
        extra, place = rng.choice(list(EXTRAS)), rng.choice([0, 2, 3])
        for i, row in enumerate(rows):
            row.insert(place, EXTRAS[extra](rng, i))
        names = [*(names := names or [*"abc"])[:place], extra, *names[place:]]
    return [names, *rows] if names else rows


def cells_of(table):
    cells = zip(itertools.product(*table.input_labels), table.values.flat, strict=True)
    return {inputs: table.value_labels[value] for inputs, value in cells if value >= 0}


def is_true(table, rows, columns, entries, layout):
    """Labels that the file lacks may be anything. A group may name its elements by a header."""
    if table.shape != (len(rows), len(columns)) or table.n_undefined:
        return False
    found = cells_of(table)
    for axes in itertools.product([rows, table.input_labels[0]], [columns, table.input_labels[1]]):
        if "-" in layout and axes != (rows, columns):
            continue
        pairs = zip(itertools.product(*axes), itertools.chain(*entries), strict=True)
        pairs = {(found.get(at), value) for at, value in pairs}
        is_renamed = table.laws.latin and len(pairs) == len(rows) and None not in dict(pairs)
        if is_renamed or all(read == value for read, value in pairs):
            return True
    return False


def outcome(rng, folder):
    rows, columns, entries = random_table(rng)
    layout = rng.choice([*TABLE_LAYOUTS, "examples", "examples"])
    cells = dict(zip(itertools.product(rows, columns), itertools.chain(*entries), strict=True))
    if layout == "examples":
        if len(cells) > 40 and rng.random() < 0.5:
            cells = dict(rng.sample(sorted(cells.items()), len(cells) * 2 // 3))
        grid = as_list(rng, cells)
    else:
        grid = as_grid(rng, rows, columns, entries, layout)
    form = rng.choice(["csv", "spreadsheet", "markdown", "utf-16 tsv"])
    path = saved(HEADED[form](grid), folder)
    result = "read"
    try:
        try:
            table = gs.task(path)
        except Ambiguous as question:
            if f"as {layout}:" not in str(question):
                raise
            result, table = "asked", gs.task(f"{path} as {layout}")
    except gs.GrokscopeError as error:
        return "refused", layout, grid, str(error)
    if layout == "examples":
        is_right = cells_of(table) == cells
    else:
        is_right = is_true(table, rows, columns, entries, layout)
    return result if is_right else "misread", layout, grid, repr(table)


def test_a_table_is_read_truly_or_not_at_all(tmp_path):
    outcomes = [outcome(random.Random(seed), tmp_path) for seed in range(TRIALS)]
    assert [one for one in outcomes if one[0] == "misread"] == []
    assert Counter(one[0] for one in outcomes)["read"] > 0.75 * TRIALS
    marked = [one for one in outcomes if one[1] == "top-left" and one[2][0][0] in ("*", "")]
    named = [one for one in outcomes if one[1] == "examples" and "result" in one[2][0]]
    assert {one[0] for one in marked} == {"read"}
    assert Counter(one[0] for one in named)["read"] > 0.9 * len(named)
