"""A page in headless Chromium: from a file, offline, and 800 pixels wide."""

import shutil
from contextlib import contextmanager


@contextmanager
def opened(report, script=""):
    """With every chart drawn. It must log no error and ask for nothing."""
    from playwright.sync_api import sync_playwright

    problems, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 800, "height": 900}, offline=True)
        page.on("console", lambda one: one.type == "error" and problems.append(one.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.add_init_script(script)
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        yield page
    assert (problems, requests) == ([], [report.as_uri()])


def check_in_a_browser(report, is_empty=False):
    assert report.stat().st_size < 5e6
    with opened(report) as page:
        marks = "charts => charts.map(one => one.querySelectorAll('svg .role-mark > *').length)"
        counts = page.eval_on_selector_all(".chart", marks)
        assert counts
        assert is_empty or all(counts)
        assert page.evaluate("document.documentElement.scrollWidth") <= 800
