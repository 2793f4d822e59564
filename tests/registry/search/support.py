from django.utils import timezone

from registry.catalog import change_log
from registry.catalog.models import Change, Server
from registry.search.query import Query
from registry.search.selectors import attach_servers, search_servers


def search_names(text="", **options):
    return [server.name for _, server in attach_servers(search_servers(Query(text, **options)).hits)]


def build_tool(name, description=""):
    return {"name": name, "description": description}


def set_server_fields(name, **fields):
    """Update `fields` and append a status change, as the monitor does after a probe."""
    if "status" in fields:
        fields.setdefault("status_since", timezone.now())
    with change_log.acquire_write_lock():
        Server.objects.filter(name=name).update(**fields)
        change_log.append_changes([Change(server=Server.objects.get(name=name), kind=Change.Kind.STATUS)])
