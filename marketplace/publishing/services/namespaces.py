from collections.abc import Iterable
from datetime import timedelta

from allauth.socialaccount.models import SocialAccount
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _

from marketplace.accounts.models import User
from marketplace.accounts.rate_limits import RateLimit, consume_rate_limit
from marketplace.core.concurrency import release_request_thread
from marketplace.moderation import audit
from marketplace.moderation.models import AuditAction
from marketplace.publishing.exceptions import VerificationError
from marketplace.publishing.models import Claim, Maintainer, NamespaceVerification, VerificationMethod
from marketplace.publishing.permissions import Grant, Publisher
from marketplace.publishing.services import credentials, servers
from marketplace.publishing.signals import verification_failed
from marketplace.publishing.verification import domains, github
from marketplace.publishing.verification.domains import CHALLENGE_FILE, derive_challenge
from marketplace.publishing.verification.validity import MAX_CONCURRENT_CHECKS, Validity, check_verifications
from registry.catalog import change_log

VERIFICATION_LIMIT = RateLimit("prove", 60, timedelta(minutes=10))
FIRST_CHECK_DELAY = timedelta(hours=12)
DOMAIN_METHODS = (VerificationMethod.DNS, VerificationMethod.HTTP)


def verify_domain(user: User, domain: str, method: str) -> Grant:
    """Also revoke other users' verifications whose challenge is gone, so that a domain can be transferred."""
    consume_rate_limit(VERIFICATION_LIMIT, user)
    grant = Grant(domains.reverse_labels(domain), method)
    overlaps = Q(namespace=grant.namespace, method=method)
    if method == VerificationMethod.DNS:
        in_zone = Q(namespace=grant.namespace) | Q(namespace__startswith=f"{grant.namespace}.")
        overlaps = in_zone & Q(method__in=DOMAIN_METHODS)
    others = NamespaceVerification.objects.filter(overlaps).exclude(user=user).select_related("user")
    batch = list(others.order_by("namespace")[:MAX_CONCURRENT_CHECKS])  # The daily check covers the rest.
    with release_request_thread(f"user:{user.pk}"):
        if derive_challenge(user, domain) not in domains.fetch_records(domain, method, CHALLENGE_FILE):
            raise VerificationError(_("The verification code was not found. DNS changes can take a few minutes."))
        invalid_ids = [other.pk for other, validity in check_verifications(batch) if validity is Validity.INVALID]
    _replace_verifications(user, [grant], invalid_ids)
    return grant


def verify_github(user: User, token: str) -> list[Grant]:
    """Verify with `token`, which is not stored, or else with the connected GitHub accounts of `user`.

    Also revoke the verifications of users whose GitHub account no longer owns one of these namespaces.
    """
    consume_rate_limit(VERIFICATION_LIMIT, user)
    connected = (github.fetch_account_by_id(account.uid) for account in get_github_accounts(user))
    with release_request_thread(f"user:{user.pk}"):
        accounts = [github.fetch_account_by_token(token)] if token else list(connected)
    if not accounts:
        raise VerificationError(_("Enter a GitHub token."))
    other_verifications = NamespaceVerification.objects.filter(method=VerificationMethod.GITHUB).exclude(user=user)
    for account in accounts:
        invalid_ids: list[int] = []
        for grant in account.grants:
            if others := other_verifications.filter(namespace=grant.namespace):
                with release_request_thread(f"user:{user.pk}"):
                    owner_ids = github.fetch_owner_ids(grant, account, token)
                invalid_ids += [other.pk for other in others if owner_ids and other.github_id not in owner_ids]
        _replace_verifications(user, account.grants, invalid_ids, account.id)
    return [grant for account in accounts for grant in account.grants]


def get_github_accounts(user: User) -> list[SocialAccount]:
    return list(SocialAccount.objects.filter(user=user, provider="github"))


@change_log.acquire_write_lock()
def _replace_verifications(
    user: User, grants: list[Grant], invalid_ids: list[int], github_id: int | None = None
) -> None:
    # Read again, because a concurrent request may have revoked some already.
    for verification in NamespaceVerification.objects.filter(pk__in=invalid_ids):
        revoke_verification(user, verification)
    save_verifications(user, user, grants, github_id)


@transaction.atomic
def save_verifications(actor: User, user: User, grants: Iterable[Grant], github_id: int | None = None) -> None:
    for grant in grants:
        is_by_domain = grant.method in DOMAIN_METHODS
        values = {
            "verified_at": grant.verified_at,
            "github_id": github_id,
            "challenge": derive_challenge(user, domains.reverse_labels(grant.namespace)) if is_by_domain else "",
            "failing_since": None,
            "due_at": grant.verified_at + FIRST_CHECK_DELAY,
        }
        user.namespace_verifications.update_or_create(namespace=grant.namespace, method=grant.method, defaults=values)
        expired_claims = Claim.objects.filter(namespace=grant.namespace, is_expired=True)
        expired_claims.update(is_expired=False, method=grant.method, verified_at=grant.verified_at)
        audit.record_action(actor, AuditAction.ADD_NAMESPACE, grant.namespace, f"{user.username} {grant.method}")


def notify_owner(verification: NamespaceVerification, is_revoked: bool) -> None:
    subject = {"user_id": verification.user_id, "namespace": verification.namespace}
    verification_failed.send(NamespaceVerification, **subject, is_revoked=is_revoked, failed_at=timezone.now())


def revoke_verification(actor: User | str, verification: NamespaceVerification) -> None:
    """Delete an invalid verification and notify its user. Call this under the write lock."""
    notify_owner(verification, is_revoked=True)
    delete_verification(actor, verification)
    if not NamespaceVerification.objects.filter(namespace=verification.namespace, method=verification.method).exists():
        Claim.objects.filter(namespace=verification.namespace, method=verification.method).update(is_expired=True)


@transaction.atomic
def delete_verification(actor: User | str, verification: NamespaceVerification) -> None:
    """Also remove the maintainers that its user invited, who could otherwise publish on that user's behalf."""
    user, grant = verification.user, Grant(verification.namespace, verification.method)
    audit.record_action(actor, AuditAction.REMOVE_NAMESPACE, grant.namespace, f"{user.username} {grant.method}")
    verification.delete()
    credentials.revoke_unauthorized_credentials(user)
    publisher = Publisher.from_user(user)
    invitees = Maintainer.objects.filter(added_by=user).select_related("server", "user")
    for invitee in invitees.filter(user=user) if actor == user else invitees:
        if grant.matches_namespace(invitee.server.namespace) and not publisher.find_owner_grant(invitee.server):
            servers.delete_maintainer(actor, invitee)
