"""Applies the profile to the messages of `plaza run`: disabled tools, a paused server and a rejected token."""

import json
import threading
import time
from collections.abc import Callable
from typing import Any

from marketplace.client.exceptions import ClientError
from marketplace.client.profile import ProfileServer
from marketplace.gateway.profile_poller import ProfilePoller
from registry.analysis.items import get_object, get_string
from registry.protocol.json_types import Json

# How long a request waits for the site before the last known profile applies.
SITE_TIMEOUT_SECONDS = 1.2
PARSE_ERROR, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32602, -32603


class RunFilter:
    """A host starts one process for each server, so the site is polled only when a request arrives."""

    def __init__(self, poller: ProfilePoller, server_name: str) -> None:
        self._poller, self._server_name = poller, server_name
        self._disabled_tools: set[str] = set()
        self._poll_thread: threading.Thread | None = None
        self._polled_at = 0.0

    def get_server(self) -> ProfileServer:
        """Return the server's current profile entry. Raise `ClientError` if the server must not be used."""
        self._poll_site()
        if not self._is_server_known():
            self._poller.has_polled.wait()
        profile = self._poller.profile
        if profile is None:
            raise ClientError(self._poller.error_message)
        if profile.token_error:
            raise ClientError(profile.token_error)
        try:
            server = profile.get_server(self._server_name)
        except ClientError as error:
            raise ClientError(f"{error.message} {self._poller.error_message}".rstrip()) from None
        if server.pause_reason:
            raise ClientError(f"{server.name} is paused. {server.pause_reason}")
        self._server_name, self._disabled_tools = server.name, set(server.disabled_tools)
        return server

    def filter_host_line(self, line: bytes, reply: Callable[[bytes], object]) -> bytes:
        """Return the part of `line` to forward, if any. The errors for the other requests are passed to `reply`."""
        try:
            payload = _parse_line(line)
        except ValueError:
            # A more lenient parser in the server might read a call from it.
            reply(_format_line(_build_error(None, PARSE_ERROR, "Not a JSON-RPC message")))
            return b""
        messages = payload if isinstance(payload, list) else [payload]
        allowed, errors = [], []
        for message in messages:
            if not (error := self._check_message(message)):
                allowed.append(message)
            elif "id" in message:
                errors.append(_build_error(message["id"], *error))
        if errors:
            reply(_format_line(errors if isinstance(payload, list) else errors[0]))
        if len(allowed) == len(messages):
            return line
        return _format_line(allowed) if allowed else b""

    def filter_server_line(self, line: bytes) -> bytes:
        """Remove the disabled tools from each `tools/list` result. Any other line is returned unchanged."""
        if not self._disabled_tools:
            return line
        try:
            payload = _parse_line(line)
        except ValueError:
            return line
        is_changed = False
        for message in payload if isinstance(payload, list) else [payload]:
            result = get_object(message, "result")
            if isinstance(tools := result.get("tools"), list):
                result["tools"] = [tool for tool in tools if get_string(tool, "name") not in self._disabled_tools]
                is_changed |= len(result["tools"]) != len(tools)
        return _format_line(payload) if is_changed else line

    def _check_message(self, message: Any) -> tuple[int, str] | None:
        """Return the error code and text if `message` must not be forwarded."""
        method = get_string(message, "method")
        if method in ("", "ping") or method.startswith("notifications/"):
            return None
        try:
            self.get_server()
        except ClientError as error:
            return INTERNAL_ERROR, error.message
        if method == "tools/call" and self._disabled_tools:
            # JavaScript would convert a name such as ["delete"] to a string.
            name = get_string(message.get("params"), "name")
            if not name or name in self._disabled_tools:
                return INVALID_PARAMS, f"Unknown tool: {name[:200]}"
        return None

    def _poll_site(self) -> None:
        is_due = time.monotonic() >= self._polled_at + self._poller.interval_seconds
        if self._poll_thread is None or (is_due and not self._poll_thread.is_alive()):
            self._polled_at = time.monotonic()
            self._poll_thread = threading.Thread(target=self._poller.poll_once, daemon=True)
            self._poll_thread.start()
            self._poll_thread.join(SITE_TIMEOUT_SECONDS)

    def _is_server_known(self) -> bool:
        profile = self._poller.profile
        return bool(profile and any(server.matches_name(self._server_name) for server in profile.servers))


def _parse_line(line: bytes) -> Any:
    try:
        return json.loads(line.decode("utf-8-sig", errors="replace"))
    except RecursionError:
        raise ValueError("The message is nested too deeply.") from None


def _format_line(payload: Any) -> bytes:
    return json.dumps(payload, separators=(",", ":")).encode() + b"\n"


def _build_error(request_id: Any, code: int, message: str) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}
