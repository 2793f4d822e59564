"""Polls the site for a profile in a background thread."""

import dataclasses
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from marketplace.client.api_client import SiteClient, TokenRejectedError
from marketplace.client.credentials import create_site_client, get_site_url
from marketplace.client.exceptions import ClientError, RequestRejectedError
from marketplace.client.profile import Profile, clear_cached_profile, fetch_profile, load_cached_profile
from marketplace.client.state_directory import StateDirectory
from marketplace.client.token_status import format_expiry_warning, get_token_error, record_token_status
from marketplace.gateway.log import log_warning


class ProfilePoller:
    """`profile` has no servers while the token is rejected. It stays the same object until something changes."""

    def __init__(
        self, directory: StateDirectory, url: str | None, name: str, interval: float, with_capabilities: bool = True
    ) -> None:
        self.state_directory, self.profile_name = directory, name
        self.interval_seconds, self.with_capabilities = interval, with_capabilities
        self.site_url = get_site_url(directory, url)
        self.profile: Profile | None = None
        self.error_message = ""
        self.has_polled = threading.Event()
        self.on_poll: Callable[[], object] = lambda: None
        self._client: SiteClient | None = None
        self._etag = self._token_warning = ""
        self._fetched_profile = load_cached_profile(directory, self.site_url, name, with_capabilities)
        self._token_error = get_token_error(directory, self.site_url)
        self._update_profile()

    def start(self) -> None:
        threading.Thread(target=self._poll_forever, daemon=True).start()

    def wait_for_profile(self, deadline: float | None = None) -> Profile:
        """Wait for the first poll. After the monotonic time `deadline`, use the cached profile if there is one."""
        self.has_polled.wait(max(0, deadline - time.monotonic()) if self.profile and deadline else None)
        if self.profile is None:
            raise ClientError(self.error_message)
        return self.profile

    def poll_once(self) -> None:
        try:
            self._fetch_profile()
            self.error_message = self._token_error = ""
        except ClientError as error:
            self._handle_error(error)
        finally:
            self._update_profile()
            self.has_polled.set()

    def _poll_forever(self) -> None:
        while True:
            self.poll_once()
            self.on_poll()
            time.sleep(self.interval_seconds)

    def _fetch_profile(self) -> None:
        if self._client is None or self.error_message:  # A later login replaces the token.
            previous_client, self._client = self._client, None
            self._client = create_site_client(self.state_directory, self.site_url)
            if self._client != previous_client:
                self._token_error = get_token_error(self.state_directory, self.site_url, self._client.token)
                self._update_profile()
        if self.has_polled.is_set():
            # A conditional request avoids reading the large cached profile while nothing changes.
            response = self._client.send_request("GET", "/api/v1/sync", {"profile": self.profile_name}, etag=self._etag)
            self._etag = response.etag or self._etag
            if response.status == 304 and not self.error_message:
                self._set_token_warning(format_expiry_warning(self._client, response.token_expires_at))
                return
        profile = fetch_profile(self.state_directory, self._client, self.profile_name, self.with_capabilities)
        if self._fetched_profile is None or profile.digest != self._fetched_profile.digest:
            self._fetched_profile = profile
        self._set_token_warning(profile.token_warning)

    def _set_token_warning(self, warning: str) -> None:
        if warning and warning != self._token_warning:
            log_warning(warning)
        self._token_warning = warning

    def _handle_error(self, error: ClientError) -> None:
        is_new, self.error_message = error.message != self.error_message, error.message
        if isinstance(error, TokenRejectedError) and self._client:
            self._token_error = error.message
            with suppress(ClientError):  # The error applies to this process even if it cannot be stored.
                record_token_status(self.state_directory, self._client, error.message)
        elif isinstance(error, RequestRejectedError) and error.status == 404 and self._fetched_profile:
            self._fetched_profile = dataclasses.replace(self._fetched_profile, servers=[], digest="")
            with suppress(ClientError):
                clear_cached_profile(self.state_directory, self.site_url, self.profile_name)
        elif self._client is None:
            self._read_stored_state()
        # `plaza run` works without a token, so it does not warn about a missing one.
        if is_new and self._fetched_profile and (self._client or self.with_capabilities):
            is_serving = self._fetched_profile.digest and not self._token_error
            log_warning(f"{error.message} {'Using the cached profile.' if is_serving else ''}")

    def _read_stored_state(self) -> None:
        """Without a token, use the state that authenticated commands have stored."""
        with suppress(ClientError):
            self._token_error = get_token_error(self.state_directory, self.site_url)
            if not self.with_capabilities:
                cached_profile = load_cached_profile(self.state_directory, self.site_url, self.profile_name)
                self._fetched_profile = cached_profile or self._fetched_profile

    def _update_profile(self) -> None:
        if fetched := self._fetched_profile:
            profile = dataclasses.replace(
                fetched,
                servers=[] if self._token_error else fetched.servers,
                token_error=self._token_error and f"Calls are stopped. {self._token_error}",
                token_warning=self._token_warning,
            )
            if profile != self.profile:
                self.profile = profile


def get_file_version(path: Path) -> object:
    """Return a value that changes when the file `path`, or a file in the directory `path`, is replaced."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_mtime_ns, stat.st_ino
