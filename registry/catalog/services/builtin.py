"""The catalog entry of the site's own MCP server. It is never published or imported, and tracks the site's URL."""

import orjson

from registry.catalog import change_log
from registry.catalog.models import Origin, Server
from registry.catalog.services import releases
from registry.protocol.json_types import Json

BUILTIN_SERVER_NAME = "local.plaza/catalog"


def sync_builtin_server(document: Json) -> Server:
    with change_log.acquire_write_lock():
        server = Server.objects.filter(name=BUILTIN_SERVER_NAME).first()
        server = server or releases.build_server(BUILTIN_SERVER_NAME, Origin.BUILTIN)
        if server.document != document:
            server.origin = Origin.BUILTIN
            server.save()
            releases.retire_seed_releases(server)
            server.releases.create(version=document["version"], document=orjson.dumps(document).decode())
            releases.update_latest_release([server])
    return server
