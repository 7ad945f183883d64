"""Take the README's picture: two parts of the page of `grokscope train C113`."""

import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import grokscope as gs

STYLE = """
main > :not(.context, h1, .opening, #replay), .tools { display: none !important }
main > .context:not(:first-child) { display: none }
section { margin-top: 12px; padding-top: 20px }
main { padding: 20px 32px 24px }
"""

report = gs.train("C113").path.resolve() / "report.html"
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1160, "height": 800}, device_scale_factor=1.5)
    page.goto(report.as_uri())
    page.wait_for_selector("body[data-drawn]")
    page.add_style_tag(content=STYLE)
    picture = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
picture = picture.quantize(200, method=Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
picture.save(Path(__file__).parents[1] / "report.png", optimize=True)
