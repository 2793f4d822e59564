"""Fetches profiles from the site, and caches them on disk for when the site is unavailable."""

import re
from dataclasses import dataclass
from typing import Any

from marketplace.client.api_client import SiteClient
from marketplace.client.exceptions import ClientError, SiteUnavailableError
from marketplace.client.state_directory import StateDirectory, compute_digest
from marketplace.client.token_status import format_expiry_warning, record_token_status

DEFAULT_PROFILE = "default"
_SERVER_NAME = re.compile(r"[A-Za-z0-9._-]+/[A-Za-z0-9._-]+")
_ENTRY_KEY = re.compile(r"[a-z0-9][a-z0-9-]{0,99}")


@dataclass(frozen=True)
class PendingChange:
    id: Any
    version: str
    summary: list[str]
    url: str


@dataclass(frozen=True)
class ProfileServer:
    """The approved version of a server in a profile."""

    profile: str
    name: str
    key: str  # The name of its entry in config files.
    version: str
    document: dict[str, Any]
    connection_id: str
    values: dict[str, Any]
    disabled_tools: list[str]
    pause_reason: str  # If it is not empty, the server must not be used.
    snapshot_digest: str | None
    capabilities: dict[str, Any] | None
    pending_change: PendingChange | None
    is_imported: bool = False  # Whether `capabilities` came from an import instead of a probe.

    def matches_name(self, name: str) -> bool:
        return name.lower() in (self.name.lower(), self.key)


@dataclass(frozen=True)
class Profile:
    site_url: str
    name: str
    url: str
    servers: list[ProfileServer]
    invalid_names: list[str]  # Servers with a malformed record; "" for a record without a name.
    digest: str
    token_warning: str = ""  # Set if the token expires soon. Not cached.
    token_error: str = ""  # Blocks every server. Not cached.

    def get_server(self, name: str) -> ProfileServer:
        for server in self.servers:
            if server.matches_name(name):
                return server
        raise ClientError(f"{name} is not in the profile {self.name}. See {self.url}")


def fetch_profile(
    directory: StateDirectory, site: SiteClient, name: str, with_capabilities: bool = False, update_cache: bool = True
) -> Profile:
    """Send a conditional request. Only a complete response replaces the cached copy."""
    record = directory.read_record(_get_record_name(site.url, name, with_capabilities))
    query = {"profile": name, **({"listings": 1} if with_capabilities else {})}
    response = site.send_request("GET", "/api/v1/sync", query, etag=record.get("etag", ""))
    if response.status != 304:
        servers = response.data.get("servers")
        if not isinstance(servers, list) or response.data.get("count") != len(servers) or response.status != 200:
            raise SiteUnavailableError(f"{site.url} returned an incomplete response for the profile {name}.")
        # The site accepts several spellings of `name`, and the records of managed entries must use only one.
        name = _get_field(response.data.get("profile"), "name", str) or name
        old_record, record = record, {"etag": response.etag, "digest": compute_digest(servers), "answer": response.data}
        if update_cache and record != old_record:
            directory.write_record(_get_record_name(site.url, name, with_capabilities), record)
    if update_cache:
        record_token_status(directory, site)
    return _parse_profile(site.url, name, record, format_expiry_warning(site, response.token_expires_at))


def load_cached_profile(
    directory: StateDirectory, site_url: str, name: str, with_capabilities: bool = False
) -> Profile | None:
    record = directory.read_record(_get_record_name(site_url, name, with_capabilities))
    return _parse_profile(site_url, name, record) if record else None


def clear_cached_profile(directory: StateDirectory, site_url: str, name: str) -> None:
    """Remove the servers from both cached copies, after the site has reported that the profile does not exist."""
    for record_name in (_get_record_name(site_url, name, with_capabilities) for with_capabilities in (False, True)):
        if (record := directory.read_record(record_name)) and record["digest"]:
            payload = record["answer"] | {"servers": []}
            directory.write_record(record_name, {"etag": "", "digest": "", "answer": payload})


def refresh_cached_capabilities(directory: StateDirectory, site: SiteClient, profile: Profile) -> None:
    """Update the cached copy with capabilities if `profile` changed. A marker record avoids reading that large copy."""
    marker_name, marker = _get_record_name(site.url, profile.name, True) + "-follows", {"digest": profile.digest}
    if directory.read_record(marker_name) != marker:
        fetch_profile(directory, site, profile.name, with_capabilities=True)
        directory.write_record(marker_name, marker)


def _get_record_name(site_url: str, name: str, with_capabilities: bool) -> str:
    return f"profiles/{compute_digest([site_url, name, with_capabilities])}"


def _parse_profile(site_url: str, name: str, record: dict[str, Any], token_warning: str = "") -> Profile:
    servers: dict[str, ProfileServer] = {}
    invalid_names = []
    for item in record["answer"]["servers"]:
        server = parse_profile_server(item, name)
        if server and server.key not in servers:
            servers[server.key] = server
        else:
            invalid_names.append(_get_field(item, "name", str))
    url = _get_field(record["answer"].get("profile"), "url", str) or site_url
    return Profile(site_url, name, url, [*servers.values()], invalid_names, record["digest"], token_warning)


def parse_profile_server(item: Any, profile: str) -> ProfileServer | None:
    name, key, document = _get_field(item, "name", str), _get_field(item, "key", str), _get_field(item, "server", dict)
    if not (_SERVER_NAME.fullmatch(name) and _ENTRY_KEY.fullmatch(key) and (document or item.get("paused"))):
        return None
    change = _get_field(item, "pending", dict)
    version, url = _get_field(change, "version", str), _get_field(change, "url", str)
    summary = [str(line) for line in _get_field(change, "summary", list)]
    return ProfileServer(
        profile=profile,
        name=name,
        key=key,
        version=_get_field(item, "version", str),
        document=document,
        connection_id=_get_field(item, "way", str),
        values=_get_field(item, "values", dict),
        disabled_tools=[str(tool) for tool in _get_field(item, "disabled_tools", list)],
        pause_reason=(_get_field(item, "pause_reason", str) or "It is down.") if item.get("paused") else "",
        snapshot_digest=_get_field(item, "snapshot", str) or None,
        capabilities=_get_field(item, "listing", dict) or None,
        pending_change=PendingChange(change.get("id"), version, summary, url) if change else None,
        is_imported=item.get("imported") is True,
    )


def _get_field(item: Any, key: str, expected_type: type) -> Any:
    """Return `item[key]` if it has `expected_type`, and otherwise that type's empty value."""
    value = item.get(key) if isinstance(item, dict) else None
    return value if isinstance(value, expected_type) else expected_type()
