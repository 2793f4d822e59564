"""The SDK client, legacy and modern, reaches the SDK server through the gateway over every transport."""

import asyncio

import anyio
import psutil
import pytest
from mcp import Client, StdioServerParameters, types

from tests.marketplace.client.support import PLAZA_EXECUTABLE, build_package_server, build_remote_server
from tests.marketplace.gateway.support import SDK_SERVER, MockPackage, make_listing
from tests.support.ports import allocate_port
from tests.support.waiting import wait_until

pytestmark = pytest.mark.one_database

SERVER_KEYS = ["local", "http", "stateless", "sse"]


async def on_elicitation(context, params):
    assert params.message == "Which colour?"
    return types.ElicitResult(action="accept", content={"colour": "blue"})


async def check_passthrough(client, key):
    async def call_tool(name, arguments=None, **options):
        return await client.call_tool(f"{key}__{name}", arguments or {}, **options)

    assert (await call_tool("add", {"a": 2, "b": 3})).structured_content == {"total": 5}
    (image,) = (await call_tool("picture")).content
    assert (image.mime_type, image.data) == ("image/png", "iVBORw==")
    assert (await call_tool("fail")).is_error
    assert (await call_tool("locate", {"region": "東京"})).content[0].text == "東京"
    assert (await call_tool("choose")).content[0].text == "blue"

    steps = []

    async def record_progress(*step):
        steps.append(step)

    await call_tool("count", progress_callback=record_progress)
    while len(steps) < 3:
        await anyio.sleep(0.01)
    assert steps == [(step, 3, f"step {step}") for step in (1, 2, 3)]

    async def cancel_call(*step):
        scope.cancel()

    tag = f"{key} {id(client)}"
    with anyio.CancelScope() as scope:
        await call_tool("wait", {"tag": tag}, progress_callback=cancel_call)
    while (await call_tool("times_seen", {"event": f"ended {tag}"})).structured_content != {"result": 1}:
        await anyio.sleep(0.05)

    assert (await client.get_prompt(f"{key}__greet", {"name": "Ada"})).messages[0].content.text == "Hello, Ada"
    reference = types.PromptReference(type="ref/prompt", name=f"{key}__greet")
    assert (await client.complete(reference, {"name": "name", "value": "A"})).completion.values == ["Ada"]
    (page,) = (await client.read_resource(f"plaza://{key}/demo://pages/7")).contents
    assert (page.text, page.uri) == ("Page 7", f"plaza://{key}/demo://pages/7")


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("2026-07-28", "2026-07-28")])
@pytest.mark.slow
def test_all_request_types_pass_through_every_transport(client_env, stub_site, demo_url, mode, version):
    client_env.install_program("npx", SDK_SERVER.read_text())
    stub_site.set_profile(
        build_package_server("local"),
        build_remote_server("http", f"{demo_url}/http/mcp"),
        build_remote_server("stateless", f"{demo_url}/stateless/mcp"),
        build_remote_server("sse", f"{demo_url}/sse/sse", "sse"),
    )

    async def run():
        gateway = StdioServerParameters(command=PLAZA_EXECUTABLE, args=["connect"], env=client_env.env)
        async with Client(gateway, mode=mode, elicitation_callback=on_elicitation) as client, asyncio.timeout(300):
            assert client.protocol_version == version
            for key in SERVER_KEYS:
                await check_passthrough(client, key)
            assert len((await client.list_tools()).tools) == 8 * len(SERVER_KEYS)
            assert [item.name for item in (await client.list_prompts()).prompts] == [
                f"{key}__greet" for key in SERVER_KEYS
            ]
            assert len((await client.list_resources()).resources) == len(SERVER_KEYS)
            assert len((await client.list_resource_templates()).resource_templates) == len(SERVER_KEYS)

    asyncio.run(run())


@pytest.mark.slow
def test_results_and_errors_pass_through_unchanged(client_env, stub_site, connect):
    stub_site.set_profile(MockPackage(client_env, "plain", make_listing("echo", "cut")).item)
    result = {"content": [{"type": "hologram", "depth": 2**70}], "_meta": {"acme/trace": None}, "extra": [1.5]}
    error = {"code": -32042, "message": "Pay first", "data": {"elicitations": []}}
    host = connect()
    assert host.call_tool("plain__echo", result=result) == result
    assert host.call_tool("plain__echo", error=error) == error
    large = {"content": [{"type": "text", "text": "é" * 3_000_000}]}
    assert host.call_tool("plain__echo", result=large) == large
    assert host.get_tool_text("plain__cut") == "cut ?"  # A lone surrogate does not drop the response.


