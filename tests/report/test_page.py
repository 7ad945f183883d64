import re
import xml.dom.minidom

import numpy as np
import pandas as pd
import pytest
from browser import FIND_FAULTS, check_in_a_browser, opened, unfold
from helpers import python, train_tiny, wait_until
from PIL import Image

import grokscope as gs
from grokscope.figures.labels import table
from grokscope.report.page import _number

HOSTILE = "</script><b>x"
SAVED_AXIS = "async () => (await paperView(charts[0], 'page').runAsync()).scale('x').domain()"
UNDRAWN = "document.querySelectorAll('.chart:empty').length"
MOVING = "spectrum", "plane"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    group = gs.Group(gs.group("C4").table, name=HOSTILE, labels=["=1+1", HOSTILE, *"cd"])
    return train_tiny(tmp_path_factory.mktemp("hostile") / "run", group, steps=2)


def test_each_figure_has_one_place_and_each_link_a_target(grokked, sorter, hostile):
    for run in grokked, sorter, hostile:
        html = (run.path / "report.html").read_text("utf-8").split("<script>")[0]
        places, ids = re.findall(r'data-chart="(\d+)"', html), re.findall(r' id="(.*?)"', html)
        assert sorted(map(int, places)) == [*range(len(run.figures))]
        assert len(ids) == len(set(ids))
        assert set(re.findall(r'href="#(.*?)"', html)) <= set(ids)


def test_a_groups_name_stays_text(hostile):
    page = (hostile.path / "report.html").read_text("utf-8")
    for html in page, hostile._repr_html_(), hostile.group._repr_html_():
        assert HOSTILE not in html
        assert "&lt;/script&gt;&lt;b&gt;x" in html


@pytest.mark.parametrize("style", [".0%", "z.1%", ".2%"])
def test_no_share_is_rounded_to_all_or_nothing(style):
    for share in 1e-9, 4e-4, 0.9996, 1 - 1e-9:
        assert not re.fullmatch(r"(0|100)(\.0*)?%", _number(share, style))
    assert _number(1, style) == format(1, style)


@pytest.mark.slow
def test_a_page_needs_neither_altair_nor_a_javascript_engine(grokked, tmp_path):
    script = (
        "import sys, grokscope as gs; gs.load(sys.argv[1]).write_report(sys.argv[2]);"
        "assert not {'altair', 'vl_convert'} & set(sys.modules)"
    )
    python("-c", script, grokked.path, tmp_path)
    assert (tmp_path / "report.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("C31", {"train_fraction": 0.7}),
        ("S4", {"steps": 0}),
        ("S4", {"steps": 50, "model": "transformer"}),
        ("sort", {"length": 4, "values": 12, "heads": 2}),
        ("sort", {"layers": 0, "steps": 50}),
        ("D5", {"train_fraction": 0.3, "weight_decay": 0, "steps": 100}),  # it memorises
        ("copy", {"length": 4, "values": 6, "steps": 30}),
        ("C1", {"train_fraction": 1, "steps": 5}),
    ],
)
def test_a_browser_draws_every_chart_offline(name, settings, tmp_path):
    run = gs.train(name, out=tmp_path, quiet=True, deep=True, threads=1, **settings)
    check_in_a_browser(run.path / "report.html", is_empty=name == "C1")


@pytest.mark.slow
def test_firefox_draws_the_pages_too(grokked, sorter, tmp_path):
    from firefox import firefox

    with firefox(tmp_path) as browser:
        for run in grokked, sorter:
            browser.open(run.path / "report.html", width=390)
            assert browser.evaluate(FIND_FAULTS) == []
        assert browser.errors == []


@pytest.mark.slow
def test_the_check_of_charts_finds_faults(sorter):
    spoil = """() => {
        const [first, second, third] = document.querySelectorAll("#accuracy .role-axis-label text");
        second.setAttribute("transform", first.getAttribute("transform"));
        third.setAttribute("transform", "translate(-900, 0)");
        document.querySelector("#loss text").textContent = "NaN";
        document.querySelector("#heads table").style.minWidth = "900px";
    }"""
    with opened(sorter.path / "report.html", width=390) as page:
        page.evaluate(spoil)
        faults = " ".join(page.evaluate(FIND_FAULTS))
    for fault in "collides with", "accuracy clips", 'loss shows "NaN"', "heads scrolls":
        assert fault in faults


@pytest.mark.slow
def test_a_browser_draws_a_sweep(tmp_path):
    settings = {"seeds": range(6), "length": 2, "values": 8, "quiet": True}
    check_in_a_browser(gs.sweep("S4", "sort", out=tmp_path, **settings).write_report())


