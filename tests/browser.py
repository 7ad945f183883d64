"""Pages in headless Chromium: from a file, and offline."""

import shutil
from contextlib import contextmanager
from pathlib import Path

FIND_FAULTS = Path(__file__).with_name("legibility.js").read_text("utf-8")


@contextmanager
def opened(report, script="", *, width=800, fragment="", **options):
    """Yield the page once its open charts are drawn. It must log no error and ask for nothing."""
    from playwright.sync_api import sync_playwright

    problems, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        page.set_default_timeout(180_000)
        page.on("console", lambda one: one.type == "error" and problems.append(one.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.add_init_script(script)
        page.goto(report.as_uri() + fragment)
        page.wait_for_selector("body[data-drawn]")
        yield page
    assert not problems, problems
    assert all(url.startswith(("file:", "blob:")) for url in requests)


def unfold(page):
    """Open every closed section, and wait for its charts."""
    page.evaluate("""async () => {
        for (const fold of document.querySelectorAll(".fold")) fold.open = true;
        await redraw();
    }""")


def check_in_a_browser(report, is_empty=False):
    """Check that every chart and table can be read on a phone in dark mode, and when saved."""
    assert report.stat().st_size < 3e6
    with opened(report, width=390, color_scheme="dark") as page:
        faults = page.evaluate(FIND_FAULTS)
        assert not faults, "\n".join(faults)
        marks = "charts => charts.map(one => one.querySelectorAll('svg .role-mark > *').length)"
        counts = page.eval_on_selector_all(".chart", marks)
        assert counts
        assert is_empty or all(counts)
