import shutil
from contextlib import contextmanager

import pytest

from tests.report.pages import SCRIPT

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium, as `chromium` on PATH")

DECODE = """() => Promise.all([...document.querySelectorAll("audio")].map(async (audio) => {
    const bytes = Uint8Array.from(atob(audio.src.split(",")[1]), (letter) => letter.charCodeAt(0));
    const sound = await new OfflineAudioContext(1, 1, 8000).decodeAudioData(bytes.buffer);
    audio.muted = true;
    await audio.play();
    return [sound.duration, sound.getChannelData(0).reduce((a, b) => Math.max(a, b))];
}))"""

CONTRAST = """(selector) => {
    const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
        .map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4)
        .reduce((sum, part, place) => sum + part * [0.2126, 0.7152, 0.0722][place], 0.05);
    const ground = (node) => {
        const colour = getComputedStyle(node).backgroundColor;
        return colour.startsWith("rgba") ? ground(node.parentElement) : colour;
    };
    return Math.min(...[...document.querySelectorAll(selector)].map((node) => {
        const ratio = light(getComputedStyle(node).color) / light(ground(node));
        return Math.max(ratio, 1 / ratio);
    }));
}"""


@pytest.fixture(scope="module")
def opened():
    """Open a run's page with every part unfolded, and fail if it stirs in any way."""
    playwright = pytest.importorskip("playwright.sync_api")

    @contextmanager
    def open_page(run, width=1100, scheme="light"):
        address, stirrings = (run / "report.html").as_uri(), []
        page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
        for event in ("console", "pageerror", "dialog", "request"):
            page.on(event, lambda found: stirrings.append(getattr(found, "url", repr(found))))
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach((one) => one.open = true)")
        yield page
        page.close()
        assert [each for each in stirrings if not each.startswith("data:")] == [address]

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        yield open_page
        browser.close()


@pytest.mark.parametrize("run", ["spoken", "rescored", "crowded"])
def test_the_page_fits_a_phone_with_no_request_or_error(opened, request, run):
    with opened(request.getfixturevalue(run), width=375) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert page.locator(".fault, svg:not([aria-label]), audio:not([aria-label])").count() == 0
        assert page.locator("nav a").count() == page.locator("section").count()


def test_the_audio_plays(opened, spoken):
    with opened(spoken) as page:
        clips = page.evaluate(DECODE)
    assert len(clips) > 1
    assert all(0.5 < seconds < 5 and peak > 0.2 for seconds, peak in clips)


def test_hostile_text_is_only_text(opened, spoken):
    with opened(spoken) as page:
        assert page.locator("script, img, [onerror]").count() == 0
        assert page.locator("h4").first.inner_text().startswith(f"../../{SCRIPT}dev0")
        assert SCRIPT[:50] in "".join(page.locator(".alignment").all_inner_texts())


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_the_contrast_that_wcag_asks(opened, spoken, scheme):
    with opened(spoken, scheme=scheme) as page:
        texts = "p, a, th, td, summary, small, code, strong, del, ins, figcaption, .key"
        assert page.evaluate(CONTRAST, texts) >= 4.5
