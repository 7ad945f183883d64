import json
import re
import shutil

import altair as alt
import jsonschema
import pytest
from helpers import train_tiny

import grokscope as gs

HOSTILE = "</script><b>x"


def page_of(run):
    return (run.path / "report.html").read_text("utf-8")


def test_the_page_opens_with_the_finding_and_holds_valid_charts(grokked):
    page = page_of(grokked)
    order = [grokked.analysis.headline, "Training curves", "<h2>Irreps", "<h2>Progress measures"]
    assert sorted(order, key=page.index) == order
    charts = json.loads(re.search(r"^const charts = (.*);$", page, re.MULTILINE)[1])
    assert sorted(map(int, re.findall(r'data-chart="(\d+)"', page))) == [*range(len(charts))]
    validator = jsonschema.Draft7Validator(alt.load_schema())
    for chart in {str(chart.get("mark")): chart for chart in charts}.values():
        validator.validate(chart)
    assert len(page) < 2_000_000


def test_a_groups_name_stays_text(tmp_path):
    group = gs.Group(gs.group("C4").table, name=HOSTILE, labels=[HOSTILE, *"bcd"])
    run = train_tiny(tmp_path, group, steps=2)
    for html in page_of(run), run._repr_html_():
        assert HOSTILE not in html
        assert "&lt;/script&gt;&lt;b&gt;x" in html


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("A5", {}),
        ("C113", {}),
        ("S4", {"steps": 0}),
        ("S4", {"steps": 50, "model": "transformer"}),
        ("sort", {"length": 4, "values": 12, "heads": 2}),
        ("sort", {"layers": 0, "steps": 50}),
        ("C1", {"train_fraction": 1, "steps": 5}),
    ],
)
def test_a_browser_draws_every_chart_offline(name, settings, tmp_path):
    report = gs.train(name, out=tmp_path, quiet=True, deep=True, **settings).write_report()
    check_in_a_browser(report, is_empty=name == "C1")


@pytest.mark.slow
def test_a_browser_draws_a_sweep(tmp_path):
    settings = {"seeds": range(6), "length": 2, "values": 8, "quiet": True}
    check_in_a_browser(gs.sweep("S4", "sort", out=tmp_path, **settings).write_report())


def check_in_a_browser(report, is_empty=False):
    from playwright.sync_api import sync_playwright

    problems, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 800, "height": 900}, offline=True)
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        for chart in page.locator(".chart").all():
            chart.locator("svg .role-axis").first.wait_for(state="attached")
            assert is_empty or chart.locator(".role-mark > *").count() > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 800
        page.locator(".chart .mark-symbol.role-mark path").first.hover(force=True)
        assert "value" in page.locator("#vg-tooltip-element").inner_text()
        if page.locator("#neuron option").count() > 1:
            first = page.locator("#about").inner_text()
            page.locator("#neuron").select_option(index=1)
            assert page.locator("#about").inner_text() != first
    assert (problems, requests) == ([], [report.as_uri()])
