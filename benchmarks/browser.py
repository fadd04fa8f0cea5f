"""The Chromium on PATH, driven by Playwright, for the tests and benchmarks of the HTML report."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, sync_playwright

_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "chrome")
MISSING = "there is no Chromium or Chrome on PATH"


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, _PROGRAMS)), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    if not (program := find_chromium()):
        raise SystemExit(MISSING)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, sync_playwright() as api:
        own_folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), home)
        with api.chromium.launch(executable_path=program, env={**os.environ, **own_folders}) as it:
            yield it


@contextmanager
def watched(browser: Browser, path: Path, **options: Any) -> Iterator[Page]:
    """The file, opened offline. Leaving raises if it has asked for or logged anything."""
    address, faults = path.resolve().as_uri(), []
    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.on("request", lambda r: None if r.url == address else faults.append(f"asked: {r.url}"))
        page.on("console", lambda message: faults.append(f"logged: {message.text}"))
        page.on("pageerror", lambda error: faults.append(f"threw: {error}"))
        page.goto(address)
        yield page
        page.evaluate("new Promise(requestAnimationFrame)")  # so that late messages arrive
    if faults:
        raise AssertionError(f"{path.name}: {faults}")
