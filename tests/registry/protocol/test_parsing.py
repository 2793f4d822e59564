import asyncio
import json
import re
from pathlib import Path

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.protocol.decoding import decode_json
from registry.protocol.items import ItemValidator
from registry.protocol.result import ErrorCode
from registry.protocol.spool import PackedCapabilities
from registry.protocol.sse import EventStream
from registry.protocol.transcript import ProbeTranscript
from tests.registry.protocol.peers import handle_mcp_request, probe_url, run_stub_server

pytestmark = pytest.mark.one_database

KEY_NAMES = """
    result error code message data supported id method protocolVersion capabilities serverInfo name tools
    nextCursor inputSchema type properties x-mcp-header description supportedVersions _meta instructions
"""
KEYS = st.sampled_from(KEY_NAMES.split())
ANY_TEXT = st.text(st.characters(exclude_categories=()), max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ANY_TEXT,
    lambda blocked_server: st.lists(blocked_server, max_size=3) | st.dictionaries(KEYS, blocked_server, max_size=4),
    max_leaves=10,
)


async def read_events(chunks):
    async def iter_chunks():
        for chunk in chunks:
            yield chunk

    stream, result = EventStream(iter_chunks()), []
    while event := await stream.read_event():
        result.append((event.name, event.data.read()))
    return result, stream.last_id, stream.retry_seconds


@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.integers(1, 40))
def test_event_stream_is_independent_of_chunk_boundaries(line_end, size):
    text = b": hi\nid: 7\nretry: 250\ndata:\n\nevent: endpoint\ndata: /a\n\ndata:{\ndata:  1}\n\n"
    text = text.replace(b"\n", line_end)

    result = asyncio.run(read_events([text[start : start + size] for start in range(0, len(text), size)]))

    assert result == ([(b"endpoint", b"/a"), (b"", b"{\n 1}")], "7", 0.25)


@given(st.lists(VALUES, max_size=4))
def test_any_page_serializes_to_valid_json(page):
    packed = PackedCapabilities()
    packed.add_page(
        "tools",
        ItemValidator("tools", ProbeTranscript(), checks_header_annotations=True).serialize_page(
            decode_json(json.dumps(page).encode())[0]
        ),
    )

    assert all(isinstance(tool["name"], str) for tool in orjson.loads(orjson.dumps(packed.to_dict()))["tools"])


@given(st.sampled_from(["initialize", "tools/list"]), st.sampled_from([200, 400]), st.dictionaries(KEYS, VALUES))
def test_arbitrary_response_causes_no_internal_error(method, status, fields):
    def handle_request(request):
        if request.rpc_method != method:
            return handle_mcp_request(request)
        payload = {"result" if status == 200 else "error": fields}
        return request.send_reply(status, {"jsonrpc": "2.0", "id": request.message["id"], **payload, **fields})

    with run_stub_server(handle_request) as server:
        result = probe_url(server.url)

    assert result.error_code != "own_fault"
    assert "\0" not in result.error_message


def build_annotated_property(header, json_type="string"):
    return {"type": json_type, "x-mcp-header": header}


@pytest.mark.parametrize(
    ("properties", "is_kept"),
    [
        (
            {
                "a": build_annotated_property("Region"),
                "b": {"type": "object", "properties": {"c": build_annotated_property("Count", "integer")}},
            },
            True,
        ),
        ({"x-mcp-header": {"type": "string"}}, True),
        ({"a": build_annotated_property("")}, False),
        ({"a": build_annotated_property("Two words")}, False),
        ({"a": build_annotated_property("Region"), "b": build_annotated_property("REGION")}, False),
        ({"a": build_annotated_property("Ratio", "number")}, False),
        ({"a": {"type": "array", "items": build_annotated_property("Item")}}, False),
    ],
)
def test_tool_with_invalid_header_annotation_is_omitted(properties, is_kept):
    tools = [{"name": "marked", "inputSchema": {"type": "object", "properties": properties}}, {"name": "other"}]

    page = orjson.loads(ItemValidator("tools", ProbeTranscript(), checks_header_annotations=True).serialize_page(tools))

    assert [tool["name"] for tool in page] == ["marked"] * is_kept + ["other"]


def test_docs_list_every_error_code_with_its_status():
    documentation = (Path(__file__).parents[3] / "docs" / "probing.md").read_text()

    assert dict(re.findall(r"^\| `(\w+)` \| `(\w+)` \|", documentation, re.M)) == {
        error_code: error_code.status for error_code in ErrorCode
    }
