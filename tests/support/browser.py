import os
import shutil
from contextlib import contextmanager
from unittest import mock

from playwright.sync_api import expect, sync_playwright

from tests.support.needs import require_programs

OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*, EXCLUDE localhost",
]
# Test pages are too short-lived to benefit from the optimizing compilers.
LOW_CPU_FLAGS = ["--js-flags=--no-opt --no-maglev"]


@contextmanager
def launch_chromium():
    require_programs("chromium")
    expect.set_options(timeout=60_000)
    # Playwright runs an event loop in the test's thread, so Django would reject the test's own queries.
    with mock.patch.dict(os.environ, DJANGO_ALLOW_ASYNC_UNSAFE="1"), sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS + LOW_CPU_FLAGS
        )
        yield browser
        browser.close()


def open_page(browser, **options):
    page = browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options).new_page()
    page.set_default_timeout(60_000)
    return page
