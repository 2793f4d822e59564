"""Selects the site and the token that commands use."""

import os

from marketplace.client.api_client import SiteClient, normalize_site_url
from marketplace.client.default_site import find_site_url
from marketplace.client.environment import delete_stored_passwords
from marketplace.client.exceptions import ClientError, UnexpectedResponseError
from marketplace.client.secret_store import TOKEN_RECORD, SecretStore
from marketplace.client.state_directory import StateDirectory
from marketplace.client.suggestions import CommandFormatter


def get_site_url(state_directory: StateDirectory, url: str | None = None) -> str:
    if site_url := find_site_url(state_directory, url):
        return site_url
    login_command = CommandFormatter(state_directory).format_login()
    raise ClientError(f"No site is set. Run {login_command}, or set PLAZA_URL and PLAZA_TOKEN.")


def create_site_client(
    state_directory: StateDirectory, url: str | None = None, require_token: bool = True
) -> SiteClient:
    site_url = get_site_url(state_directory, url)
    environment_token = get_environment_token(site_url, find_site_url(state_directory))
    token = environment_token or SecretStore(state_directory, site_url).get_value("", TOKEN_RECORD)
    login_command = CommandFormatter(state_directory, site_url).format_login()
    if require_token and not token:
        raise ClientError(f"Not logged in to {site_url}. Run {login_command}, or set PLAZA_TOKEN.")
    return SiteClient(site_url, token, login_command)


def get_environment_token(site_url: str, default_url: str | None) -> str:
    """Return PLAZA_TOKEN, or "" if `site_url` is not `default_url`, the site that the variable belongs to."""
    return os.environ.get("PLAZA_TOKEN", "").strip() if normalize_site_url(default_url or site_url) == site_url else ""


def log_in(state_directory: StateDirectory, site_url: str, token: str) -> tuple[dict, str]:
    """Verify and store `token`, and make `site_url` the default. Return the user and the token's storage location."""
    user = SiteClient(site_url, token, CommandFormatter(state_directory, site_url).format_login()).get_current_user()
    if "username" not in user:
        raise UnexpectedResponseError(site_url)
    location = SecretStore(state_directory, site_url).put_value("", TOKEN_RECORD, token)
    state_directory.write_record("login", {"url": site_url, "chosen": True})
    return user, location


def log_out(state_directory: StateDirectory, site_url: str, delete_secrets: bool) -> bool:
    """Delete the stored token, and return whether there was one."""
    store = SecretStore(state_directory, site_url)
    had_token = store.has_value("", TOKEN_RECORD)
    for owner, name in store.list_records() if delete_secrets else [("", TOKEN_RECORD)]:
        store.delete_record(owner, name)
    if delete_secrets:
        delete_stored_passwords(state_directory)
    return had_token
