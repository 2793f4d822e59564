"""Authorization for servers. An owner has verified the namespace, and a maintainer has accepted an invitation."""

from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Q, QuerySet
from django.db.models.functions import Lower
from django.utils import timezone
from django.utils.translation import gettext as _

from marketplace.accounts.models import User
from marketplace.moderation.services import bans
from marketplace.publishing.exceptions import NotAuthorizedError
from marketplace.publishing.models import Claim, NamespaceVerification, VerificationMethod
from registry.catalog import names
from registry.catalog.models import Origin, Server

# Control of a DNS zone implies control of its subdomains. A website or an account verifies only one namespace.
SUBDOMAIN_METHODS = (VerificationMethod.DNS, VerificationMethod.ADMIN)
SITE_NAMESPACE = "local.plaza"
HAS_OWNER = Q(origin=Origin.PUBLISHED) | Q(claim__isnull=False)


@dataclass(frozen=True)
class Grant:
    namespace: str
    method: str
    verified_at: datetime = field(default_factory=timezone.now)

    def matches_namespace(self, namespace: str) -> bool:
        if self.method == VerificationMethod.ACCOUNT:
            return namespace == self.namespace
        if self.method in SUBDOMAIN_METHODS:
            return self.namespace in names.get_enclosing_namespaces(namespace)
        return self.namespace == namespace.lower()


@dataclass(frozen=True)
class Publisher:
    """A user, or an anonymous client that has verified a namespace with `mcp-publisher login`."""

    grants: tuple[Grant, ...]
    user: User | None = None

    @classmethod
    def from_user(cls, user: User) -> "Publisher":
        verifications = user.namespace_verifications.order_by("namespace", "method")
        grants = [Grant(row.namespace, row.method, row.verified_at) for row in verifications]
        return cls((Grant(user.namespace, VerificationMethod.ACCOUNT), *grants), user)

    @property
    def identity(self) -> User | str:
        """The key for rate limits and the actor in the audit log."""
        return self.user or f"{self.grants[0].method}:{self.grants[0].namespace}"

    def find_namespace_grant(self, namespace: str) -> Grant | None:
        return next((grant for grant in self.grants if grant.matches_namespace(namespace)), None)

    def find_owner_grant(self, server: Server) -> Grant | None:
        """An imported `user.ada/…` belongs to another site's account, so the local `ada` does not own it."""
        for grant in self.grants:
            is_account = grant.method == VerificationMethod.ACCOUNT
            if grant.matches_namespace(server.namespace) and (not is_account or _is_created_locally(server)):
                return grant
        return None

    def is_maintainer(self, server: Server) -> bool:
        return self.user is not None and self.user.maintainer_roles.filter(server=server.pk, is_pending=False).exists()

    def can_manage(self, server: Server) -> bool:
        return bool(self.find_owner_grant(server)) or self.is_maintainer(server)


def require_manage_permission(publisher: Publisher, server: Server) -> Grant | None:
    """Return the owner's grant, or None for a maintainer. Raise `NotAuthorizedError` if `server` cannot be changed."""
    grant = publisher.find_owner_grant(server)
    if is_reserved(server.namespace):
        raise NotAuthorizedError(_("This namespace is reserved for this site."))
    if not grant and not publisher.is_maintainer(server):
        message = _("You do not have permission for %(name)s. Use %(allowed)s, or verify %(namespace)s at /namespaces.")
        if publisher.find_namespace_grant(server.namespace):
            message = _("%(name)s was imported from another site's account. Use another name, or ask an admin for it.")
        allowed = ", ".join(dict.fromkeys(f"{grant.namespace}/*" for grant in publisher.grants))
        raise NotAuthorizedError(message % {"name": server.name, "allowed": allowed, "namespace": server.namespace})
    if bans.find_ban(server.namespace):
        raise NotAuthorizedError(_("A moderator has banned this namespace."))
    if server.hidden:
        raise NotAuthorizedError(_("A moderator has hidden this server. It cannot be changed until it is restored."))
    return grant


def require_owner(publisher: Publisher, server: Server) -> None:
    if not publisher.find_owner_grant(server):
        raise NotAuthorizedError(_("Only an owner of the namespace can do this."))


def is_reserved(namespace: str) -> bool:
    return SITE_NAMESPACE in names.get_enclosing_namespaces(namespace)


def is_claimed(server: Server) -> bool:
    return server.origin == Origin.PUBLISHED or Claim.objects.filter(server=server).exists()


def _is_created_locally(server: Server) -> bool:
    return server.origin == Origin.PUBLISHED and not Claim.objects.filter(server=server.pk, was_imported=True).exists()


def get_owners(server: Server) -> QuerySet[User]:
    """Return the active users who own the namespace. A mirrored server has no owners until it is claimed."""
    if not is_claimed(server):
        return User.objects.none()
    matches = Q(namespace=server.namespace.lower())
    matches |= Q(namespace__in=names.get_enclosing_namespaces(server.namespace), method__in=SUBDOMAIN_METHODS)
    is_owner = Q(pk__in=NamespaceVerification.objects.filter(matches).values("user"))
    if server.namespace.startswith("user.") and _is_created_locally(server):
        is_owner |= Q(username=server.namespace.removeprefix("user."))
    return User.objects.filter(is_owner, is_active=True)


def get_owners_and_maintainers(server: Server) -> QuerySet[User]:
    maintainer_ids = server.maintainers.filter(is_pending=False).values("user")
    return get_owners(server) | User.objects.filter(pk__in=maintainer_ids, is_active=True)


def get_managed_servers(user: User) -> QuerySet[Server]:
    owned_ids = _get_servers_in_namespaces(user).filter(HAS_OWNER).values("pk")
    maintained_ids = user.maintainer_roles.filter(is_pending=False).values("server")
    return Server.objects.filter(Q(pk__in=owned_ids) | Q(pk__in=maintained_ids))


def get_claimable_servers(user: User) -> QuerySet[Server]:
    return _get_servers_in_namespaces(user).filter(claim=None, hidden=False).exclude(origin=Origin.PUBLISHED)


def _get_servers_in_namespaces(user: User) -> QuerySet[Server]:
    matches = Q(namespace=user.namespace, origin=Origin.PUBLISHED) & ~Q(claim__was_imported=True)
    for verification in user.namespace_verifications.all():
        matches |= Q(lowercase_namespace=verification.namespace)
        if verification.method in SUBDOMAIN_METHODS:
            matches |= Q(lowercase_namespace__startswith=f"{verification.namespace}.")
    return Server.objects.alias(lowercase_namespace=Lower("namespace")).filter(matches)
