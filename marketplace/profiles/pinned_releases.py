"""The connection option that a pin selects in a release, and its counterpart in another release.

A release is immutable, so its document text is the cache key, and an option id is only meaningful within it.
"""

import re
from functools import lru_cache

import orjson

from registry.catalog.models import Release, Server
from registry.hosts.connection_options import ConnectionOption, list_connection_options, select_connection_option
from registry.hosts.launch_specs import Command
from registry.hosts.messages import ConfigError
from registry.hosts.secret_markers import replace_secret_markers
from registry.hosts.values import Values
from registry.monitor.addresses import get_hostname
from registry.monitor.selectors.connection_status import get_option_endpoints, select_default_option

CACHE_SIZE = 4096  # A full profile with pending changes has 2,000 documents.


@lru_cache(maxsize=CACHE_SIZE)
def get_options(document: str) -> list[ConnectionOption]:
    """Return the connection options of `document`. The list is shared: do not modify it."""
    return list_connection_options(orjson.loads(document))


def find_option(document: str, option_id: str) -> ConnectionOption | None:
    try:
        return select_connection_option(get_options(document), option_id)
    except ConfigError:
        return None


def get_stored_id(document: str, option: ConnectionOption | None) -> str:
    """Return the `connection_id` to store for an `option` that the user did not choose: "" for the first option."""
    return option.id if option and option.id != get_options(document)[0].id else ""


def select_working_option(
    server: Server, release: Release, candidates: list[ConnectionOption] | None = None
) -> ConnectionOption | None:
    """Return the best of `candidates` (default: all options of `release`) by endpoint status."""
    options = get_options(release.document) if candidates is None else candidates
    if len(options) < 2:
        return next(iter(options), None)
    return select_default_option(options, get_option_endpoints(server, options, release.data))


@lru_cache(maxsize=CACHE_SIZE)
def find_same_target(source_document: str, option_id: str, document: str) -> ConnectionOption | None:
    """Return the option of `document` with the URL or package of `option_id`; of several, the most similar."""
    option = find_option(source_document, option_id)
    if option is None:
        return None
    key = _get_target_key(option)
    matches = [candidate for candidate in get_options(document) if _get_target_key(candidate) == key]
    if len(matches) < 2:
        return next(iter(matches), None)
    terms = _get_launch_terms(option)
    return min(matches, key=lambda match: (match.transport != option.transport, len(terms ^ _get_launch_terms(match))))


def select_successor(pinned_document: str, option_id: str, server: Server, release: Release) -> ConnectionOption | None:
    """Return the option of `release` with the pinned URL or package, or else the closest working one."""
    if same_target := find_same_target(pinned_document, option_id, release.document):
        return same_target
    pinned, options = find_option(pinned_document, option_id), get_options(release.document)
    if pinned is None:
        return select_working_option(server, release)
    candidates = [option for option in options if option.kind == pinned.kind and not option.error_message] or options
    by_host = sorted(candidates, key=lambda option: get_hostname(option.target) != get_hostname(pinned.target))
    return select_working_option(server, release, by_host)


def describe_launch(option: ConnectionOption | None, values: Values) -> str:
    """Return the URL or command line that a host gets for `option`, with a variable substituted for each secret."""
    if option is None:
        return ""
    try:
        launch = option.build_partial_launch_spec(values)
    except ConfigError:
        return option.target
    launch = launch.map_strings(lambda text: replace_secret_markers(text, lambda variable: f"${variable}"))
    if isinstance(launch, Command):
        return launch.to_shell_command()
    return f"{launch.start_command.to_shell_command()} ({launch.url})" if launch.start_command else launch.url


def normalize_package(address: str) -> str:
    """Return `address`, such as `oci:acme/weather:1`, in the form that is equal for all versions and spellings."""
    kind, _, name = address.lower().partition(":")
    if kind == "pypi":
        name = re.sub(r"[-_.]+", "-", name)
    elif kind == "oci":
        name = re.sub(r":[\w.-]+$", "", name.partition("@")[0])
    return f"{kind}:{name}"


def _get_target_key(option: ConnectionOption) -> str:
    return option.target if option.kind == "remote" else normalize_package(f"{option.kind}:{option.target}")


def _get_launch_terms(option: ConnectionOption) -> set[str]:
    """Return the arguments and input names that distinguish options with the same target."""
    return {*describe_launch(option, {}).split(), *(item.name for item in option.inputs)}
