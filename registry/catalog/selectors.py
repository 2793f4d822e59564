"""The visibility rules for servers. Code that shows a server to a user looks it up here."""

from django.db.models import Q, QuerySet

from registry.catalog.models import Server


def build_visibility_filter(prefix: str = "", *, include_withdrawn: bool = False) -> Q:
    """Pass a `prefix` such as "server__" to filter the rows of a related model."""
    return Q((f"{prefix}hidden", False) if include_withdrawn else (f"{prefix}is_visible", True))


def get_visible_servers(*, include_withdrawn: bool = False, include_hidden: bool = False) -> QuerySet[Server]:
    """Return the servers that are neither withdrawn by their publisher nor hidden by a moderator.

    Pass `include_withdrawn` where a withdrawn server keeps its page. `include_hidden` returns every server, and is for
    moderators and for callers that check permissions themselves.
    """
    servers = Server.objects.all()
    return servers if include_hidden else servers.filter(build_visibility_filter(include_withdrawn=include_withdrawn))


def get_visible_server(
    name: str, *, include_withdrawn: bool = False, include_hidden: bool = False, with_readme_html: bool = False
) -> Server | None:
    """Look up `name` in `get_visible_servers()`. The README and the snapshot's content are large, and are deferred."""
    servers = get_visible_servers(include_withdrawn=include_withdrawn, include_hidden=include_hidden)
    servers = servers.select_related("latest", "snapshot").defer("readme", "snapshot__content").filter(name=name)
    return (servers if with_readme_html else servers.defer("readme_html")).first()
