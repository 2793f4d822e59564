"""Binds the secrets that Plaza 0.1.0 stored, which name no recipient, to the recipients that used them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from marketplace.client.api_client import is_loopback_url
from marketplace.client.input_values import VALUE_PREFIX, ServerInputs
from marketplace.client.profile import DEFAULT_PROFILE, ProfileServer, load_cached_profile
from marketplace.client.secret_store import SecretStore
from marketplace.client.state_directory import StateDirectory
from registry.hosts.messages import ConfigError


def bind_released_secrets(state_directory: StateDirectory) -> None:
    """The cached profiles show where each secret was used, so this must run before a fetch replaces them."""
    for site_url in SecretStore(state_directory, "").list_site_urls() - {""}:
        bind_site_secrets(SecretStore(state_directory, site_url))


def bind_site_secrets(store: SecretStore) -> None:
    unbound = [
        (owner, name)
        for owner, name in store.list_records()
        if owner and ("/" not in name or name.startswith(VALUE_PREFIX))
        if "recipients" not in store.get_metadata(owner, name)
    ]
    servers = list(_list_cached_servers(store.state_directory, store.site_url)) if unbound else []
    # Values come first, because the recipient of a secret can depend on them.
    for owner, name in sorted(unbound, key=lambda key: not key[1].startswith(VALUE_PREFIX)):
        recipients = {_find_recipient(server, name, store) for server in servers if server.name == owner}
        store.update_metadata(owner, name, recipients=sorted(recipients - {""}))


def _list_cached_servers(state_directory: StateDirectory, site_url: str) -> Iterator[ProfileServer]:
    paths = state_directory.path.glob("profiles/*.json")
    records = (state_directory.read_record(f"profiles/{path.stem}") for path in paths)
    names = {record.get("answer", {}).get("profile", {}).get("name", DEFAULT_PROFILE) for record in records}
    for name, with_capabilities in product(names, (False, True)):
        if profile := load_cached_profile(state_directory, site_url, name, with_capabilities):
            yield from profile.servers


def _find_recipient(server: ProfileServer, record_name: str, store: SecretStore) -> str:
    """Return where Plaza 0.1.0 sent this record for `server`, or ""."""
    with suppress(ConfigError):
        option = (inputs := ServerInputs(server, store)).option
        if record_name.startswith(inputs.local_values.prefix):
            return inputs.local_values.recipient
        # It sent a value that was read from its declared variable only to a package or a loopback address.
        accepts_declared = is_loopback_url(option.target) if option.kind == "remote" else option.kind != "oci"
        source = store.get_metadata(server.name, record_name).get("source")
        for item in option.inputs:
            if item.name == record_name and (accepts_declared or not source or source == item.variable):
                return inputs.secrets.recipient
    return ""
