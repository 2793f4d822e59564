"""One server of the profile: the items that it may expose, and its session, which is opened on demand."""

import asyncio
import dataclasses
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from mcp import types
from mcp.shared.exceptions import MCPError

from marketplace.client.exceptions import ClientError
from marketplace.client.process_environment import build_launch_spec, resolve_command
from marketplace.client.profile import Profile, ProfileServer
from marketplace.client.secret_store import SecretStore
from marketplace.client.state_directory import StateDirectory
from marketplace.client.suggestions import CommandFormatter
from marketplace.client.terminal import format_count
from marketplace.gateway.approval import INSTRUCTIONS, Approval
from marketplace.gateway.calls import ClientSession, ProxiedCall
from marketplace.gateway.log import log_warning
from marketplace.gateway.normalization import LISTS, get_valid_items
from marketplace.gateway.oauth import OAuthFlow
from marketplace.gateway.session import UpstreamSession, UpstreamTimeoutError
from marketplace.gateway.transports.base import Transport
from marketplace.gateway.transports.stdio import StdioTransport
from registry.analysis.items import get_string
from registry.hosts.connection_options import find_connection_option
from registry.hosts.launch_specs import HTTP, SSE, Command
from registry.hosts.messages import ConfigError
from registry.protocol.json_types import Json

# Many hosts time out after 60 seconds, and must receive the error before that.
READY_TIMEOUT_SECONDS = 45
LIST_TIMEOUT_SECONDS = 30
OPTIONAL_LIST_TIMEOUT_SECONDS = 10
IDLE_CHECK_SECONDS = 300
# A server that was started only to be listed is stopped again.
UNUSED_TIMEOUT_SECONDS = 120


@dataclass
class GatewayContext:
    """State shared by all upstreams of one gateway."""

    state_directory: StateDirectory
    call_timeout_seconds: float
    client_session: ClientSession = field(default_factory=ClientSession)
    log_warning: Callable[[str], None] = log_warning
    on_change: Callable[[], None] = lambda: None
    on_notification: Callable[[str, Json], None] = lambda method, params: None


