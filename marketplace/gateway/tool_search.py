"""`--lazy`: exposes three tools that search, describe and call all the others."""

import json
import time
from typing import Any

from mcp import types
from mcp.shared.exceptions import MCPError

from marketplace.client.exceptions import ClientError
from marketplace.gateway.calls import ProxiedCall
from marketplace.gateway.router import Router
from registry.analysis.items import get_object, get_string
from registry.protocol.json_types import Json

MAX_RESULTS = 10
MAX_QUERY_LENGTH = 4000
MAX_NAMED_SERVERS = 40
MAX_NOTES = 10
MAX_SUMMARY_LENGTH = 200
FIRST_LISTING_TIMEOUT_SECONDS = 10


class ToolSearch:
    def __init__(self, router: Router) -> None:
        self.router = router
        self._listing_deadline = time.monotonic() + FIRST_LISTING_TIMEOUT_SECONDS
        self._indexed_tools: list[Json] | None = None
        self._index: Any = None

    def list_tools(self) -> list[Json]:
        keys = [key for key, upstream in self.router.upstreams.items() if not upstream.server.pause_reason]
        servers = ", ".join(keys[:MAX_NAMED_SERVERS]) + (" and more" if len(keys) > MAX_NAMED_SERVERS else "")
        find_help = f"Search the user's tools by what they do. Servers: {servers or 'none'}."
        describe_help = "Get a tool's full description and input schema. Do so before a call."
        string, any_object = {"type": "string"}, {"type": "object", "additionalProperties": True}
        read_only = {"annotations": {"readOnlyHint": True}}
        return [
            _define_tool("find_tools", find_help, query=string) | read_only,
            _define_tool("describe_tool", describe_help, name=string) | read_only,
            _define_tool("call_tool", "Call a tool that find_tools named.", name=string, arguments=any_object),
        ]

    async def call_tool(self, params: Json, call: ProxiedCall) -> Json:
        tool, arguments = get_string(params, "name"), get_object(params, "arguments")
        if tool == "find_tools":
            await self.router.wait_for_checks(self._listing_deadline)
            return _build_result(self.find_tools(_require_string(arguments, "query")))
        if tool not in ("describe_tool", "call_tool"):
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {tool[:200]}")
        name = _require_string(arguments, "name")
        try:
            upstream, upstream_name = await self.router.find_route("tools", name)
        except MCPError as error:
            raise ClientError(f"{error.message}. Use find_tools to get its name.") from None
        if tool == "call_tool":
            if not isinstance(tool_arguments := arguments.get("arguments"), dict | None):
                raise ClientError("`arguments` must be an object.")
            return await self.router.call_tool(params | {"name": name, "arguments": tool_arguments or {}}, call)
        if upstream.approval.needs_listing:
            await upstream.ensure_ready()
        instructions = {"serverInstructions": upstream.instructions} if upstream.instructions else {}
        return _build_result(upstream.require_item("tools", upstream_name) | {"name": name} | instructions)

    def find_tools(self, query: str) -> Json:
        from marketplace.gateway.ranking import ToolIndex  # imports tantivy, which the first list does not need

        tools = self.router.list_items("tools")
        if tools is not self._indexed_tools:
            self._indexed_tools = tools
            routes = zip(self.router.get_routes("tools").values(), tools, strict=True)
            self._index = ToolIndex(
                [(upstream.server.key, name, get_string(tool, "description")) for (upstream, name), tool in routes]
            )
        matches = []
        for index in self._index.search_tools(query[:MAX_QUERY_LENGTH], MAX_RESULTS):
            summary = " ".join(get_string(tools[index], "description").split())[:MAX_SUMMARY_LENGTH]
            matches.append({"name": tools[index]["name"], "description": summary})
        notes = self.router.notes[:MAX_NOTES]
        return {"tools": matches} | ({"notes": notes} if notes else {})


def _define_tool(tool_name: str, description: str, /, **inputs: Json) -> Json:
    schema = {"type": "object", "properties": inputs, "required": list(inputs)[:1]}
    return {"name": tool_name, "description": description, "inputSchema": schema}


def _require_string(arguments: Json, name: str) -> str:
    if text := get_string(arguments, name).strip():
        return text
    raise ClientError(f"`{name}` must be a non-empty string.")


def _build_result(value: Json) -> Json:
    return {"content": [{"type": "text", "text": json.dumps(value, ensure_ascii=False)}], "structuredContent": value}
