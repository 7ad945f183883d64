import shutil

import pytest
from browser import check_in_a_browser, opened
from inline_cluster import run_inline
from sweeps.made_up_runs import NEVER, grid, run

import grokscope as gs
from grokscope.analyses.sweep_row import Column, PartKind, SweepColumns
from grokscope.sweeps.page import page
from grokscope.sweeps.summary import Summary


def test_two_settings_give_diagrams_with_every_run():
    figures = page(Summary("", grid())).figures
    assert {"steps_by_lr", "accuracy_by_lr", "loss_by_weight_decay"} < figures.keys()
    assert figures["phases"].data["phase"].value_counts().to_dict() == {
        "grokking": 3,
        "memorisation": 3,
        "comprehension": 2,
        "confusion": 2,
        "no result": 1,
    }
    results = figures["steps_to_generalise"].data["result"]
    assert results.value_counts().to_dict() == {"generalised": 5, "never": 5, "no result": 1}
    assert figures["accuracy_by_lr"].data.groupby("series")["run"].nunique().tolist() == [4, 4, 2]


def test_one_setting_gives_steps_against_it():
    runs = [run(100, test, seed=test, lr=1) for test in (200, 400, NEVER)] + [run(0, NEVER, lr=2)]
    figures = page(Summary("", runs)).figures
    data = figures["steps_by_lr"].data
    assert "phases" not in figures
    assert data["value"].tolist() == [200, 400, 5000, 5000]
    assert data["result"].tolist() == ["generalised"] * 2 + ["never"] * 2
    assert data["median"].fillna(0).tolist() == [400, 400, 400, 0]


def test_a_third_setting_gives_a_diagram_for_each_of_its_values():
    runs = [run(lr=a, eps=b, bias=c) for a in (1, 2, 3) for b in (1, 2, 3) for c in (False, True)]
    figures = page(Summary("", runs)).figures
    assert [figures[name].caption[:10] for name in ("phases", "phases-2")] == [
        "bias False",
        "bias True.",
    ]


def test_an_analysis_brings_its_own_columns_and_kind_of_part():
    kind = PartKind("head", "heads", "copying", 0.5, 0.25, traits=("layer",))
    columns = SweepColumns({"sharpness": Column("Sharpness", ".2f")}, parts=kind)

    def with_heads(seed):
        one = run(seed=seed)
        parts = tuple(
            {"run": one.row["run"], "head": name, "layer": 7, "copying": float(is_key)}
            | {"key": is_key, "used": is_key, "learned_step": 100 if is_key else None}
            for name, is_key in (("L7H0", True), ("L7H1", seed == 1))
        )
        row = one.row | {"sharpness": seed / 4, "key_count": 3 - seed, "used_heads": f"H{seed}!"}
        return one._replace(row=row, parts=parts, columns=columns)

    summary = Summary("", [with_heads(1), with_heads(2)])
    (cohort,) = summary.analysis.model_dump(mode="json")["cohorts"]
    assert [(h["layer"], h["learned"]["value"]) for h in cohort["heads"]] == [(7, 1), (7, 0.5)]
    assert cohort["means"]["sharpness"]["value"] == 0.375
    assert summary.parts("head")["key"].tolist() == [True, True, True, False]
    assert summary.analysis.headline.endswith("they use different heads.")
    html = page(summary).html()
    assert all(text in html for text in ("Sharpness", "<td>L7H1</td><td>7</td>", "H2!"))
    assert "key irreps" not in html.lower()


def test_only_pages_that_exist_are_linked(tmp_path):
    runs = [run(seed=seed) for seed in (1, 2)]
    for one, name in zip(runs, ("javascript:a #1", "b"), strict=True):
        one.row["path"] = str(tmp_path / name)
        (tmp_path / name).mkdir()
    (tmp_path / "javascript:a #1" / "report.html").touch()
    html = page(Summary("", runs), tmp_path).html()
    assert '<a href="javascript%3Aa%20%231/report.html">' in html
    assert html.count("/report.html") == 1


@pytest.mark.slow
def test_every_chart_draws_and_the_runs_sort_with_never_last(tmp_path):
    (report := tmp_path / "report.html").write_text(page(Summary("", grid())).html(), "utf-8")
    check_in_a_browser(report)
    with opened(report) as browser:
        browser.locator("table:has-text('Outcome') th button", has_text="Steps to 99%").click()
        cells = browser.locator("table:has-text('Outcome') td[data-sort]").all_inner_texts()
    rising = ["200", "400", "1,500", "2,500", "3,000", *["never"] * 5]
    assert cells == rising


@pytest.mark.slow
def test_links_work_both_ways_after_the_folder_is_moved(tmp_path):
    settings = {"lr": [0.01, 0.02], "weight_decay": [0, 1], "steps": 10, "d_model": 8, "d_mlp": 8}
    gs.sweep("S3", out=tmp_path / "made", workers=1, quiet=True, **settings)
    moved = shutil.move(tmp_path / "made", tmp_path / "moved here")
    target = moved / "runs" / "S3-mlp-lr_0.02-weight_decay_0.0-1" / "report.html"
    with opened(moved / "report.html") as browser:
        stripes = browser.locator("#phases .mark-rect path")
        boxes = [stripe.bounding_box() for stripe in stripes.all()]
        lower_right = max(range(4), key=lambda i: boxes[i]["x"] + boxes[i]["y"])
        for link in stripes.nth(lower_right), browser.get_by_role("link", name=target.parent.name):
            link.click()
            browser.wait_for_url(target.as_uri())
            browser.click("a[href='../../report.html']")
            browser.wait_for_url((moved / "report.html").as_uri())
            browser.wait_for_selector("body[data-drawn]")


def test_each_run_of_a_sweep_has_a_title_of_its_own(tmp_path, monkeypatch):
    run_inline(monkeypatch)
    sweep = gs.sweep("S3", lr=[0.01, 0.02], steps=1, d_model=8, d_mlp=8, out=tmp_path, quiet=True)
    titles = [gs.load(path).analysed.page().origin.context[-1] for path in sweep.runs.path]
    assert titles == [f"run {name}" for name in sweep.runs.run]
    assert "lr 0.02 against 0.01" in (tmp_path / "differences.csv").read_text("utf-8")
