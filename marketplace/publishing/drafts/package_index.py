"""Reads a package's metadata from an npm or Python index. The package is not downloaded or run."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx
import orjson
from django.conf import settings
from django.utils.translation import gettext as _

from marketplace.accounts.models import User
from marketplace.accounts.rate_limits import RateLimit, consume_rate_limit
from marketplace.core.concurrency import release_request_thread
from marketplace.core.failure_help import HELP_BY_ERROR_CODE
from marketplace.publishing.drafts.npm_config import read_npm_indexes
from registry.analysis.items import get_object, get_string
from registry.hosts.package_names import is_valid_identifier
from registry.monitor.allowlist import get_site_allowlist
from registry.protocol.http.client import send_request
from registry.protocol.http.ip_allowlist import ALLOW_ALL
from registry.protocol.json_types import Json
from registry.protocol.result import RequestError
from registry.sandbox.exceptions import SandboxError
from registry.sandbox.indexes import PackageIndex, get_npm_indexes, get_public_index_url, get_python_indexes

KINDS = ("npm", "pypi")
DEFAULT_INDEX_OPTIONS = {"npm": "--registry", "pypi": "--index-url"}
LOOKUP_LIMIT = RateLimit("package-lookup", 300, timedelta(hours=1))
TIMEOUT_SECONDS = 20
MAX_RESPONSE_BYTES = 32 * 2**20  # npm returns all versions of a package in one response.


class IndexUnavailableError(Exception):
    """The registry is not configured or gave no usable response. The message is shown to the publisher."""


class PackageMetadata(NamedTuple):
    version: str
    description: str
    repository: str
    server_name: str
    readme: str


def fetch_metadata(user: User, kind: str, name: str, version: str = "") -> PackageMetadata | None:
    """Return None if the package or `version` does not exist. Raises `IndexUnavailableError` or `RateLimited`."""
    if not is_valid_identifier(kind, name):
        return None
    consume_rate_limit(LOOKUP_LIMIT, user)
    try:
        with release_request_thread(f"user:{user.pk}"):
            return (_fetch_npm_metadata if kind == "npm" else _fetch_pypi_metadata)(name.partition("[")[0], version)
    except RequestError as request_error:  # Its own message may contain the operator's registry URL.
        cause = HELP_BY_ERROR_CODE[request_error.code].title
    except httpx.HTTPStatusError as error:
        cause = f"HTTP {error.response.status_code}"
    except orjson.JSONDecodeError:
        cause = _("The response is not JSON")
    except (SandboxError, httpx.InvalidURL, ValueError, OSError):
        cause = _("This site's registry settings are not valid")
    message = _("The %(kind)s registry could not be queried (%(cause)s).")
    raise IndexUnavailableError(message % {"kind": kind, "cause": cause})


@cache
def get_indexes(kind: str) -> list[PackageIndex]:
    if kind != "npm":
        return get_python_indexes()
    with suppress(SandboxError):
        return get_npm_indexes()
    return read_npm_indexes()


def _select_index(kind: str, name: str) -> PackageIndex:
    """A public site must not reveal the operator's private packages to anyone who signs up."""
    indexes_by_option = {index.option: index for index in get_indexes(kind)}
    scoped_index = indexes_by_option.get(f"--{name.partition('/')[0]}:registry") if settings.PLAZA_PRIVATE else None
    index = scoped_index or indexes_by_option.get(DEFAULT_INDEX_OPTIONS[kind])
    if index is None:
        raise IndexUnavailableError(_("No %(kind)s registry is configured on this site.") % {"kind": kind})
    if settings.PLAZA_PRIVATE:
        return index
    with suppress(SandboxError):  # Only npm knows the public registry's URL.
        return replace(index, url=get_public_index_url(kind))
    return replace(index, url=index.url.copy_with(userinfo=b""))


def _fetch_npm_metadata(name: str, version: str) -> PackageMetadata | None:
    packument = _fetch_json(_select_index("npm", name), f"./{quote(name, safe='@')}")
    version = get_string(get_object(packument, "dist-tags"), version or "latest") or version
    release = get_object(get_object(packument, "versions"), version)
    if not release:
        return None
    link = get_string(get_object(release, "repository"), "url") or get_string(release, "repository")
    description, server_name = get_string(release, "description"), get_string(release, "mcpName")
    readme = get_string(packument, "readme")
    return PackageMetadata(version, description, _find_repository_url([link]), server_name, readme)


def _fetch_pypi_metadata(name: str, version: str) -> PackageMetadata | None:
    path = "/".join(filter(None, ("../pypi", name, "" if version == "latest" else quote(version, safe=""), "json")))
    project = get_object(_fetch_json(_select_index("pypi", name), path), "info")
    if not project:
        return None
    version, summary, readme = (get_string(project, key) for key in ("version", "summary", "description"))
    name_match = re.search(r"mcp-name:\s*([\w.-]+/[\w.-]*\w)", readme)
    links = [project.get("home_page"), *get_object(project, "project_urls").values()]
    return PackageMetadata(version, summary, _find_repository_url(links), name_match[1] if name_match else "", readme)


def _fetch_json(index: PackageIndex, path: str) -> Json:
    """Return {} for HTTP 404."""
    # On a private site, the operator's registry may be on an internal network.
    url, allowlist = str(index.url.join(path)), ALLOW_ALL if settings.PLAZA_PRIVATE else get_site_allowlist()
    response = send_request(
        "GET", url, cafile=index.cafile, allowlist=allowlist, timeout=TIMEOUT_SECONDS, max_bytes=MAX_RESPONSE_BYTES
    )
    if response.status_code == 404:
        return {}
    body = orjson.loads(response.raise_for_status().content)
    return body if isinstance(body, dict) else {}


def _find_repository_url(links: list[Any]) -> str:
    match = re.search(r"\b(git(?:hub|lab)\.com)[/:]([\w.-]+/[\w.-]+)", " ".join(map(str, links)), re.ASCII)
    return f"https://{match[1]}/{match[2].removesuffix('.git')}" if match else ""
