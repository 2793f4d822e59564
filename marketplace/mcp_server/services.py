"""Each site lists and probes its own /mcp endpoint, so that even an offline site has one live catalog entry."""

from django.conf import settings

from marketplace.mcp_server.jsonrpc import SERVER_INFO
from registry.catalog.categories import Category
from registry.catalog.services import builtin, metadata


def register_builtin_server() -> None:
    token = {"description": "A token from this site, for changing your profiles.", "isSecret": True}
    token["isRequired"] = settings.PLAZA_PRIVATE
    header = {**token, "name": "Authorization", "value": "Bearer {token}", "variables": {"token": token}}
    document = {
        "$schema": "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",
        "name": builtin.BUILTIN_SERVER_NAME,
        "title": "Plaza",
        "description": "This site's catalog for agents: search servers and tools, get configs, and edit your profiles.",
        "version": SERVER_INFO["version"],
        "remotes": [{"type": "streamable-http", "url": f"{settings.SITE_URL}/mcp", "headers": [header]}],
    }
    server = builtin.sync_builtin_server(document)
    if not server.is_category_manual:
        metadata.update_metadata(server, category=Category.AGENTS)
