"""Pages in headless Chromium: from a file, and offline."""

import shutil
from contextlib import contextmanager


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
    assert problems == []
    assert all(url.startswith(("file:", "blob:")) for url in requests)


def unfold(page):
    """Open every closed section, and wait for its charts."""
    page.evaluate("""async () => {
        for (const fold of document.querySelectorAll(".fold")) fold.open = true;
        await (drawing = drawing.then(drawAll));
    }""")


def check_in_a_browser(report, is_empty=False):
    """Check that every chart draws and has a text alternative, on a phone's screen."""
    assert report.stat().st_size < 5e6
    with opened(report, width=390) as page:
        unfold(page)
        marks = "charts => charts.map(one => one.querySelectorAll('svg .role-mark > *').length)"
        counts = page.eval_on_selector_all(".chart", marks)
        assert counts
        assert is_empty or all(counts)
        assert page.locator(".chart svg[role=img]:not([aria-label=''])").count() == len(counts)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
