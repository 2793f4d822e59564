"""Shell completion of arguments. If the site is unavailable, there are no candidates."""

from collections.abc import Callable, Iterable

import click

from marketplace.client.credentials import create_site_client
from marketplace.client.exceptions import ClientError
from marketplace.client.profile import DEFAULT_PROFILE, fetch_profile
from marketplace.client.state_directory import StateDirectory

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _create_completer(list_names: Callable[[click.Context, str], Iterable[str]]) -> Completer:
    def complete_argument(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
        try:
            return [name for name in list_names(context, prefix) if name.startswith(prefix) and name.isprintable()]
        except ClientError:
            return []

    return complete_argument


@_create_completer
def complete_host_id(context: click.Context, prefix: str) -> Iterable[str]:
    from registry.hosts.loader import load_hosts

    return load_hosts()


@_create_completer
def complete_profile_name(context: click.Context, prefix: str) -> Iterable[str]:
    return create_site_client(StateDirectory.from_option()).list_profile_names()


@_create_completer
def complete_profile_server(context: click.Context, prefix: str) -> Iterable[str]:
    state_directory, name = StateDirectory.from_option(), context.params.get("profile") or DEFAULT_PROFILE
    profile = fetch_profile(state_directory, create_site_client(state_directory), name, update_cache=False)
    return [server.key if server.key.startswith(prefix) else server.name for server in profile.servers]


@_create_completer
def complete_catalog_server(context: click.Context, prefix: str) -> Iterable[str]:
    return create_site_client(StateDirectory.from_option(), require_token=False).search_server_names(prefix)
