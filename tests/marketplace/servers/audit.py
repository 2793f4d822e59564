"""Browser checks for every page: accessibility, console errors, cross-origin requests and horizontal overflow."""

import os
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.needs import skip_or_fail

WIDE_VIEWPORT, NARROW_VIEWPORT = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
# All axe rules run first, then those that depend on the theme or the width. Mobile collapses the menu and filters.
AUDIT_PASSES = (
    (WIDE_VIEWPORT, "light", None),
    (WIDE_VIEWPORT, "dark", ["color-contrast", "link-in-text-block"]),
    (NARROW_VIEWPORT, "dark", ["scrollable-region-focusable", "link-name", "button-name"]),
)
RUN_AXE = """async ([runOnly, exclude]) =>
    (await axe.run({exclude}, {runOnly: runOnly ?? undefined, resultTypes: ["violations"], preload: false})).violations
    .filter((rule) => ["serious", "critical"].includes(rule.impact))
    .map((rule) => `${rule.id} at ${rule.nodes[0].target}: ${rule.nodes[0].failureSummary}`)"""
# Otherwise axe would measure an intermediate colour of the theme transition.
CANCEL_TRANSITIONS = "document.getAnimations().forEach((animation) => animation.cancel())"
MEASURE_OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@cache
def read_axe_source():
    """axe-core has no executable, so search the parents of the npm `bin` directories on the PATH."""
    for directory in os.get_exec_path():
        if (script := Path(directory).parent / "axe-core" / "axe.min.js").is_file():
            return script.read_text(encoding="utf-8")
    return skip_or_fail("needs axe-core")


def audit_url(page, url, status=200, exclude=(), run_axe=True):
    """Load `url`, and return its console errors, cross-origin requests and layout errors.

    `exclude` has the selectors of elements that axe checked on another page. Unset `run_axe` if it checked them all.
    """
    errors = []

    def on_console(message):
        is_expected_status = status >= 400 and message.location["url"] == url and "Failed to load" in message.text
        if message.type == "error" and not is_expected_status:  # Chromium reports CSP violations here too.
            errors.append(f"console: {message.text}")

    def on_request(request):
        if urlsplit(request.url).netloc not in (urlsplit(url).netloc, ""):
            errors.append(f"cross-origin request: {request.url}")

    listeners = {
        "console": on_console,
        "request": on_request,
        "pageerror": lambda exception: errors.append(f"script: {exception}"),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    page.set_viewport_size(WIDE_VIEWPORT)
    page.emulate_media(color_scheme="light")
    response = page.goto(url)
    page.evaluate("document.fonts.ready")
    if response.status != status:
        errors.append(f"status {response.status}")
    errors += audit_current_page(page, exclude, run_axe)
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    return [f"{urlsplit(url).path}: {error}" for error in errors]


def audit_current_page(page, exclude=(), run_axe=True):
    """Expand all `details` elements, and return the errors from each of `AUDIT_PASSES`."""
    if run_axe:
        page.evaluate(read_axe_source())
    page.evaluate("document.querySelectorAll('details:not(.menu)').forEach((details) => details.open = true)")
    errors = []
    for size, theme, rules in AUDIT_PASSES:
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=theme)
        if run_axe:
            page.evaluate(CANCEL_TRANSITIONS)
            errors += [f"axe, {theme}: {violation}" for violation in page.evaluate(RUN_AXE, [rules, list(exclude)])]
        if (overflow := page.evaluate(MEASURE_OVERFLOW)) > 0:
            errors.append(f"horizontal overflow of {overflow} px at {size['width']} px")
    return errors


def measure_first_visit_bytes(page, url):
    """Return the bytes transferred with an empty cache. Only a real `Site` compresses its static files."""
    sizes, origins = [], set()
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    network.send("Network.setCacheDisabled", {"cacheDisabled": True})
    network.on("Network.loadingFinished", lambda event: sizes.append(event["encodedDataLength"]))
    network.on("Network.requestWillBeSent", lambda event: origins.add(urlsplit(event["request"]["url"]).netloc))
    assert page.goto(url).ok
    page.evaluate("document.fonts.ready")
    network.detach()
    assert origins - {""} == {urlsplit(url).netloc}
    return sum(sizes)
