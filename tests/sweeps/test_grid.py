"""From the user's lists of settings to named runs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import grokscope as gs
from grokscope.ranges import listed, whole
from grokscope.sweeps.grid import assign_names, expand
from grokscope.tasks.registry import parse_task


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1-3,7", [1, 2, 3, 7]),
        ("[1, 2]", [1, 2]),
        ("2..3", [2, 3]),
        ("1e3,2.5k,1_0", [1000, 2500, 10]),
    ],
)
def test_lists_as_people_type_them(text, values):
    assert [*map(whole, listed("steps", text))] == values


@given(st.text("0123456789-.,_ekm[] ", max_size=12))
def test_any_list_gives_runs_or_our_own_error(text):
    if "-" not in text and ".." not in text:  # a range could be long
        try:
            cells = expand([parse_task("C2")], {"seeds": text})
        except gs.GrokscopeError:
            return
        assert all(isinstance(cell.settings["seed"], int) for cell in cells)


def test_a_grid_has_each_run_once_with_the_settings_that_apply_to_it():
    given = {"seeds": "1,2,1", "model": "mlp,transformer", "heads": [1, 2], "length": 3}
    assert [
        cell.entry.name
        for cell in assign_names(expand([parse_task("S3"), parse_task("sort")], given), [])
    ] == [
        f"{name}-{seed}"
        for name in [
            "S3-mlp",
            *(f"{t}-transformer-heads_{h}" for t in ("S3", "sort") for h in (1, 2)),
        ]
        for seed in (1, 2)
    ]


def test_impossible_combinations_are_left_out_aloud():
    said = []
    assert (
        len(expand([parse_task("sort")], {"length": [3, 9], "values": [5, 20]}, said.append)) == 3
    )
    assert "Leaving out 1" in said[0]
    with pytest.raises(gs.GrokscopeError, match="without repeats"):
        expand([parse_task("sort")], {"length": 9, "values": 5})


def test_a_larger_grid_keeps_the_names_of_earlier_runs():
    def names(lr):
        cells = assign_names(expand([parse_task("S3")], {"lr": lr}), [first.entry])
        return [cell.entry.name for cell in cells]

    (first,) = expand([parse_task("S3")], {"lr": 0.1})
    assert names("1e-1,0.2") == ["S3-mlp-1", "S3-mlp-lr_0.2-1"]
    assert names(0.3) == ["S3-mlp-1-2"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["S3", "--seeds=5-1"], "a range goes up"),
        (["S3", "--steps=1,000"], "write 1_000"),
        (["S3", "--lr=0.1,fast"], "lr cannot be 'fast'"),
        (["S3", "--repeats"], "applies to none"),
        (["S3", "--seeds=1-99", "--split-seed=1-99", "--steps=1-99"], "970,299 runs"),
        (["S3", "--workers=2", "--scheduler=tcp://127.0.0.1:1"], "either workers"),
        (["--seeds=1"], "at least one task"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(arguments, words, cli, tmp_path):
    status, _, error = cli("sweep", *arguments)
    assert (status, words in error, [*tmp_path.iterdir()]) == (2, True, [])
