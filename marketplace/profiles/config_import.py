"""Matching the entries of a host's config to servers in the catalog.

The browser sends only hostnames and package names. A URL path may contain a secret, so the browser receives every
catalog URL with that hostname and compares them locally.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from django.utils.translation import gettext as _

from marketplace.profiles.exceptions import ConflictError
from marketplace.profiles.pinned_releases import get_options, normalize_package, select_working_option
from registry.catalog.models import Server
from registry.catalog.selectors import build_visibility_filter
from registry.hosts.connection_options import ConnectionOption
from registry.monitor.addresses import get_hostname
from registry.monitor.endpoint_specs import get_option_specs
from registry.monitor.models import Endpoint
from registry.monitor.state_machine import AVAILABLE_STATUSES
from registry.protocol.result import Status

MAX_CANDIDATES = 10_000


def find_candidates(hostnames: Collection[str], packages: Collection[str]) -> list[dict[str, Any]]:
    """Return the endpoints of visible servers, each with the hostname or package (`npm:weather`) that it matches."""
    queries_by_key = defaultdict(set, {hostname: {hostname} for hostname in hostnames})
    for package in packages:
        queries_by_key[_strip_registry(normalize_package(package))].add(package)
    # Packages and URL templates have no `host` to filter by.
    hostless = Endpoint.objects.filter(host=None).values_list("pk", "kind", "address")
    ids = [pk for pk, kind, address in hostless if _get_match_key(kind, address) in queries_by_key][:MAX_CANDIDATES]
    ids += Endpoint.objects.filter(host__name__in=hostnames).values_list("pk", flat=True)[:MAX_CANDIDATES]
    endpoints = Endpoint.objects.filter(build_visibility_filter("server__"), pk__in=ids, is_current=True)
    endpoints = endpoints.order_by("-server__popularity", "pk")
    return [
        {
            "id": pk,
            "server": server,
            "address": address,
            "for": query,
            "sure": kind == Endpoint.Kind.REMOTE or normalize_package(address) == normalize_package(query),
        }
        for pk, kind, address, server in endpoints.values_list("pk", "kind", "address", "server__name")
        for query in queries_by_key[_get_match_key(kind, address)]
    ]


def select_options(endpoint_ids: Collection[int]) -> tuple[dict[Server, str], set[Server]]:
    """Return the option id for each endpoint's server, and the servers whose matched endpoint had to be replaced.

    The matched option is kept unless it is down and another is available: the user may never have run the default.
    """
    option_ids, replaced = {}, set()
    endpoints = Endpoint.objects.select_related("server__latest").defer("server__readme", "server__readme_html")
    by_id = endpoints.in_bulk(endpoint_ids)
    for endpoint_id in endpoint_ids:
        endpoint = by_id.get(endpoint_id)
        if endpoint is None or (option := _find_option(endpoint)) is None:
            raise ConflictError(_("A selected server has changed since it was matched. Find the servers again."))
        server = endpoint.server
        if server.latest and endpoint.status == Status.DOWN and server.status in AVAILABLE_STATUSES:
            working = select_working_option(server, server.latest)
            if working and working != option:
                option = working
                replaced.add(server)
        option_ids[server] = option.id
    return option_ids, replaced


def _find_option(endpoint: Endpoint) -> ConnectionOption | None:
    release = endpoint.server.latest
    if release is None:
        return None
    options = get_options(release.document)
    specs = get_option_specs(release.data, options)
    return next((option for option in options if specs[option.id].key.address == endpoint.address), None)


def _get_match_key(kind: str, address: str) -> str:
    return get_hostname(address) if kind == Endpoint.Kind.REMOTE else _strip_registry(normalize_package(address))


def _strip_registry(package: str) -> str:
    """Host configs omit an image's default registry, while server.json includes it."""
    return re.sub(r"^oci:[\w-]+\.[\w.:-]+/", "oci:", package)
