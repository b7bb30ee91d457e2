"""A real browser for tests: the machine's own Chromium, driven by Playwright.

Import `browser` and `page` into a test module or a conftest, and write async tests. Playwright's sync API
keeps an event loop running in the main thread, which would break every async test that came after it.
"""

import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",  # No page reaches another machine.
)
PATIENCE_MS = 30_000


@pytest.fixture(scope="session")
async def browser():
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if program is None:
        pytest.skip("Chromium is not on PATH; install it, as with `apt-get install chromium`.")
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield launched
        await launched.close()


@asynccontextmanager
async def new_page(browser):
    """A tab with no cookies or storage."""
    options = {"locale": "en-US", "timezone_id": "UTC", "reduced_motion": "reduce"}
    async with await browser.new_context(viewport={"width": 1280, "height": 900}, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield await context.new_page()


async def in_new_tab(page, url):
    """The tab that takes this one's place. A page that refreshes itself can undo a `goto` or a click in its own."""
    tab = await page.context.new_page()
    await tab.set_viewport_size(page.viewport_size)
    # Chromium drops a close that comes as a page reloads. This form does not wait, so such a tab does no harm.
    await page.close(run_before_unload=True)
    await tab.goto(url)
    return tab


async def stop_clock(page):
    """No timer of its context fires until `page.clock` is moved."""
    await page.clock.install(time=0)
    await page.clock.pause_at(3_600)


@pytest.fixture
async def page(browser):
    async with new_page(browser) as page:
        yield page
