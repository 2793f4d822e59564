"""Publishing a release. The web form, the CLI and the registry API all call `publish_release`."""

from datetime import timedelta
from typing import Any

from django.utils.translation import gettext as _

from marketplace.accounts.rate_limits import RateLimit, consume_rate_limit
from marketplace.moderation import audit
from marketplace.moderation.models import AuditAction
from marketplace.publishing.exceptions import DuplicateVersionError, InvalidDocumentError, PublishingError
from marketplace.publishing.models import Claim, VerificationMethod
from marketplace.publishing.permissions import Grant, Publisher, require_manage_permission
from marketplace.publishing.services import servers
from marketplace.publishing.services.metadata import Details, save_details
from marketplace.publishing.validation.documents import collect_errors
from registry.catalog import change_log, names
from registry.catalog.models import Lifecycle, Origin, Release, Server
from registry.catalog.selectors import get_visible_server, get_visible_servers
from registry.catalog.services import releases
from registry.monitor.services.endpoints import sync_server_endpoints
from registry.monitor.services.probe_requests import request_server_probe
from registry.protocol.json_types import Json

PUBLISH_LIMITS = (RateLimit("publish", 100, timedelta(minutes=1)), RateLimit("publish-daily", 2000, timedelta(days=1)))
MAX_RELEASES = 10_000


def publish_release(
    publisher: Publisher, document: Any, details: Details | None = None, *, allow_identical: bool = False
) -> tuple[Release, bool]:
    """Return the release and whether it was created. After `PublishingError` or `RateLimited`, nothing has changed.

    With `allow_identical`, repeating an existing release succeeds, and only `details` are saved.
    """
    for limit in PUBLISH_LIMITS:
        consume_rate_limit(limit, publisher.identity)
    if errors := collect_errors(document):
        raise InvalidDocumentError(*errors)
    details = details or Details()
    try:
        release = _store_release(publisher, document, details)
    except DuplicateVersionError:
        identical_release = _find_identical_release(document) if allow_identical else None
        if identical_release is None:
            raise
        if not details.is_empty:
            servers.edit_details(publisher, identical_release.server, details)
        return identical_release, False
    # The worker would pick the release up, but only after every probe that is already due.
    sync_server_endpoints(release.server)
    if release.server.latest_id == release.pk:
        request_server_probe(release.server)
    return release, True


def check_publication(publisher: Publisher, document: Json, *, allow_identical: bool) -> list[str]:
    """Dry run for a valid `document`: raise what `publish_release` would, or return warnings about the version."""
    try:
        _check_publish_preconditions(publisher, document)
    except DuplicateVersionError:
        if not allow_identical or not _find_identical_release(document):
            raise
        return [format_already_published(document["version"])]
    server = get_visible_server(document["name"], include_hidden=True)
    if server and not releases.is_new_latest_version(server, document["version"]):
        return [format_not_latest(document["version"], server.version)]
    return []


def format_already_published(version: str) -> str:
    return _("Version %(version)s is already published with the same server.json.") % {"version": version}


def format_not_latest(version: str, latest_version: str) -> str:
    message = _(
        "Version %(version)s is not the latest version, so users are still offered %(latest)s. "
        "To replace it, publish a higher version in the form MAJOR.MINOR.PATCH."
    )
    return message % {"version": version, "latest": latest_version}


@change_log.acquire_write_lock()
def _store_release(publisher: Publisher, document: Json, details: Details) -> Release:
    grant = _check_publish_preconditions(publisher, document)
    was_imported = Server.objects.filter(name=document["name"]).exclude(origin=Origin.PUBLISHED).exists()
    release = releases.publish_release(document)
    if grant:
        servers.record_claim(release.server, grant)
    if was_imported:
        Claim.objects.filter(server=release.server).update(was_imported=True)
    if not details.is_empty:
        save_details(release.server, details)
    audit.record_action(publisher.identity, AuditAction.PUBLISH, release.server.name, release.version)
    return release


def _find_identical_release(document: Json) -> Release | None:
    """A withdrawn release does not count, because repeating it does not make it available."""
    available = Release.objects.exclude(status=Lifecycle.DELETED)
    release = available.filter(server__name=document["name"], version=document["version"]).first()
    return release if release and release.data == document else None


def _check_publish_preconditions(publisher: Publisher, document: Json) -> Grant | None:
    """Raise `PublishingError` if the valid `document` cannot be published. Return the owner's grant, if any."""
    name, version = document["name"], document["version"]
    server = get_visible_server(name, include_hidden=True)
    grant = require_manage_permission(publisher, server or releases.build_server(name, Origin.PUBLISHED))
    if server is None:
        _reject_confusable_name(publisher, name, grant)
    elif server.origin != Origin.SEED:
        if status := server.releases.filter(version=version).values_list("status", flat=True).first():
            message = _("%(name)s %(version)s already exists, and releases cannot be changed. Increase the version.")
            if status == Lifecycle.DELETED:
                message = _("%(name)s %(version)s was withdrawn. Restore it, or publish another version.")
            raise DuplicateVersionError(message % {"name": name, "version": version})
        if server.releases.count() >= MAX_RELEASES:
            raise PublishingError(_("A server can have at most %(limit)d releases.") % {"limit": MAX_RELEASES})
    return grant


def _reject_confusable_name(publisher: Publisher, name: str, grant: Grant | None) -> None:
    for server in Server.objects.filter(normalized_name=names.normalize_confusables(name)):
        # A hidden impostor must not block the real publisher, but its own owner cannot republish a hidden server.
        if not server.hidden or publisher.find_owner_grant(server):
            message = _("This name is too similar to the existing %(name)s. Use that exact name, or a different one.")
            raise PublishingError(message % {"name": server.name})
    # Confusable usernames are rejected at sign-up, and a namespace granted by an admin is trusted.
    is_trusted = grant and grant.method in (VerificationMethod.ACCOUNT, VerificationMethod.ADMIN)
    visible_servers, namespace = get_visible_servers(include_withdrawn=True), names.get_namespace(name)
    if is_trusted or visible_servers.filter(namespace=namespace).exists():
        return
    confusable = visible_servers.filter(normalized_name__startswith=f"{names.normalize_confusables(namespace)}/")
    for other_namespace in confusable.values_list("namespace", flat=True).distinct():
        if not publisher.find_namespace_grant(other_namespace):
            message = _("This namespace is too similar to %(namespace)s. An admin of this site can allow it.")
            raise PublishingError(message % {"namespace": other_namespace})