def test_remote_with_wrong_transport_falls_back(stub_site, connect, demo_url):
    stub_site.set_profile(
        build_remote_server("old", f"{demo_url}/sse/sse"), build_remote_server("new", f"{demo_url}/http/mcp", "sse")
    )
    host = connect()
    for key in ("old", "new"):
        assert host.call_tool(f"{key}__add", a=1, b=1)["structuredContent"] == {"total": 2}


def count_children(host):
    return len(psutil.Process(host.process.pid).children())


@pytest.mark.slow
def test_listening_package_is_shared_by_hosts_and_port_conflict_is_rejected(client_env, stub_site, connect):
    client_env.install_program("npx", SDK_SERVER.read_text())
    port = allocate_port()
    transport = {"type": "streamable-http", "url": f"http://127.0.0.1:{port}/http/mcp"}
    listener, conflicting = (
        build_package_server(key, {"name": "DEMO_PORT", "value": str(port)}, transport=transport)
        for key in ("listener", "conflicting")
    )
    stub_site.set_profile(listener)
    hosts = connect(), connect()
    wait_until(lambda: all("listener__add" in host.list_tools() for host in hosts))
    stub_site.set_profile(listener, conflicting)
    for host in hosts:
        assert host.call_tool("listener__add", a=1, b=1)["structuredContent"] == {"total": 2}
        wait_until(lambda host=host: f"Port {port} is already in use." in host.get_tool_text("conflicting__add"))
        assert "conflicting__add" not in host.list_tools()
    sharing_host, owning_host = sorted(hosts, key=count_children)
    assert (count_children(sharing_host), count_children(owning_host)) == (0, 2)  # the server and its watchdog
    stub_site.set_profile(listener)
    wait_until(lambda: "Unknown tool" in sharing_host.get_tool_text("conflicting__add"))
    owning_host.close()
    wait_until(
        lambda: (
            "structuredContent" in sharing_host.call_tool("listener__add", a=1, b=1) and count_children(sharing_host)
        )
    )


def test_resources_are_routed_to_owning_server(client_env, stub_site, connect):
    def build_entry(key, uris, templates):
        resources = [{"uri": uri, "name": uri} for uri in uris]
        patterns = [{"uriTemplate": template, "name": template} for template in templates]
        return MockPackage(client_env, key, make_listing("echo", resources=resources, resourceTemplates=patterns)).item

    stub_site.set_profile(
        build_entry("one", ["file:///a", "notes://1"], ["db://{table}", "file:///{path}"]),
        build_entry("two", ["file:///a", "plaza://one/notes://1"], ["db://users/{id}", "file:///{name}"]),
    )
    host = connect()

    def read_resource(uri):
        response = host.send_request("resources/read", uri=uri)
        return response.get("message") or response["contents"][0]["text"]

    assert [item["uri"] for item in host.send_request("resources/list")["resources"]] == [
        *("plaza://one/file:///a", "notes://1", "plaza://two/file:///a", "plaza://two/plaza://one/notes://1")
    ]
    assert [item["uriTemplate"] for item in host.send_request("resources/templates/list")["resourceTemplates"]] == [
        *("db://{table}", "plaza://one/file:///{path}", "db://users/{id}", "plaza://two/file:///{name}")
    ]
    assert read_resource("notes://1") == read_resource("plaza://one/notes://1") == "one notes://1"
    assert (read_resource("db://orders"), read_resource("db://users/7")) == ("one db://orders", "two db://users/7")
    assert "plaza://one/file:///a or plaza://two/file:///a" in read_resource("file:///a")
    assert read_resource("report://9").startswith("Unknown resource")
    host.call_tool("two__echo", result={"content": [{"type": "resource_link", "uri": "report://9", "name": "Report"}]})
    assert read_resource("report://9") == "two report://9"


def test_invalid_requests_return_errors_and_gateway_keeps_running(client_env, stub_site, connect):
    stub_site.set_profile(MockPackage(client_env, "plain", make_listing("echo")).item)
    host = connect()
    host.process.stdin.write("not JSON\n\n[]\n")
    for method in ("tools/call", "prompts/get", "resources/read", "completion/complete", "logging/setLevel"):
        for params in (
            {},
            {"name": 7, "uri": [], "ref": "x", "_meta": 3},
            {"name": "_", "requestState": "plaza-call-1"},
        ):
            assert host.send_request(method, **params)["code"] == types.INVALID_PARAMS
    assert host.send_request("tools/dance")["code"] == types.METHOD_NOT_FOUND
    meta = {types.PROTOCOL_VERSION_META_KEY: "2099-01-01", types.CLIENT_CAPABILITIES_META_KEY: {}}
    assert host.send_request("tools/list", _meta=meta)["code"] == types.UNSUPPORTED_PROTOCOL_VERSION
    assert host.get_tool_text("plain__echo") == "plain echo"
