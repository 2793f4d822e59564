"""A server on the official Python SDK. Arguments: the transport, and a port unless it is stdio."""

import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("sums", instructions="Adds numbers.")


@server.tool()
def add_numbers(a: int, b: int) -> int:
    return a + b


@server.prompt()
def build_prompt(topic: str) -> str:
    return topic


@server.resource("memo://readme")
def read_readme() -> str:
    return "hello"


@server.resource("memo://notes/{name}")
def read_note(name: str) -> str:
    return name


transport, *port = sys.argv[1:]
server.run(transport, **({"host": "127.0.0.1", "port": int(port[0])} if port else {}))
