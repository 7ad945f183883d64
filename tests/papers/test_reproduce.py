import json
from pathlib import Path

import pytest
from browser import check_in_a_browser
from helpers import contents

import grokscope as gs


def statuses(done):
    return {
        (one.name, claim.row, claim.what): claim.status
        for one in done.analysis.recipes
        for claim in one.claims
    }


def test_there_is_a_recipe_for_all_that_shows_data(cli):
    names = {one["name"] for one in json.loads(cli("reproduce", "--json")[1])["recipes"]}
    assert names > {
        *(f"groups-table-{n}" for n in (1, 2, 3, 5, 6)),
        *(f"groups-figure-{n}" for n in range(2, 17)),
        *(f"sorting-figure-{n}" for n in range(1, 7)),
        *("sorting-corruptions", "sorting-bigger-models"),
        *("nanda-phases", "power-data", "power-operations"),
        *("omnigrok-scale", "doshi-noise", "furuta-polynomials"),
    }
    assert "sorting-corruptions" in cli("reproduce")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("figure-4", "groups-figure-4 or sorting-figure-4"),
        ("groups-tabel-1", "Did you mean groups-table-1"),
        ("table-3 --groups S4", "no S4"),
        ("table-3 --seeds x", "seed cannot be"),
        ("table-1 --authors .", "none of the authors' models"),
        ("table-1 --authors . --preset paper", "need no training"),
        ("table-1 --figures doc", "not as 'doc'"),
        ("table-1 --workers 0", "workers"),
    ],
)
def test_mistakes_write_nothing(cli, arguments, message):
    status, _, errors = cli("reproduce", *arguments.split())
    assert (status, message in errors, contents(Path())) == (2, True, {})


def test_what_is_not_run_is_marked(cli):
    status, out, _ = cli("reproduce", "table-1", "table-5", "--no-train")
    assert (status, out.splitlines()[0]) == (0, "Not run.")
    assert Path(out.split()[-1]).exists()


@pytest.mark.slow
def test_a_dry_run_lists_each_run_once_with_its_cost(cli):
    plan = gs.reproduce("table-1", "table-2", "groups-figure-14", preset="paper", dry_run=True)
    assert plan[["seed", "steps"]].to_numpy().tolist() == [[2, 250_000], [3, 250_000]]
    assert (plan["seconds"] > 0).all()


@pytest.mark.slow
def test_every_recipe_runs_at_a_tiny_size_and_reuses_its_runs(tmp_path, capsys):
    done = gs.reproduce("all", preset="tiny", out=tmp_path)
    assert "Training takes" in capsys.readouterr().err
    for one in done.analysis.recipes:
        assert one.runs, one.name
        assert any(claim.ours for claim in one.claims), one.name
    drawn = {
        name for name in gs.recipes().index for one in done.figures if one.startswith(f"{name}-")
    }
    undrawn = {name for name in gs.recipes().index if "figure" in name} - drawn
    assert undrawn <= {"groups-figure-2", "groups-figure-8", "groups-figure-15"}  # none has grokked
    check_in_a_browser(done.path / "report.html")

    checkpoints = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.safetensors")}
    again = gs.reproduce("table-1", preset="tiny", out=tmp_path)
    assert "Training" not in capsys.readouterr().err
    assert statuses(again).items() <= statuses(done).items()
    assert checkpoints == {path: path.stat().st_mtime_ns for path in checkpoints}


@pytest.mark.slow
def test_quick_runs_show_the_papers_story(tmp_path):
    names = "groups-figure-2", "groups-figure-8", "figure-9", "figure-15"
    done = gs.reproduce(*names, seeds="1-3", out=tmp_path, quiet=True)
    found = statuses(done)
    assert found[names[0], None, "Runs that first memorise, and later generalise"] == "agrees"
    assert found["groups-figure-9", None, "Shares of W_a at the start"] == "agrees"
    assert {f"{names[0]}-loss", f"{names[1]}-logit_similarity"} < done.figures.keys()


def test_the_authors_weights_give_what_is_printed_but_for_the_errata(published, tmp_path):
    names = "mainline table-1 table-2 table-5 groups-figure-3 groups-figure-5 figure-11 figure-15"
    names = [*names.split(), "groups-figure-6", "sorting-figure-1", "corruptions"]
    done = gs.reproduce(
        *names, authors=published, seeds=2, groups="S5,A5", out=tmp_path, quiet=True
    )
    found = statuses(done)
    assert [*found.values()].count("agrees") > 50
    differing = {
        what if row is None else row for (_, row, what), s in found.items() if s == "differs"
    }
    assert differing == {
        "A5, seed 2",
        "Loss: remove the character of standard",
        "Lists sorted with MID removed",
        "An injected START's scores against the keys' values, by its QK row",
    }
    assert {one.name: one.verdict for one in done.analysis.recipes}["groups-figure-6"] == "Not run."
