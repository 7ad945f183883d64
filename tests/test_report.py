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
        ("C1", {"train_fraction": 1, "steps": 5}),
    ],
)
def test_a_browser_draws_every_chart_offline(name, settings, tmp_path):
    from playwright.sync_api import sync_playwright

    report = gs.train(name, out=tmp_path, quiet=True, deep=True, **settings).write_report()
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
            assert name == "C1" or chart.locator(".role-mark > *").count() > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 800
        page.locator(".chart .mark-symbol.role-mark path").first.hover(force=True)
        assert "step" in page.locator("#vg-tooltip-element").inner_text()
    assert (problems, requests) == ([], [report.as_uri()])
