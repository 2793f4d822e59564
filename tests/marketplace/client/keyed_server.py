"""An MCP server for tests, whose only tool is named after its key.

Over stdio the key is DEMO_KEY. With a port, /open/mcp needs none, and /mcp and /sse need `Bearer hunter2`.
"""

import os
import sys
from contextlib import asynccontextmanager
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import MCPServer
from pydantic import Field
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount


def create_server(key):
    server = MCPServer("demo", log_level="ERROR")

    @server.tool(name=f"echo_{key}")
    def get_text(text: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Text"})]) -> str:
        return text

    return server


def serve_http(port):
    public, private = create_server("open"), create_server("hunter2")
    routes = [Mount("/open", public.streamable_http_app()), *private.streamable_http_app().routes]

    @asynccontextmanager
    async def run_session_managers(app):
        async with public.session_manager.run(), private.session_manager.run():
            yield

    app = Starlette(routes=[*routes, *private.sse_app().routes], lifespan=run_session_managers)

    async def require_authorization(scope, receive, send):
        is_authorized = (
            scope.get("path", "/open").startswith("/open") or (b"authorization", b"Bearer hunter2") in scope["headers"]
        )
        await (app if is_authorized else Response(status_code=401))(scope, receive, send)

    uvicorn.run(require_authorization, host="127.0.0.1", port=port, log_level="error", timeout_graceful_shutdown=1)


if __name__ == "__main__":
    if port := os.environ.get("DEMO_PORT"):
        serve_http(int(port))
    elif "DEMO_KEY" in os.environ:
        create_server(os.environ["DEMO_KEY"]).run()
    else:
        sys.exit("No key was given.")
