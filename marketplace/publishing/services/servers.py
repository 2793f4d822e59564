"""Changes that owners and maintainers make to a server, other than publishing."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.utils.translation import gettext as _

from marketplace.accounts.models import User
from marketplace.accounts.rate_limits import RateLimit, consume_rate_limit
from marketplace.moderation import audit
from marketplace.moderation.models import AuditAction
from marketplace.publishing.exceptions import InvalidDocumentError, NoChangeError, NotFoundError, PublishingError
from marketplace.publishing.models import Claim, CredentialOwner, Maintainer
from marketplace.publishing.permissions import Grant, Publisher, is_claimed, require_manage_permission, require_owner
from marketplace.publishing.services.credentials import revoke_unauthorized_credentials
from marketplace.publishing.services.metadata import Details, save_details
from marketplace.publishing.validation.documents import collect_status_errors
from registry.catalog import change_log
from registry.catalog.models import Lifecycle, Release, Server
from registry.catalog.services import releases
from registry.monitor.addresses import get_origin
from registry.monitor.models import Credential
from registry.monitor.services import credentials, endpoints
from registry.monitor.services.probe_requests import request_server_probe
from registry.text import to_single_line

CHANGE_LIMIT = RateLimit("manage", 300, timedelta(minutes=10))
PROBE_LIMIT = RateLimit("probe-now", 30, timedelta(hours=1))
MAX_MAINTAINERS = 50


@contextmanager
def _begin_change(publisher: Publisher, server: Server, limit: RateLimit = CHANGE_LIMIT) -> Iterator[None]:
    """Take the write lock, reload `server` and check permissions. An owner's first change claims the server."""
    consume_rate_limit(limit, publisher.identity)
    with change_log.acquire_write_lock():
        server.refresh_from_db()
        grant = require_manage_permission(publisher, server)
        if grant and not is_claimed(server):
            record_claim(server, grant)
            audit.record_action(publisher.identity, AuditAction.CLAIM, server.name, grant.method)
        yield


def record_claim(server: Server, grant: Grant) -> None:
    Claim.objects.update_or_create(server=server, defaults=vars(grant) | {"is_expired": False})


def claim_server(publisher: Publisher, server: Server) -> None:
    """Claim a mirrored or seed server. Its mirror keeps importing releases until one is published on this site."""
    with _begin_change(publisher, server):
        require_owner(publisher, server)


def set_status(
    publisher: Publisher, server: Server, change: Any, version: str | None = None, *, restores_withdrawn: bool = True
) -> list[Release]:
    """Deprecate, withdraw or restore `version`, or all. `change` has `status` and optionally `statusMessage`.

    If `restores_withdrawn` is False, no withdrawn version becomes available as a side effect.
    """
    require_manage_permission(publisher, server)
    if issues := collect_status_errors(change):
        raise InvalidDocumentError(*issues)
    status, message = change["status"], to_single_line(change.get("statusMessage", ""))
    if message and status == Lifecycle.ACTIVE:
        raise PublishingError(_("An active release cannot have a status message."))
    with _begin_change(publisher, server):
        version = server.version if version == "latest" else version
        if version is not None and not server.releases.filter(version=version).exists():
            raise NotFoundError(_("%(name)s has no such version.") % {"name": server.name})
        is_withdrawn = server.releases.filter(version=version, status=Lifecycle.DELETED).exists()
        if is_withdrawn and status == Lifecycle.DEPRECATED and not restores_withdrawn:
            message = _("Version %(version)s is withdrawn. Restore it before deprecating it.")
            raise PublishingError(message % {"version": version})
        changed = releases.set_release_status(server, status, message, version, restores_withdrawn=restores_withdrawn)
        if not changed and version is None and server.lifecycle == Lifecycle.DELETED != status:
            raise PublishingError(_("All versions are withdrawn. Restore a version before deprecating it."))
        if not changed:
            raise NoChangeError(_("No changes to apply: the status and the message are unchanged."))
        detail = f"{version or '*'} {status} {message}".strip()
        audit.record_action(publisher.identity, AuditAction.UPDATE_STATUS, server.name, detail)
    endpoints.sync_server_endpoints(server)  # The next page shows the endpoints of the new latest release.
    return changed


