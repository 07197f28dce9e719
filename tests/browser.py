"""A real browser: the Chromium or Chrome that is on PATH, driven by Playwright."""

import os
import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
PATIENCE_MS = 20_000
FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
]


@asynccontextmanager
async def open_page(**options):
    """A script error, or anything that the content policy blocks, fails the test."""
    if not (program := next(filter(None, map(shutil.which, NAMES)), None)):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"no browser: none of {', '.join(NAMES)} is on PATH")
    errors = []

    def note(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=FLAGS)
        page = await browser.new_page(**options)
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", errors.append)
        page.on("console", note)
        try:
            yield page
        finally:
            await browser.close()
    assert errors == []
