"""Lists whose pagination fails after some items were read."""

import pytest

from registry.catalog.models import Change
from registry.monitor.run_once import probe_due_endpoints
from tests.registry.monitor.probes import create_monitored_server
from tests.registry.protocol.peers import handle_mcp_request, run_stub_server

pytestmark = pytest.mark.usefixtures("fast_probes")

API_PATH = "/api/v1/servers/com.example/weather"


def build_page(key, names, cursor=None):
    return {key: [{"name": name, "inputSchema": {"type": "object"}} for name in names], "nextCursor": cursor}


def serve_pages(pages):
    """`pages` maps a method and a cursor to a result, or to an HTTP status."""

    def handle_request(request):
        page = pages.get((request.rpc_method, request.message.get("params", {}).get("cursor")))
        if page is None:
            handle_mcp_request(request)
        elif isinstance(page, int):
            request.send_reply(page)
        else:
            request.send_result(page)

    return run_stub_server(handle_request)


def probe_and_get_detail(client):
    probe_due_endpoints(probe_all=True)
    return client.get(API_PATH).json()


def get_names(items):
    return [item["name"] for item in items]


@pytest.mark.parametrize("tool_count", [8, 40])
def test_repeated_cursor_keeps_tools_and_warns(client, tool_count):
    names = [f"tool_{index}" for index in range(tool_count)]
    page = build_page("tools", names, "same")
    with serve_pages({("tools/list", None): page, ("tools/list", "same"): page}) as peer:
        create_monitored_server(url=peer.url)
        server = probe_and_get_detail(client)
    assert (server["status"], get_names(server["tools"])) == ("up", names)
    (warning,) = server["warnings"]
    assert "nextCursor" in warning
    assert "nextCursor points to an earlier page" in client.get("/servers/com.example/weather").text


@pytest.mark.parametrize("second_page", [500, 429, {"tools": "none"}, build_page("tools", [], {"bad": "cursor"})])
def test_failing_later_page_keeps_earlier_pages_and_other_lists(client, second_page):
    pages = {
        ("tools/list", None): build_page("tools", "ab", "2"),
        ("tools/list", "2"): second_page,
        ("prompts/list", None): build_page("prompts", "p"),
    }
    with serve_pages(pages) as peer:
        create_monitored_server(url=peer.url)
        server = probe_and_get_detail(client)
    assert (server["status"], get_names(server["tools"]), server["prompt_count"]) == ("degraded", ["a", "b"], 1)
    assert "The list of tools was truncated." in server["warnings"][0]
    assert "May be incomplete" in client.get("/servers/com.example/weather/tools").text


@pytest.mark.parametrize("key", ["tools", "prompts"])
@pytest.mark.parametrize("second_page", ["error", "bad cursor"])
def test_partial_list_adds_items_and_removes_none(client, key, second_page):
    method = f"{key}/list"
    pages = {(method, None): build_page(key, "a", "2"), (method, "2"): build_page(key, "b")}
    with serve_pages(pages) as peer:
        create_monitored_server(url=peer.url)
        probe_and_get_detail(client)
        pages[method, "2"] = 503 if second_page == "error" else build_page(key, [], {"bad": "cursor"})
        assert get_names(probe_and_get_detail(client)[key]) == ["a", "b"]
        assert Change.objects.filter(kind="snapshot").count() == 1
        pages[method, None] = build_page(key, "ac", "2")
        assert sorted(get_names(probe_and_get_detail(client)[key])) == ["a", "b", "c"]
        pages[method, None] = build_page(key, "c")
        assert get_names(probe_and_get_detail(client)[key]) == ["c"]
