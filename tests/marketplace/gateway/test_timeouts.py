"""Timeouts of the listing before a call. The router runs in this process, with an adjustable clock."""

import asyncio
import os
import time
from unittest import mock

import pytest

from marketplace.client.api_client import SiteClient
from marketplace.client.exceptions import ClientError
from marketplace.client.profile import fetch_profile
from marketplace.client.state_directory import StateDirectory
from marketplace.gateway.calls import ProxiedCall
from marketplace.gateway.router import Router
from marketplace.gateway.upstream import GatewayContext
from tests.marketplace.client.support import TOKEN
from tests.marketplace.gateway.support import MockPackage, get_text, make_listing

pytestmark = pytest.mark.one_database

LISTING = make_listing("block", "echo")


class AdjustableClockLoop(asyncio.SelectorEventLoop):
    offset_seconds = 0

    def time(self):  # overrides the event loop's clock
        return time.monotonic() + self.offset_seconds


async def advance_clock(seconds):
    for _ in range(seconds):
        asyncio.get_running_loop().offset_seconds += 1
        await asyncio.sleep(0)


@pytest.fixture
def call_busy_server(client_env, stub_site):
    """Call a server that another call blocks for 400 seconds. Afterwards the server uses `next_config`."""
    server, state_directory = MockPackage(client_env, "serial", LISTING), StateDirectory(client_env.state_directory)
    stub_site.set_profile(server.item)

    async def run_calls(next_config):
        router = Router(
            GatewayContext(state_directory, call_timeout_seconds=600),
            fetch_profile(state_directory, SiteClient(stub_site.url, TOKEN), "default"),
        )

        def start_call(name):
            params = {"name": f"serial__{name}"}
            return asyncio.create_task(router.call_tool(params, ProxiedCall(router.context.client_session, False)))

        try:
            first = start_call("block")
            while not first.done() and "tools/call" not in server.get_events("method"):
                await asyncio.sleep(0.01)
            second = start_call("echo")
            await advance_clock(400)
            assert not second.done()
            server.set_config(next_config | {"released": True})
            assert get_text(await first) == "serial block"
            await advance_clock(100 if next_config.get("silent") else 0)
            return get_text(await second)
        finally:
            await router.close()

    with (
        mock.patch.dict(os.environ, client_env.env, clear=True),
        asyncio.Runner(loop_factory=AdjustableClockLoop) as runner,
    ):
        yield lambda next_config: runner.run(run_calls(next_config))


def test_call_waits_for_busy_server(call_busy_server):
    assert call_busy_server(LISTING) == "serial echo"


def test_call_times_out_if_server_stays_unresponsive(call_busy_server):
    with pytest.raises(ClientError, match=r"did not respond within"):
        call_busy_server(LISTING | {"silent": True})
