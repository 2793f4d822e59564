"""OAuth through the user's browser, with the tokens in the secret store.

`mcp.client.oauth` is imported on first use: it takes about 90 ms, and a server with an API key does not need it.
"""

from __future__ import annotations

import asyncio
import json
import math
import threading
import time
import webbrowser
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import anyio

from marketplace.client.profile import ProfileServer
from marketplace.client.secret_store import SecretStore
from marketplace.client.state_directory import StateDirectory, compute_digest
from marketplace.gateway.log import log_warning
from marketplace.gateway.profile_poller import get_file_version

if TYPE_CHECKING:
    import httpx2
    from mcp.client import oauth


class TokenStore:
    """The SDK's `OAuthStore` for one server. The gateways of several hosts can use it concurrently."""

    def __init__(self, state_directory: StateDirectory, site_url: str, server_name: str) -> None:
        self.state_directory, self.site_url, self.server_name = state_directory, site_url, server_name
        self._cache: dict[oauth.StoreKey, tuple[object, Any]] = {}

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        # This runs for every request, and a keyring is slow.
        file_version = get_file_version(self.state_directory.path / "secrets.json")
        if key not in self._cache or self._cache[key][0] != file_version:
            self._cache[key] = file_version, await asyncio.to_thread(self._read_record, key)
        return _get_unexpired_value(self._cache[key][1])

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        def replace_value() -> bool:
            with self.state_directory.acquire_lock("oauth"):
                if _get_unexpired_value(self._read_record(key)) != expected:
                    return False
                store = SecretStore(self.state_directory, self.site_url)
                if value is None:
                    store.delete_record(self.server_name, f"oauth/{key}")
                else:
                    store.put_value(self.server_name, f"oauth/{key}", json.dumps([value, ttl and time.time() + ttl]))
                return True

        try:
            return await asyncio.to_thread(replace_value)
        finally:
            self._cache.clear()

    def _read_record(self, key: oauth.StoreKey) -> Any:
        value = SecretStore(self.state_directory, self.site_url).get_value(self.server_name, f"oauth/{key}")
        return json.loads(value) if value else (None, None)


def _get_unexpired_value(record: Any) -> str | None:
    value, expires_at = record
    return value if expires_at is None or time.time() < expires_at else None


class OAuthFlow:
    def __init__(
        self, directory: StateDirectory, site_url: str, server: ProfileServer, warn: Callable[[str], None] = log_warning
    ) -> None:
        self.state_directory, self.site_url, self.server, self._warn = directory, site_url, server, warn
        self.authorization_url = ""  # set while the user has to sign in
        self.has_prompted = False
        self._store = TokenStore(directory, site_url, server.name)
        self._active_until = 0.0
        self._record_name = f"sign-in-{compute_digest([site_url, server.name])}"

    def create_auth(self, url: str, factory: Callable[[], httpx2.AsyncClient]) -> httpx2.Auth:
        from mcp.client.oauth import OAuthApp

        app = OAuthApp(
            "Plaza", store=self._store, authorization_handler=self._authorize_user, http_client_factory=factory
        )
        return app.auth(url, user_id="local")

    def is_active(self) -> bool:
        return time.monotonic() < self._active_until

    async def _authorize_user(self, auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
        """The gateways of all hosts connect to a new server at once. One opens the browser, and the others wait."""
        rejected_tokens = await auth.get_tokens()
        try:
            while True:
                with self.state_directory.try_lock(self._record_name) as is_acquired:
                    if await auth.get_tokens() not in (rejected_tokens, None):
                        return None
                    if is_acquired:
                        return await self._authorize_in_browser(auth, challenge)
                self._show_url(self.state_directory.read_record(self._record_name).get("link", ""))
                await anyio.sleep(0.3)
        finally:
            # The request that received the challenge is still pending, so its timeout stays suspended.
            self.authorization_url, self._active_until = "", time.monotonic() + 10

    async def _authorize_in_browser(self, auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
        from mcp.client.oauth import authorize_in_browser

        try:
            await authorize_in_browser(auth, challenge, open_url=self._open_browser)
        finally:
            self.state_directory.write_record(self._record_name, {})

    async def _open_browser(self, url: str) -> None:
        self.state_directory.write_record(self._record_name, {"link": url})
        self._show_url(url)
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    def _show_url(self, url: str) -> None:
        if url and url != self.authorization_url:
            self.authorization_url, self.has_prompted, self._active_until = url, True, math.inf
            self._warn(f"{self.server.name} requires you to sign in. If no browser opens, go to {url}")
