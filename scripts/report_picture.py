"""Photograph two parts of a run's report side by side, for the README. It needs Chromium."""

import argparse
import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

_WIDTH, _HEIGHT, _COLOURS = 900, 950, 96


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.report_picture", description=__doc__)
    parser.add_argument("run", type=Path, help="the folder of a run, such as exp/demo")
    parser.add_argument("picture", type=Path, help="the PNG file to write")
    options = parser.parse_args()
    if not (chromium := shutil.which("chromium")):
        parser.error("install Chromium, as `chromium` on PATH")

    picture = Image.new("RGB", (2 * _WIDTH, _HEIGHT))
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": _WIDTH, "height": _HEIGHT})
        page.goto((options.run / "report.html").resolve().as_uri())
        page.add_style_tag(content="#example article { visibility: hidden }")
        picture.paste(_view(page, "header"), (0, 0))
        picture.paste(_view(page, "#example figure"), (_WIDTH, 0))
    picture.quantize(_COLOURS, Image.Quantize.FASTOCTREE).save(options.picture, optimize=True)


def _view(page: Page, selector: str) -> Image.Image:
    page.locator(selector).first.evaluate("(top) => { top.scrollIntoView(); scrollBy(0, -24); }")
    return Image.open(io.BytesIO(page.screenshot()))


main()
