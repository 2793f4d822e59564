"""The HTTP headers that repeat a request's version, method, name and `x-mcp-header` arguments since 2026-07-28."""

from typing import Any

from mcp.shared import inbound

from registry.analysis.items import get_object, get_string
from registry.protocol.json_types import Json


def build_mcp_headers(version: str, method: str, params: Json, input_schema: Any = None) -> dict[str, str]:
    headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version, inbound.MCP_METHOD_HEADER: method}
    if name := get_string(params, inbound.NAME_BEARING_METHODS.get(method, "")):
        headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
    if input_schema and not inbound.find_invalid_x_mcp_header(input_schema):
        headers |= inbound.mcp_param_headers(inbound.x_mcp_header_map(input_schema), get_object(params, "arguments"))
    return headers
