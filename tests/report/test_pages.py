import json
import re

import altair as alt
import jsonschema
import pytest
from browser import check_in_a_browser, opened
from helpers import train_tiny, wait_until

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
    for spec in {str(chart["spec"].get("mark")): chart["spec"] for chart in charts}.values():
        validator.validate(spec)
    assert len(page) < 2_000_000


def test_a_groups_name_stays_text(tmp_path):
    group = gs.Group(gs.group("C4").table, name=HOSTILE, labels=[HOSTILE, *"bcd"])
    run = train_tiny(tmp_path, group, steps=2)
    for html in page_of(run), run._repr_html_(), group._repr_html_():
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


@pytest.mark.slow
def test_the_controls_work(grokked):
    with opened(grokked.path / "report.html") as page:
        chart, line = page.locator("#loss .chart"), page.locator("#loss .mark-line path").first
        chart.hover(position={"x": 70, "y": 55})
        assert "value" in page.locator("#tooltip").inner_text()

        before = line.get_attribute("d")
        page.keyboard.down("Control")
        page.mouse.wheel(0, -200)
        page.keyboard.up("Control")
        wait_until(lambda: line.get_attribute("d") != before, 10)
        chart.dblclick()
        wait_until(lambda: line.get_attribute("d") == before, 10)

        bar = page.locator("#spectrum .mark-rect.role-mark path").first
        last = bar.get_attribute("d")
        page.locator("#spectrum input").fill("0")
        page.locator("#spectrum").get_by_text("At step 0").wait_for()
        assert bar.get_attribute("d") != last

        first = page.locator("#about").inner_text()
        page.locator("#neuron").select_option(index=1)
        assert page.locator("#about").inner_text() != first


@pytest.mark.slow
def test_the_charts_in_view_are_drawn_first(grokked):
    watch = """window.order = [];
        new MutationObserver((changes) => changes.forEach(({ target }) => {
          if (target.matches?.(".chart")) order.push(target.parentNode.id);
        })).observe(document, { childList: true, subtree: true });
        addEventListener("DOMContentLoaded", () => scrollTo(0, 1e6));"""
    with opened(grokked.path / "report.html", watch) as page:
        order = page.evaluate("order")
    assert order.index("pca-W_U") < order.index("logits-observed") < order.index("progress")


@pytest.mark.slow
def test_a_large_heatmap_shows_the_value_under_the_pointer(grokked):
    cells = grokked.figures["logits-observed"].data.to_numpy()
    with opened(grokked.path / "report.html") as page:
        image, n = page.locator("#logits-observed image"), len(cells)
        box = image.bounding_box()
        for place in cells.argmax(), cells.argmin(), n + 2:
            row, column = divmod(place, n)
            x, y = box["width"] * (column + 0.5) / n, box["height"] * (row + 0.5) / n
            image.hover(position={"x": x, "y": y})
            *labels, value = page.locator("#tooltip dd").all_inner_texts()
            assert labels == [str(row), str(column)]
            assert float(value) == pytest.approx(cells[row, column], abs=0.06 * abs(cells).max())


@pytest.mark.slow
def test_labels_stay_text_in_a_browser(tmp_path):
    group = gs.Group(gs.group("C4").table, name=HOSTILE, labels=["=1+1", HOSTILE, *"cd"])
    with opened(train_tiny(tmp_path, group, steps=2).path / "report.html") as page:
        shown = set()
        for dot in page.locator("#pca-W_a .mark-symbol.role-mark path").all():
            dot.dispatch_event("pointermove")
            shown.add(page.locator("#tooltip dd").first.inner_text())
        assert shown == set(group.labels)
        assert HOSTILE in page.locator("h1").inner_text()
        assert page.locator("b", has_text=re.compile("^x")).count() == 0