def edit_details(publisher: Publisher, server: Server, details: Details) -> None:
    if details.is_empty:
        raise NoChangeError(_("There were no changes to save."))
    with _begin_change(publisher, server):
        save_details(server, details)
        audit.record_action(publisher.identity, AuditAction.UPDATE_METADATA, server.name)


def invite_maintainer(publisher: Publisher, server: Server, username: str) -> None:
    with _begin_change(publisher, server):
        require_owner(publisher, server)
        user = User.objects.filter(username=username.strip().removeprefix("@").lower(), is_active=True).first()
        if user is None:
            raise NotFoundError(_("There is no user with this username."))
        values = {"username": user.username}
        if Publisher.from_user(user).find_owner_grant(server):
            raise PublishingError(_("%(username)s is already an owner of this server.") % values)
        if maintainer := server.maintainers.filter(user=user).first():
            if maintainer.is_pending:
                raise NoChangeError(_("%(username)s is already invited.") % values)
            raise NoChangeError(_("%(username)s is already a maintainer.") % values)
        if server.maintainers.count() >= MAX_MAINTAINERS:
            raise PublishingError(_("A server can have at most %(limit)d maintainers.") % {"limit": MAX_MAINTAINERS})
        server.maintainers.create(user=user, added_by=publisher.user, is_pending=True)
        audit.record_action(publisher.identity, AuditAction.ADD_MAINTAINER, server.name, user.username)


def accept_invitation(invitation: Maintainer) -> None:
    Maintainer.objects.filter(pk=invitation.pk).update(is_pending=False)


def remove_maintainer(publisher: Publisher, server: Server, username: str) -> None:
    """Allowed even while the server is hidden or its namespace is banned."""
    with change_log.acquire_write_lock():
        require_owner(publisher, server)
        maintainer = server.maintainers.filter(user__username=username).first()
        if maintainer is None:
            raise NoChangeError(_("%(username)s is not a maintainer of this server.") % {"username": username})
        delete_maintainer(publisher.identity, maintainer)


def remove_own_role(user: User, name: str, *, is_pending: bool) -> bool:
    """Decline an invitation to the server `name`, or stop maintaining it. Return False if there is no such role."""
    with change_log.acquire_write_lock():
        maintainer = user.maintainer_roles.filter(server__name=name, is_pending=is_pending).first()
        if maintainer:
            delete_maintainer(user, maintainer)
    return maintainer is not None


def delete_maintainer(actor: User | str, maintainer: Maintainer) -> None:
    audit.record_action(actor, AuditAction.REMOVE_MAINTAINER, maintainer.server.name, maintainer.user.username)
    maintainer.delete()
    revoke_unauthorized_credentials(maintainer.user)


def request_probe(publisher: Publisher, server: Server) -> None:
    with _begin_change(publisher, server, PROBE_LIMIT):
        if not request_server_probe(server):
            raise PublishingError(_("This server has no endpoint that can be probed now. See its status for details."))


def store_credential(
    user: User, server: Server, url: str, header: str, value: str, publishes_instructions: bool
) -> None:
    with _begin_change(Publisher.from_user(user), server, PROBE_LIMIT):
        try:
            credentials.set_credential(server, url, header, value, publishes_instructions)
        except ValueError as error:
            raise PublishingError(str(error)) from error
        credential = Credential.objects.get(server=server, origin=get_origin(url))
        CredentialOwner.objects.update_or_create(credential=credential, defaults={"user": user})
        audit.record_action(user, AuditAction.SET_CREDENTIAL, server.name)


def remove_credential(publisher: Publisher, server: Server, origin: str) -> None:
    with _begin_change(publisher, server):
        if origin not in [credential.origin for credential in credentials.list_credentials(server)]:
            raise NoChangeError(_("No credential is stored for this URL."))
        credentials.delete_credential(server, origin)
        audit.record_action(publisher.identity, AuditAction.REMOVE_CREDENTIAL, server.name)
