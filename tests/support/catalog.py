"""Builds server.json documents and records, and imports them into the test database."""

from registry.catalog.json_stream import ParsedRecord
from registry.catalog.models import Server
from registry.catalog.services.importer import import_records

SCHEMA = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"


def build_document(name="com.example/weather", version="1.0.0", url="http://127.0.0.1:9/mcp", **fields):
    remotes = {"remotes": [{"type": "streamable-http", "url": url}]} if url else {}
    return {"$schema": SCHEMA, "name": name, "description": "Forecasts.", "version": version, **remotes, **fields}


def build_record(name="com.example/weather", *, tools=None, category=None, official=None, **fields):
    """`tools` holds names or complete definitions, which the record carries as an imported snapshot."""
    meta = {}
    if tools is not None:
        tools = [{"name": tool} if isinstance(tool, str) else tool for tool in tools]
        meta["local.plaza/observed"] = {"observedAt": "2026-01-01T00:00:00Z", "tools": tools}
    if category:
        meta["local.plaza/catalog"] = {"category": category}
    if official:
        meta["io.modelcontextprotocol.registry/official"] = official
    return {"server": build_document(name, **fields), "_meta": meta}


def import_test_records(*records):
    skipped = []
    counts = import_records((ParsedRecord(n, value) for n, value in enumerate(records, 1)), "tests", skipped.append)
    assert not skipped, skipped
    return counts


def add_server(name="com.example/weather", **fields):
    import_test_records(build_record(name, **fields))
    return Server.objects.get(name=name)
