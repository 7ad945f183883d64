"""The size of pages, and the time from opening one in Chromium until its last chart is drawn.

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
        milliseconds = page.wait_for_selector("body[data-drawn]").get_attribute("data-drawn")
        return int(milliseconds) / 1000, page.locator(".chart").count()


if __name__ == "__main__":
    print("| Page | Charts | MB | Seconds |\n|---|---|---|---|")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for report in (Path(folder, "report.html") for folder in sys.argv[1:]):
            seconds, charts = zip(*(open_once(browser, report) for _ in range(3)), strict=True)
            size, median = report.stat().st_size / 1e6, statistics.median(seconds)
            print(f"| {report.parent.name} | {charts[0]} | {size:.1f} | {median:.1f} |")
