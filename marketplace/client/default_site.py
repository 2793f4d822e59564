import os

from marketplace.client.api_client import normalize_site_url
from marketplace.client.state_directory import StateDirectory


def find_site_url(state_directory: StateDirectory, url: str | None = None) -> str | None:
    """Return `url`, else PLAZA_URL, else the site of the last login, else the site of the last sync."""
    url = url or os.environ.get("PLAZA_URL") or state_directory.read_record("login").get("url")
    return normalize_site_url(url) if url else None


def save_default_site(state_directory: StateDirectory, site_url: str) -> None:
    """Store `site_url` unless the user has logged in, so that `plaza run` finds a site set only through PLAZA_URL."""
    record = state_directory.read_record("login")
    if not record.get("chosen") and record.get("url") != site_url:
        state_directory.write_record("login", {"url": site_url})
