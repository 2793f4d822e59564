"""Measures every page and API call over HTTP on each site. Routes come from the URLconf, so new ones are included."""

import itertools
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import httpx
from django.urls import URLPattern, URLResolver, get_resolver

from benchmarks.resource_usage import measure_cpu_ms, print_table
from benchmarks.sites import CachedSite, WebServer

ROUND_COUNT = 9
MAX_SECONDS_PER_ROUTE = 3  # A slow route gets fewer rounds.
HIGHLIGHTED_GROWTH = 2
# Of the admin's and allauth's routes, only the change lists, sign-in and sign-up are measured.
SKIPPED_LIBRARY_ROUTES = re.compile(r"/admin/(?!$|state/|\w+/\w+/$)|/accounts/(?!(login|signup)/$)")
ROUTE_ARGUMENTS = {"<server:name>": "{usual}", "<str:profile>": "default", "<int:part>": "0"}
EXTRA_PATHS = (
    "/?q=weather",
    "/?q=find+recent+papers+about+protein+folding",
    "/servers?category=finance&status=up&sort=newest",
    "/tools?q=list+issues",
    "/servers/{largest}",
    "/servers/{largest}/tools",
    "/servers/{usual}-missing",
    "/api/v1/servers?limit=30&cursor={last}",
    "/api/v1/servers?category=finance&status=up",
    "/api/v1/servers?q=weather",
    "/api/v1/tools?q=list+issues",
    "/api/v1/servers/{largest}",
    "/api/v1/servers/{usual}/config?host=cursor",
    "/api/v1/sync?host=cursor",
    "/v0.1/servers",
    "/v0.1/servers?version=latest",
    "/v0.1/servers?cursor={registry_last}",
    "/v0.1/servers?search=weather",
    "/v0.1/servers?search=io.github.nobody/",
    "/v0.1/servers?updated_since=2099-01-01T00:00:00Z",
    "/v0.1/servers/{usual}/versions",
    "/v0.1/servers/{usual}/versions/latest",
)


@dataclass
class SiteClient:
    web_server: WebServer
    placeholders: dict[str, str]  # The values of the `{name}` fields in a path.

    @classmethod
    def from_site(cls, site: CachedSite, web_server: WebServer) -> "SiteClient":
        from marketplace.registry_api.serializers import ServerQuery

        web_server.client.get("/api/v1/servers?q=warm+up+the+model").raise_for_status()
        count = web_server.client.get("/api/v1/servers").json()["count"]
        (name,) = site.execute_query("SELECT name FROM catalog_server ORDER BY name DESC LIMIT 1 OFFSET 29")[0]
        last_page_cursors = {"last": str(count - 30), "registry_last": ServerQuery(after_name=name).encode_cursor()}
        return cls(web_server, site.user | last_page_cursors)

    def send_request(self, method: str, path: str, auth_type: str = "", **options: Any) -> httpx.Response:
        self.web_server.client.cookies.clear()
        headers = {
            "": {},
            "user": {"Cookie": f"sessionid={self.placeholders['session']}"},
            "token": {"Authorization": f"Bearer {self.placeholders['token']}"},
        }[auth_type] | options.pop("headers", {})
        return self.web_server.client.request(method, path.format_map(self.placeholders), headers=headers, **options)

    def measure_request_ms(self, request: Callable[["SiteClient"], httpx.Response], status: int = 200) -> float:
        def send_and_check() -> None:
            response = request(self)
            assert response.status_code == status, (response.url, response.status_code, response.text[:300])

        return measure_cpu_ms(self.web_server.get_request_processes(), send_and_check)


def build_get_request(path: str, auth_type: str = "") -> Callable[[SiteClient], httpx.Response]:
    return partial(SiteClient.send_request, method="GET", path=path, auth_type=auth_type)


def iter_routes(patterns: Sequence[URLPattern | URLResolver], prefix: str = "/") -> Iterator[str]:
    """Skips the registry API's regular expression routes, which EXTRA_PATHS lists."""
    for entry in patterns:
        route = prefix + str(entry.pattern)
        if isinstance(entry, URLResolver):
            yield from iter_routes(entry.url_patterns, route)
        elif "^" not in route and not SKIPPED_LIBRARY_ROUTES.match(route):
            yield re.sub(r"<[^>]+>", lambda match: ROUTE_ARGUMENTS.get(match[0], match[0]), route)


