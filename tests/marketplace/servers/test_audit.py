import pytest

from tests.marketplace.servers.audit import audit_url

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.one_database]


def test_audit_detects_each_error_type(page):
    html = '<html><img src="http://localhost:9/x.png" width="900"><p style="color:#eee">faint</p><script>x</script>'
    headers = {"Content-Type": "text/html", "Content-Security-Policy": "script-src 'none'"}
    page.route("**/*", lambda route: route.fulfill(status=201, body=html, headers=headers))
    errors = "\n".join(audit_url(page, "http://127.0.0.1:9/"))
    for error in ("status 201", "image-alt", "color-contrast", "Security Policy", "cross-origin", "overflow"):
        assert error in errors


def test_audit_checks_dark_contrast_of_content_hidden_on_mobile(page):
    style = "@media (prefers-color-scheme: dark) { p { color: #eee } } @media (width < 30rem) { p { display: none } }"
    body = f'<html lang="en"><title>Menu</title><style>{style}</style><p>faint</p>'
    page.route("**/*", lambda route: route.fulfill(body=body, content_type="text/html"))
    [error] = audit_url(page, "http://127.0.0.1:9/")
    assert "dark: color-contrast" in error
