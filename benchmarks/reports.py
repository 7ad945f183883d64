"""Each page's size and height, and the seconds until Chromium has drawn its first screen, and all
that is not in a closed section. The last column is the processor time of the page's thread.

python benchmarks/reports.py FOLDER ...
"""

import shutil
import statistics
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright


def open_once(browser, report):
    with browser.new_page(viewport={"width": 1280, "height": 800}, offline=True) as page:
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(report.resolve().as_uri(), timeout=120_000)
        body = page.wait_for_selector("body[data-drawn]", timeout=120_000)
        metrics = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
        ready, drawn = (int(body.get_attribute(f"data-{one}")) / 1000 for one in ("ready", "drawn"))
        height = page.evaluate("document.documentElement.scrollHeight")
        return height, ready, drawn, metrics["TaskDuration"]


if __name__ == "__main__":
    print("| Page | MB | Height | First screen | Story | Processor |\n|---|---|---|---|---|---|")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for report in (Path(folder, "report.html") for folder in sys.argv[1:]):
            trials = [open_once(browser, report) for _ in range(5)]
            height, *times = map(statistics.median, zip(*trials, strict=True))
            size, seconds = report.stat().st_size / 1e6, " | ".join(f"{t:.2f}" for t in times)
            print(f"| {report.parent.name} | {size:.1f} | {height:,} | {seconds} |")