@pytest.mark.slow
def test_the_controls_work(grokked):
    with opened(grokked.path / "report.html") as page:
        chart, line = page.locator("#accuracy .chart"), page.locator("#accuracy .mark-line path")
        box = line.first.bounding_box()
        page.mouse.move(box["x"] + box["width"] - 5, box["y"] + 2)
        assert "100%" in page.locator("#tooltip").inner_text()

        before = line.first.get_attribute("d")
        page.keyboard.down("Control")
        page.mouse.wheel(0, -200)
        page.keyboard.up("Control")
        wait_until(lambda: line.first.get_attribute("d") != before)
        zoomed = page.evaluate(SAVED_AXIS)
        assert zoomed == page.evaluate("charts[0].view.scale('x').domain()")
        chart.dblclick()
        wait_until(lambda: line.first.get_attribute("d") == before)
        assert page.evaluate(SAVED_AXIS) != zoomed

        page.locator("#accuracy").get_by_label("Linear steps").press("Space")
        chart.get_by_text("Step", exact=True).wait_for()
        assert line.first.get_attribute("d") != before

        bar, dot = (page.locator(f"#forming-{name} .role-mark path").first for name in MOVING)
        last = bar.get_attribute("d"), dot.get_attribute("transform")
        page.locator(".slider input").press("Home")
        page.set_viewport_size({"width": 700, "height": 900})
        page.set_viewport_size({"width": 800, "height": 900})
        page.evaluate("redraw()")
        assert page.inner_text(".slider output") == "Step 0"
        assert bar.get_attribute("d") != last[0]
        assert dot.get_attribute("transform") != last[1]

        page.locator("#all-irreps summary").first.press("Enter")
        similarities = page.locator("#all-irreps tbody td:nth-child(4)")
        expected = sorted(round(irrep.logit_similarity, 3) for irrep in grokked.analysis.irreps)
        for order in expected, expected[::-1]:
            page.locator("#all-irreps").get_by_role("button", name="Logit sim").press("Enter")
            assert [float(text.split()[0]) for text in similarities.all_inner_texts()] == order


@pytest.mark.slow
def test_a_closed_section_is_drawn_when_its_link_opens_it(grokked):
    cells = grokked.figures["logits-observed"].data.to_numpy()
    with opened(grokked.path / "report.html", fragment="#all-logits") as page:
        assert page.locator("#pca-W_U .chart > *").count() == 0
        image, n = page.locator("#logits-observed image"), len(cells)
        box = image.bounding_box()
        for place in cells.argmax(), cells.argmin(), n + 2:
            row, column = divmod(place, n)
            x, y = box["width"] * (column + 0.5) / n, box["height"] * (row + 0.5) / n
            image.hover(position={"x": x, "y": y})
            *labels, value = page.locator("#tooltip dd").all_inner_texts()
            assert labels == [grokked.group.labels[row], grokked.group.labels[column]]
            assert float(value) == pytest.approx(cells[row, column], rel=1e-4)

        page.evaluate("showTooltip({clientX: 5, clientY: innerHeight - 5}, {a: 1, b: 2})")
        assert page.evaluate("tooltip.getBoundingClientRect().bottom < innerHeight")

        for _ in range(2):  # the second click does not change the address
            page.get_by_text("Browse them").click()
            assert page.evaluate("document.getElementById('browser').open")
            page.locator("#browser > summary").click()

        page.evaluate("addEventListener('afterprint', () => (window.undrawn = " + UNDRAWN + "))")
        page.pdf()
        assert page.evaluate("undrawn") == 0
        assert page.locator("#pca-W_U .chart svg").count() == 1


def save(page, figure, format):
    """Use a chart's menu from the keyboard, and return the file."""
    if not page.locator(f"#{figure} .save[open]").count():
        page.locator(f"#{figure} .save summary").press("Enter")
    with page.expect_download() as download:
        page.locator(f"#{figure}").get_by_role("button", name=format).press("Enter")
    name = download.value.suggested_filename
    assert name.endswith(f"-{figure}.{format.lower()}")
    assert "seed-1" in name
    return download.value.path()


@pytest.mark.slow
def test_a_charts_menu_saves_its_numbers_and_its_picture(grokked):
    with opened(grokked.path / "report.html", color_scheme="dark") as page:
        for name in "accuracy", "logit_similarity", "scores":
            saved = pd.read_csv(save(page, name, "CSV"))
            pd.testing.assert_frame_equal(saved, table(grokked.figures[name].plot), rtol=1e-4)
        assert pd.read_csv(save(page, "accuracy", "CSV")).columns.tolist()[-1] == "Accuracy"
        saved = pd.read_csv(save(page, "embedded_matrices", "CSV"), index_col=0)
        assert saved.notna().all(axis=None)
        assert saved.loc["exact, row 1"].iloc[0] == 1
        saved, data = (
            pd.read_csv(save(page, "neuron", "CSV"), index_col=0),
            grokked.figures["neuron"].data,
        )
        assert saved.index.tolist() == data.index.tolist()
        assert np.allclose(saved, data, rtol=1e-4, atol=0)

        svg = xml.dom.minidom.parse(str(save(page, "accuracy", "SVG"))).documentElement
        assert svg.getAttribute("width") == "234pt"
        assert "Accuracy" in svg.toxml()
        with Image.open(save(page, "neuron", "PNG")) as image:
            assert image.info["dpi"] == pytest.approx((300, 300), abs=0.1)
            assert 700 < image.width <= 3.25 * 300
            assert image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
            assert (178, 24, 43) in {c for _, c in image.convert("RGB").getcolors(10**6)}


@pytest.mark.slow
def test_labels_stay_text_in_a_browser(hostile):
    with opened(hostile.path / "report.html") as page:
        unfold(page)
        shown = set()
        for dot in page.locator("#pca-W_a .mark-symbol.role-mark path").all():
            dot.dispatch_event("pointermove")
            shown.add(page.locator("#tooltip dd").first.inner_text())
        assert shown == set(hostile.group.labels)
        assert pd.read_csv(save(page, "pca-W_a", "CSV"))["Element"].tolist()[:2] == [
            "'=1+1",
            HOSTILE,
        ]
        assert HOSTILE in page.locator("h1").inner_text()
        assert page.locator("b", has_text=re.compile("^x")).count() == 0
