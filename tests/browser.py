"""Headless Chromium for the tests of the pages. It can reach loopback and nothing else."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE_MILLISECONDS = 60_000


@contextmanager
def chromium():
    names = filter(
        None, (os.environ.get("DRIFTWARDEN_TEST_BROWSER"), "chromium", "chromium-browser", "google-chrome")
    )
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        pytest.skip("no Chromium: install it, or name the program in DRIFTWARDEN_TEST_BROWSER")
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program, args=FLAGS) as browser:
        yield browser


@contextmanager
def opened(browser, url, height=900):
    """The page, in a zone far from UTC. It must raise no error and ask for nothing but its own address."""
    with browser.new_page(viewport={"width": 1280, "height": height}, timezone_id="Asia/Tokyo") as page:
        problems = []
        page.set_default_timeout(PATIENCE_MILLISECONDS)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        page.goto(url)
        try:
            yield page
        finally:
            assert not problems