def iter_read_requests(
    client: SiteClient, skipped_paths: list[str]
) -> Iterator[tuple[str, Callable[[SiteClient], httpx.Response], int]]:
    """Yield each path's request, with the least privileged authentication that it accepts."""
    for path in sorted({*iter_routes(get_resolver().url_patterns), *EXTRA_PATHS}):
        status = 404 if path.endswith("-missing") else 200
        auth_types = ("", "user", "token") if "<" not in path else ()
        auth_type = next(
            (
                auth_type
                for auth_type in auth_types
                if client.send_request("GET", path, auth_type).status_code == status
            ),
            None,
        )
        if auth_type is None:
            skipped_paths.append(path)
        else:
            yield f"`{path}` {auth_type}".strip(), build_get_request(path, auth_type), status


def iter_write_requests() -> Iterator[tuple[str, Callable[[SiteClient], httpx.Response], int]]:
    numbers, entry = itertools.count(time.time_ns() // 1000), "/api/v1/profiles/timing/servers/{largest}"

    def publish_release(client: SiteClient, is_new_server: bool) -> httpx.Response:
        number = next(numbers)
        return client.send_request(
            "POST", "/v0.1/publish", "token", json=build_release(f"new-{number}" if is_new_server else "old", number)
        )

    def add_and_remove_server(client: SiteClient) -> httpx.Response:
        client.send_request("PUT", entry, "token").raise_for_status()
        return client.send_request("DELETE", entry, "token")

    def list_tools(client: SiteClient) -> httpx.Response:
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        return client.send_request(
            "POST", "/mcp", json=message, headers={"Accept": "application/json, text/event-stream"}
        )

    yield "`POST /mcp`, tools/list", list_tools, 200
    yield (
        "`POST /v0.1/validate`",
        lambda client: client.send_request("POST", "/v0.1/validate", json=build_release("old", 1)),
        200,
    )
    yield "`POST /v0.1/publish`, a release", partial(publish_release, is_new_server=False), 200
    yield "`POST /v0.1/publish`, a server", partial(publish_release, is_new_server=True), 200
    yield "`PUT` and `DELETE` a profile's server", add_and_remove_server, 204


def build_release(name: str, number: int) -> dict[str, Any]:
    return {
        "$schema": "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",
        "name": f"user.ada/{name}",
        "description": "Published to be timed.",
        "version": f"1.0.{number}",
        "remotes": [{"type": "streamable-http", "url": f"http://127.0.0.1:9/{name}"}],
    }


def report_routes(sites: Sequence[CachedSite], only: str) -> None:
    """Requests alternate between `sites`, so that load on the machine affects them equally."""
    skipped_paths: list[str] = []
    with ExitStack() as stack:
        clients = [SiteClient.from_site(site, stack.enter_context(site.create_web_server())) for site in sites]

        def iter_rows() -> Iterator[list[object]]:
            for label, request, status in itertools.chain(
                iter_read_requests(clients[0], skipped_paths), iter_write_requests()
            ):
                if re.search(only, label):
                    rounds, deadline = [], time.monotonic() + MAX_SECONDS_PER_ROUTE
                    while len(rounds) <= ROUND_COUNT and (len(rounds) < 4 or time.monotonic() < deadline):
                        rounds.append([client.measure_request_ms(request, status) for client in clients])
                    costs = [median(column) for column in zip(*rounds[1:], strict=True)]
                    growth = get_max_growth(sites, costs)
                    yield [label, *costs, f"**{growth:.1f}**" if growth > HIGHLIGHTED_GROWTH else growth]

        print_table("CPU ms", [*(site.label for site in sites), "Growth"], iter_rows())
    print(f"\nNot measured, because they redirect or require a form, key or parameter: {', '.join(skipped_paths)}")


def get_max_growth(sites: Sequence[CachedSite], costs: Sequence[float]) -> float:
    """Return the cost ratio of the largest site to the smallest, for the database where it is higher."""
    by_database: dict[bool, list[float]] = {}
    for site, cost in zip(sites, costs, strict=True):
        by_database.setdefault(bool(site.postgres), []).append(cost)
    return max(database_costs[-1] / database_costs[0] for database_costs in by_database.values())
