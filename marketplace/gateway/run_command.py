"""`plaza run`: relays messages between the host and one server of a profile."""

import asyncio
import sys

from marketplace.client.gc_tuning import suspend_gc
from marketplace.client.process_environment import build_launch_spec, prepare_process, resolve_command
from marketplace.client.secret_store import SecretStore
from marketplace.client.state_directory import StateDirectory
from marketplace.gateway.log import disable_library_logging
from marketplace.gateway.profile_poller import ProfilePoller
from marketplace.gateway.run_filter import RunFilter
from marketplace.gateway.stdio_relay import relay_package
from registry.hosts.launch_specs import Command

POLL_INTERVAL_SECONDS = 2


def serve_server(state_directory: StateDirectory, url: str | None, profile_name: str, server_name: str) -> None:
    prepare_process(state_directory)
    poller = ProfilePoller(state_directory, url, profile_name, POLL_INTERVAL_SECONDS, with_capabilities=False)
    run_filter = RunFilter(poller, server_name)
    server = run_filter.get_server()
    launch = build_launch_spec(server, SecretStore(state_directory, poller.site_url))
    if isinstance(launch, Command):
        sys.exit(relay_package(*resolve_command(launch, state_directory), run_filter))

    disable_library_logging()
    with suspend_gc():  # Only a remote needs the SDK, which is slow to import.
        from marketplace.gateway.http_relay import HttpRelay
        from marketplace.gateway.oauth import OAuthFlow

    async def run_relay() -> None:  # `HttpRelay` must be created inside the event loop.
        await HttpRelay(OAuthFlow(state_directory, poller.site_url, server), launch, run_filter).run()

    asyncio.run(run_relay())
