"""The size of pages, and the seconds until Chromium has drawn the first charts, and all.

python benchmarks/reports.py FOLDER ...
"""

import shutil
import statistics
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright


def open_once(browser, report):
    with browser.new_page(viewport={"width": 1000, "height": 900}, offline=True) as page:
        page.goto(report.resolve().as_uri())
        body = page.wait_for_selector("body[data-drawn]")
        ready, drawn = (int(body.get_attribute(f"data-{one}")) / 1000 for one in ("ready", "drawn"))
        return page.locator(".chart").count(), ready, drawn


if __name__ == "__main__":
    print("| Page | Charts | MB | First | All |\n|---|---|---|---|---|")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for report in (Path(folder, "report.html") for folder in sys.argv[1:]):
            trials = [open_once(browser, report) for _ in range(5)]
            charts, ready, drawn = map(statistics.median, zip(*trials, strict=True))
            size = report.stat().st_size / 1e6
            print(f"| {report.parent.name} | {charts} | {size:.1f} | {ready:.1f} | {drawn:.1f} |")