class Upstream:
    def __init__(self, context: GatewayContext, profile: Profile, server: ProfileServer) -> None:
        self.context, self.profile, self.server = context, profile, server
        self.approval = Approval(context.state_directory, profile, server)
        self.oauth_flow = OAuthFlow(context.state_directory, profile.site_url, server, self._log_warning)
        self.session: UpstreamSession | None = None
        self.live_listing: Json | None = None
        # For each list and the instructions: the identifiers of the unapproved items, each with the reason.
        self.blocked_items: dict[str, dict[str, str]] = {kind: {} for kind in (*LISTS, INSTRUCTIONS)}
        self.error_message = ""
        self._check_task: asyncio.Task[None] | None = None
        self._next_check_at = 0.0
        self._failure_count = 0
        self._is_used = False
        self._outdated_kinds = set(LISTS)
        self._items: dict[str, dict[str, Json]] = {}

    def has_same_launch_config(self, server: ProfileServer) -> bool:
        fields = ("name", "document", "connection_id", "values", "pause_reason")
        return all(getattr(server, name) == getattr(self.server, name) for name in fields)

    def apply_profile(self, profile: Profile, server: ProfileServer) -> None:
        if (server.snapshot_digest, server.pending_change) != (self.server.snapshot_digest, self.server.pending_change):
            self._next_check_at = 0
        self.profile, self.server = profile, server
        self.approval = Approval(self.context.state_directory, profile, server)
        self._update_blocked_items()
        if self.approval.observed_listing is None:
            self._record_observed_listing()

    def get_items(self, kind: str) -> dict[str, Json]:
        """Return the approved, enabled items that the server still lists unchanged."""
        if self.server.pause_reason:
            return {}
        if kind not in self._items:
            approved = self.approval.get_items(kind)
            listed_items = get_valid_items(self.live_listing, kind) if kind in (self.live_listing or {}) else approved
            exposed_names = listed_items.keys() - self.blocked_items[kind].keys() - self.get_disabled_names(kind)
            # A live resource that is not blocked differs at most in its size and modification time.
            source = listed_items if kind == "resources" else approved
            self._items[kind] = {name: source[name] for name in approved if name in exposed_names}
        return self._items[kind]

    def get_disabled_names(self, kind: str) -> set[str]:
        return set(self.server.disabled_tools) if kind == "tools" else set()

    def get_known_names(self, kind: str) -> set[str]:
        """Return the identifiers that a request may name, including those of blocked items and of a paused server."""
        return {*self.approval.get_items(kind), *self.blocked_items[kind]} - self.get_disabled_names(kind)

    @property
    def instructions(self) -> str:
        return "" if self.server.pause_reason else get_string(self.approval.approved_listing, "instructions")

    @property
    def is_remote(self) -> bool:
        with suppress(ConfigError):
            return find_connection_option(self.server.document, self.server.connection_id).kind == "remote"
        return False

    @property
    def is_open(self) -> bool:
        return bool(self.session and self.session.is_open)

    @property
    def _is_checking(self) -> bool:
        return bool(self._check_task and not self._check_task.done())

    @property
    def is_check_due(self) -> bool:
        """Whether to list the server without waiting for a call. This opens a browser for OAuth at most once."""
        if self.server.pause_reason or time.monotonic() < self._next_check_at or self._is_checking:
            return False
        if self.error_message and self.oauth_flow.has_prompted:
            return False
        has_pending_change = (self.server.pending_change or self.approval.observed_listing) and self.is_remote
        return bool(self.is_open or self.approval.needs_listing or has_pending_change)

    @property
    def review_hint(self) -> str:
        if self.server.pending_change:
            return f"Review the change at {self.server.pending_change.url}"
        commands = CommandFormatter(self.context.state_directory, self.profile.site_url, self.profile.name)
        return (
            f"To review the change, run {commands.format_command('connect', '--review')} in a terminal, "
            f"or see {self.profile.url}/servers/{self.server.name} after the site's next probe"
        )

    @property
    def notes(self) -> list[str]:
        """The current warnings about this server, for the user."""
        name = self.server.name
        notes = [f"{name} is paused. {self.server.pause_reason}" if self.server.pause_reason else self.error_message]
        if self.oauth_flow.authorization_url:
            notes.append(f"{name} is waiting for you to sign in at {self.oauth_flow.authorization_url}")
        elif self.approval.needs_listing and not any(notes):
            notes.append(f"{name} is still starting, so its tools are not known yet.")
        # Report counts only: the names of blocked items are unapproved text from the server.
        counts = {spec.noun: len(self._get_blocked_names(kind)) for kind, spec in LISTS.items()}
        parts = [format_count(count, noun) for noun, count in counts.items() if count]
        parts += ["new instructions"] * len(self.blocked_items[INSTRUCTIONS])
        if parts:
            notes.append(f"{name}: blocking {', '.join(parts)} that you have not approved. {self.review_hint}")
        return [note for note in notes if note]

    def require_item(self, kind: str, name: str) -> Json:
        if item := self.get_items(kind).get(name):
            return item
        if self.server.pause_reason:
            raise ClientError(self.notes[0])
        if name in self._get_blocked_names(kind):
            raise ClientError(
                f"The {LISTS[kind].noun} {name} of {self.server.name} is blocked: it {self.blocked_items[kind][name]} "
                f"since the server was approved. {self.review_hint}"
            )
        raise ClientError(f"{self.server.name} no longer provides the {LISTS[kind].noun} {name}.")

    async def forward_call(self, method: str, params: Json, call: ProxiedCall, kind: str = "", name: str = "") -> Json:
        """If the request uses the item `name` of the list `kind`, compare that list with the approved one first."""
        self._is_used = True
        is_optional_list = kind not in ("", "tools")  # Every check lists the tools.
        if is_optional_list:
            self._mark_outdated({kind})
        session = await self.ensure_ready()
        if is_optional_list and kind in self._outdated_kinds:  # The shared check started without this list.
            session = await self.ensure_ready()
        # A server may serve resources that it does not list.
        is_pinned = name in self.blocked_items[kind] if kind == "resources" else bool(kind)
        item = self.require_item(kind, name) if is_pinned else None
        if method == "completion/complete" and not session.has_capability("completions"):
            return {"completion": {"values": []}}
        try:
            tool = item if kind == "tools" else None
            return await session.send_call(method, params, call, self.context.call_timeout_seconds, tool)
        except ClientError as error:
            raise ClientError(
                f"{self.server.name} did not finish the call: {error.message}. "
                "The call was not retried, and may or may not have taken effect."
            ) from None

    async def ensure_ready(self) -> UpstreamSession:
        """Return an open session, after comparing the server's tools with the approved ones.

        Few servers announce changes, so every call needs a new listing. Calls share only a listing in progress.
        """
        task = self.start_check()
        await asyncio.wait([task], timeout=READY_TIMEOUT_SECONDS)
        while not task.done() and self.session and self.session.has_recent_call(READY_TIMEOUT_SECONDS):
            await asyncio.wait([task], timeout=READY_TIMEOUT_SECONDS)
        if not task.done() and self.oauth_flow.authorization_url:
            raise ClientError(self.notes[-1])
        if not task.done():
            message = f"{self.server.name} did not respond within {READY_TIMEOUT_SECONDS} seconds."
            raise ClientError(f"{message} It may still be starting. The call was not sent.")
        if self.error_message:
            raise ClientError(self.error_message)
        assert self.session
        return self.session

    def start_check(self) -> asyncio.Task[None]:
        if self._check_task is None or self._check_task.done():
            self._check_task = asyncio.create_task(self._run_check())
        return self._check_task

    async def close(self, grace_seconds: float = 0) -> None:
        """Wait up to `grace_seconds` for calls in progress."""
        reason = "It was removed from the profile, or its settings have changed."
        self.server = dataclasses.replace(self.server, pause_reason=reason)
        if self._check_task:
            self._check_task.cancel()
            self.error_message = self.notes[0]
        if session := self.session:
            deadline = time.monotonic() + grace_seconds
            while session.calls and time.monotonic() < deadline:
                await asyncio.sleep(0.1)
            session.close("it was stopped")
            await session.task

    async def _run_check(self) -> None:
        try:
            if not (self.session and self.session.is_open and await self._try_refresh_listing(self.session)):
                await self._open_session()
        except ClientError as error:
            is_sentence = error.message.endswith(".")
            message = error.message if is_sentence else f"{self.server.name} is not available: {error.message}."
            if message != self.error_message:
                self._log_warning(message)
            self.error_message, self._failure_count = message, self._failure_count + 1
            self._next_check_at = time.monotonic() + min(2**self._failure_count, IDLE_CHECK_SECONDS)
        else:
            self.error_message, self._failure_count = "", 0
            self._next_check_at = time.monotonic() + IDLE_CHECK_SECONDS

    async def _try_refresh_listing(self, session: UpstreamSession) -> bool:
        """Return False if a new session may succeed, for example after a restart of the server."""
        try:
            await self._refresh_listing(session)
        except ClientError as error:
            if not (session.is_open and session.calls):
                session.close(error.message)
            if session.is_open or isinstance(error, UpstreamTimeoutError):
                raise
            return False
        return True

    async def _open_session(self) -> None:
        transports = await asyncio.to_thread(self._create_transports)
        for transport in transports:
            session = self.session = UpstreamSession(transport, self.context.client_session, self._on_notification)
            try:
                await session.wait_until_open()
                break
            except ClientError:
                # Publishers often declare the wrong HTTP transport.
                if transport is transports[-1] or not transport.is_wrong_transport:
                    raise
        self._outdated_kinds = set(LISTS)
        await self._refresh_listing(session)
        asyncio.get_running_loop().call_later(UNUSED_TIMEOUT_SECONDS, self._stop_if_unused, session)

    def _create_transports(self) -> list[Transport]:
        state_directory = self.context.state_directory
        launch = build_launch_spec(self.server, SecretStore(state_directory, self.profile.site_url))
        if isinstance(launch, Command):
            return [StdioTransport(*resolve_command(launch, state_directory))]

        from marketplace.gateway.transports.http import HttpTransport  # imports aiohttp, which packages do not need

        fallback = dataclasses.replace(launch, transport=HTTP if launch.transport == SSE else SSE)
        remotes = [launch] if launch.start_command else [launch, fallback]
        return [HttpTransport(self.oauth_flow, remote) for remote in remotes]

    async def _refresh_listing(self, session: UpstreamSession) -> None:
        optional_kinds = [kind for kind in LISTS if kind != "tools" and kind in self._outdated_kinds]
        self._outdated_kinds = set()
        try:
            lists = await asyncio.gather(
                self._fetch_tools(session), *(self._fetch_optional_list(session, kind) for kind in optional_kinds)
            )
        except ClientError:
            self._outdated_kinds.update(optional_kinds)
            raise
        fetched = zip(["tools", *optional_kinds], lists, strict=True)
        live_listing = (self.live_listing or {}) | {kind: items for kind, items in fetched if items is not None}
        live_listing[INSTRUCTIONS] = get_string(session.handshake_result, "instructions")
        if live_listing != self.live_listing:
            previous_listing, self.live_listing = self.live_listing, live_listing
            try:
                self._update_blocked_items()
                self._record_observed_listing()
            except ClientError:
                self.live_listing = previous_listing
                raise
            self.context.on_change()

    async def _fetch_tools(self, session: UpstreamSession) -> list[Json]:
        try:
            return await session.fetch_list("tools", LIST_TIMEOUT_SECONDS)
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND and not session.has_capability("tools"):
                return []
            raise ClientError(f"it did not list its tools (error {error.code})") from None

    async def _fetch_optional_list(self, session: UpstreamSession, kind: str) -> list[Json] | None:
        """Return None if the list could not be read."""
        if not session.has_capability(LISTS[kind].capability):
            return []
        try:
            async with asyncio.timeout(OPTIONAL_LIST_TIMEOUT_SECONDS):
                return await session.fetch_list(kind, LIST_TIMEOUT_SECONDS)
        except MCPError as error:
            return [] if error.code == types.METHOD_NOT_FOUND else None
        except (ClientError, TimeoutError):
            return None

    def _get_blocked_names(self, kind: str) -> set[str]:
        return self.blocked_items[kind].keys() - self.get_disabled_names(kind)

    def _update_blocked_items(self) -> None:
        previous = self.blocked_items
        self.blocked_items = {
            kind: self.approval.find_unapproved_items(self.live_listing, kind) if self.live_listing else {}
            for kind in previous
        }
        self._items = {}
        for kind in previous:
            if names := sorted(self._get_blocked_names(kind) - previous[kind].keys()):
                noun = f"{LISTS[kind].noun}s" if kind in LISTS else kind
                details = f": {', '.join(names)[:300]}" if kind in LISTS else ""
                message = f"{self.server.name} has new or changed {noun}, which are blocked{details}."
                self._log_warning(f"{message} {self.review_hint}")

    def _record_observed_listing(self) -> None:
        live_listing = self.live_listing if any(self.blocked_items.values()) else None
        self.approval.record_observed_listing(live_listing, self.context.client_session.capabilities)

    def _stop_if_unused(self, session: UpstreamSession) -> None:
        if not self._is_used:
            session.close("it was not used")

    def _on_notification(self, method: str, params: Json) -> None:
        if method.endswith("/list_changed"):
            self._mark_outdated({"tools"} if "/tools/" in method else set(LISTS))
        elif method == "notifications/message":
            self.context.on_notification(method, params | {"logger": self.server.key})
        elif method == "notifications/elicitation/complete":
            self.context.on_notification(method, params)

    def _mark_outdated(self, kinds: set[str]) -> None:
        if not self._outdated_kinds:
            asyncio.get_running_loop().call_later(0.3, self._check_outdated_lists)
        self._outdated_kinds |= kinds

    def _check_outdated_lists(self) -> None:
        if self._outdated_kinds and self.is_open and not (self.server.pause_reason or self.error_message):
            if self._is_checking:
                asyncio.get_running_loop().call_later(0.3, self._check_outdated_lists)
            else:
                self.start_check()

    def _log_warning(self, message: str) -> None:
        """Resolves `context.log_warning` on each call, because `--check` replaces it."""
        self.context.log_warning(message)
