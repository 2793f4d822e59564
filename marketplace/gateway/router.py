"""Merges the lists of a profile's servers, and routes each request to its server."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

from mcp import types
from mcp.shared.exceptions import MCPError

from marketplace.client.exceptions import ClientError
from marketplace.client.profile import Profile
from marketplace.gateway.approval import RECORDS_DIRECTORY
from marketplace.gateway.calls import ProxiedCall
from marketplace.gateway.names import build_exposed_name, matches_key_prefix
from marketplace.gateway.profile_poller import get_file_version
from marketplace.gateway.resources import SCHEME, ResourceIndex, matches_template, to_gateway_uri
from marketplace.gateway.upstream import GatewayContext, Upstream
from registry.analysis.items import get_object, get_objects, get_string
from registry.protocol.json_types import Json

MAX_CONCURRENT_STARTS = 4
START_SLOT_TIMEOUT_SECONDS = 10
CLOSE_GRACE_SECONDS = 60
MAX_LINKS = 10_000

Route = tuple[Upstream, str]


class Router:
    def __init__(self, context: GatewayContext, profile: Profile) -> None:
        self.context, self.profile = context, profile
        self.upstreams: dict[str, Upstream] = {}
        self.skip_reasons: dict[str, str] = {}  # by server name
        self._records_version: object = object()
        self._routes: dict[str, dict[str, Route]] = {}
        self._lists: dict[str, list[Json]] = {}
        self._resource_index: ResourceIndex | None = None
        self._keys_by_linked_uri: dict[str, str] = {}
        self._start_slots = asyncio.Semaphore(MAX_CONCURRENT_STARTS)
        self._checks: dict[Upstream, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self.apply_profile(profile)

    def apply_profile(self, profile: Profile) -> None:
        records_version = get_file_version(self.context.state_directory.path / RECORDS_DIRECTORY)
        if profile is self.profile and records_version == self._records_version:
            return
        skip_reasons = {
            name: f"Skipping {name or 'a server'}: its entry in the profile is not valid."
            for name in profile.invalid_names
        }
        self.profile, self._records_version = profile, records_version
        previous, self.upstreams = self.upstreams, {}
        for server in profile.servers:
            try:
                if server.key in previous and previous[server.key].has_same_launch_config(server):
                    previous[server.key].apply_profile(profile, server)
                    self.upstreams[server.key] = previous.pop(server.key)
                else:
                    self.upstreams[server.key] = Upstream(self.context, profile, server)
            except ClientError as error:
                skip_reasons[server.name] = f"Skipping {server.name}: {error.message}"
        for name, reason in skip_reasons.items():
            if reason != self.skip_reasons.get(name):
                self.context.log_warning(reason)
        self.skip_reasons = skip_reasons
        for upstream in previous.values():
            self.spawn_task(upstream.close(CLOSE_GRACE_SECONDS))
        self.context.on_change()

    def clear_caches(self) -> None:
        self._routes, self._lists, self._resource_index = {}, {}, None

    def start_due_checks(self) -> None:
        for upstream in self.upstreams.values():
            if upstream.is_check_due:
                self.schedule_check(upstream)

    def schedule_check(self, upstream: Upstream) -> asyncio.Task[None]:
        if upstream not in self._checks:
            self._checks[upstream] = self.spawn_task(self._run_check(upstream))
        return self._checks[upstream]

    async def wait_for_checks(self, deadline: float, *, only_stubs: bool = False) -> None:
        """Wait until the monotonic time `deadline`. With `only_stubs`, wait only for servers with stub tools."""
        if checks := [task for upstream, task in self._checks.items() if not only_stubs or upstream.approval.has_stubs]:
            await asyncio.wait(checks, timeout=deadline - time.monotonic())

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if tasks := [asyncio.create_task(upstream.close()) for upstream in self.upstreams.values()]:
            await asyncio.wait(tasks, timeout=1.5)

    def spawn_task(self, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    @property
    def notes(self) -> list[str]:
        notes = [note for upstream in self.upstreams.values() for note in upstream.notes]
        return [self.profile.token_warning, *notes] if self.profile.token_warning else notes

    def list_items(self, kind: str) -> list[Json]:
        if kind not in self._lists:
            if kind in ("tools", "prompts"):
                self._lists[kind] = [
                    upstream.get_items(kind)[name] | {"name": exposed_name}
                    for exposed_name, (upstream, name) in self.get_routes(kind).items()
                ]
            else:
                self._lists[kind] = self.resource_index.list_items(kind)
        return self._lists[kind]

    def get_routes(self, kind: str) -> dict[str, Route]:
        if kind not in self._routes:
            self._routes[kind] = {
                build_exposed_name(key, name): (upstream, name)
                for key, upstream in self.upstreams.items()
                for name in upstream.get_items(kind)
            }
        return self._routes[kind]

    @property
    def resource_index(self) -> ResourceIndex:
        self._resource_index = self._resource_index or ResourceIndex(self.upstreams.values())
        return self._resource_index

    async def find_route(self, kind: str, exposed_name: str) -> Route:
        """Also find blocked items and those of paused servers, so that the error can state the reason."""
        if route := self.get_routes(kind).get(exposed_name):
            return route
        for key, upstream in list(self.upstreams.items()):
            if not matches_key_prefix(key, exposed_name):
                continue
            if upstream.approval.needs_listing and exposed_name.lstrip("_").startswith(f"{key}_"):
                await upstream.ensure_ready()
            for name in upstream.get_known_names(kind):
                if build_exposed_name(key, name) == exposed_name:
                    return upstream, name
        raise MCPError(types.INVALID_PARAMS, f"Unknown {kind.removesuffix('s')}: {exposed_name[:200]}")

    async def call_tool(self, params: Json, call: ProxiedCall) -> Json:
        upstream, name = await self.find_route("tools", get_string(params, "name"))
        result = await upstream.forward_call("tools/call", params | {"name": name}, call, "tools", name)
        self._record_links(upstream, get_objects(result, "content"))
        return result

    async def get_prompt(self, params: Json, call: ProxiedCall) -> Json:
        upstream, name = await self.find_route("prompts", get_string(params, "name"))
        result = await upstream.forward_call("prompts/get", params | {"name": name}, call, "prompts", name)
        self._record_links(upstream, [get_object(message, "content") for message in get_objects(result, "messages")])
        return result

    async def read_resource(self, params: Json, call: ProxiedCall) -> Json:
        upstream, uri = self._route_uri(get_string(params, "uri"))
        is_linked = self._keys_by_linked_uri.get(uri) == upstream.server.key or matches_template(upstream, uri)
        # A resource that an approved tool or template links to needs no approval of its own.
        kind = "" if is_linked and uri not in upstream.approval.get_items("resources") else "resources"
        result = await upstream.forward_call("resources/read", params | {"uri": uri}, call, kind, uri)
        if uri != params["uri"]:
            for content in get_objects(result, "contents"):
                content["uri"] = to_gateway_uri(upstream.server.key, get_string(content, "uri"))
        return result

    async def complete_argument(self, params: Json, call: ProxiedCall) -> Json:
        reference = get_object(params, "ref")
        if reference.get("type") == "ref/prompt":
            upstream, name = await self.find_route("prompts", get_string(reference, "name"))
            upstream.require_item("prompts", name)
            reference = reference | {"name": name}
        else:
            upstream, uri = self._route_uri(get_string(reference, "uri"))
            reference = reference | {"uri": uri}
        return await upstream.forward_call("completion/complete", params | {"ref": reference}, call)

    def _route_uri(self, uri: str) -> Route:
        if uri.startswith(SCHEME):
            key, _, upstream_uri = uri.removeprefix(SCHEME).partition("/")
            keys = {key}
        else:
            upstream_uri, keys = uri, self.resource_index.find_server_keys(uri, self._keys_by_linked_uri.get(uri))
            if not keys:  # Route a blocked resource to its server, whose error states the reason.
                keys = {key for key, upstream in self.upstreams.items() if uri in upstream.blocked_items["resources"]}
        candidate_keys = sorted(keys & self.upstreams.keys())
        if len(candidate_keys) == 1:
            return self.upstreams[candidate_keys[0]], upstream_uri
        alternatives = " or ".join(to_gateway_uri(key, upstream_uri[:200]) for key in candidate_keys[:5])
        hint = alternatives and f" Use {alternatives}"
        raise MCPError(types.INVALID_PARAMS, f"Unknown resource: {uri[:200]}.{hint}", {"uri": uri})

    def _record_links(self, upstream: Upstream, contents: list[Json]) -> None:
        for content in contents:
            if uri := get_string(content, "uri") or get_string(content.get("resource"), "uri"):
                self._keys_by_linked_uri[uri] = upstream.server.key
        while len(self._keys_by_linked_uri) > MAX_LINKS:
            del self._keys_by_linked_uri[next(iter(self._keys_by_linked_uri))]

    async def _run_check(self, upstream: Upstream) -> None:
        """Limit concurrent package starts. One that hangs releases its slot after a timeout."""
        try:
            if not (upstream.is_open or upstream.is_remote):
                async with self._start_slots:
                    task = upstream.start_check()
                    await asyncio.wait([task], timeout=START_SLOT_TIMEOUT_SECONDS)
            else:
                task = upstream.start_check()
            await asyncio.wait([task])
        finally:
            del self._checks[upstream]
