"""Namespace bans. A ban hides the namespace's existing servers and those added later."""

import re
from collections.abc import Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q
from django.utils.translation import gettext as _

from marketplace.accounts.models import User
from marketplace.moderation import audit
from marketplace.moderation.models import AuditAction, Ban, Report
from registry.catalog import change_log, names
from registry.catalog.models import Server
from registry.catalog.services import metadata

# These contain the namespaces of many unrelated publishers.
SHARED_NAMESPACES = ("io.github", "io.gitlab")


def validate_publisher_namespace(text: str) -> str:
    namespace = text.strip().lower().removesuffix("*").rstrip("/.")
    if not re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)+", namespace) or namespace in SHARED_NAMESPACES:
        raise ValidationError(_("Enter the namespace of one publisher, such as com.example or io.github.acme."))
    return namespace


def find_ban(namespace: str) -> Ban | None:
    return Ban.objects.filter(namespace__in=names.get_enclosing_namespaces(namespace)).first()


def ban_namespace(moderator: User, namespace: str, message: str, reason: str = "") -> Ban:
    namespace = validate_publisher_namespace(namespace)
    servers = Server.objects.filter(Q(namespace__iexact=namespace) | Q(namespace__istartswith=f"{namespace}."))
    with change_log.acquire_write_lock():
        ban, is_new = Ban.objects.get_or_create(namespace=namespace, defaults={"reason": reason, "message": message})
        visible_servers = list(servers.filter(hidden=False))
        for server in visible_servers:
            metadata.update_metadata(server, hidden=True)
        ban.servers.add(*visible_servers)
        Report.objects.filter(server__in=servers, state=Report.State.OPEN).update(state=Report.State.UPHELD)
        if is_new:
            audit.record_action(moderator, AuditAction.BAN, namespace, f"{message}\n{reason}".strip())
    return ban


def lift_ban(moderator: User, ban: Ban) -> None:
    with change_log.acquire_write_lock():
        hidden_servers = list(ban.servers.all())
        ban.delete()
        for server in hidden_servers:
            if other_ban := find_ban(server.namespace):
                other_ban.servers.add(server)
            else:
                metadata.update_metadata(server, hidden=False)
        audit.record_action(moderator, AuditAction.LIFT_BAN, ban.namespace)


def hide_banned_servers(servers: Sequence[Server], **kwargs: Any) -> None:
    """Receive `servers_created` in the creating transaction, so that a banned server is never visible."""
    bans = Ban.objects.in_bulk(field_name="namespace")
    for server in servers if bans else ():
        ban = next((bans[name] for name in names.get_enclosing_namespaces(server.namespace) if name in bans), None)
        if ban and not server.hidden:
            server.hidden = True
            server.save(update_fields=["hidden"])
            ban.servers.add(server)
