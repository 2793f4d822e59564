import os
import re

import pytest
from django.utils import translation
from hypothesis import settings

from tests.support.browser import launch_chromium, open_page
from tests.support.needs import require_programs
from tests.support.site import Site

# The proxy of the machine that runs the tests must not receive their traffic.
for variable in [name for name in os.environ if re.fullmatch(r"(https?|all|no)_proxy", name, re.IGNORECASE)]:
    del os.environ[variable]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        require_programs(*mark.args)


@pytest.fixture(autouse=True)
def reset_language():
    """A request through Django's test client leaves its language active in the thread."""
    yield
    translation.deactivate()


@pytest.fixture
def site(tmp_path):
    """A site that is not started yet."""
    with Site(tmp_path / "site") as site:
        yield site


# One test at a time: while Playwright's loop is open, `asyncio.run` fails in the same thread.
@pytest.fixture
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    return open_page(browser)
