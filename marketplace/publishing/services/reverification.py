"""The daily check of verified namespaces. One that fails is revoked after a warning and a grace period."""

import random
from datetime import timedelta

from django.utils import timezone

from marketplace.publishing.models import GRACE_PERIOD, NamespaceVerification, VerificationMethod
from marketplace.publishing.services import namespaces
from marketplace.publishing.verification.validity import MAX_CONCURRENT_CHECKS, Validity, check_verifications
from registry.catalog import change_log, names
from registry.scheduler.leases import claim_due_rows

MAX_CHECK_INTERVAL = timedelta(days=1)
LEASE_DURATION = timedelta(minutes=10)


def check_due_verifications() -> bool:
    """Check one batch. Return True if more may be due."""
    verified = NamespaceVerification.objects.exclude(method=VerificationMethod.ADMIN).select_related("user")
    verifications = claim_due_rows(verified, MAX_CONCURRENT_CHECKS, LEASE_DURATION)
    for verification, validity in check_verifications(verifications):
        with change_log.acquire_write_lock():
            # The user may have removed the namespace, or verified it again, during the check.
            if NamespaceVerification.objects.filter(pk=verification.pk, due_at=verification.due_at).exists():
                _record_validity(verification, validity)
    return len(verifications) == MAX_CONCURRENT_CHECKS


def _record_validity(verification: NamespaceVerification, validity: Validity) -> None:
    now = timezone.now()
    if validity is Validity.VALID:
        verification.verified_at, verification.failing_since = now, None
    elif validity is Validity.INVALID or _is_superseded_by_dns(verification):
        if verification.failing_since is None:
            verification.failing_since = now
            namespaces.notify_owner(verification, is_revoked=False)
        elif now - verification.failing_since >= GRACE_PERIOD:
            namespaces.revoke_verification("Plaza", verification)
            return
    # The jitter spreads checks over the day, within GitHub's hourly limit for anonymous requests.
    verification.due_at = now + MAX_CHECK_INTERVAL * random.uniform(0.5, 1)
    verification.save()


def _is_superseded_by_dns(verification: NamespaceVerification) -> bool:
    """Return True if `verification` uses a file, and another user's TXT record was found more recently.

    A domain's new owner need not run a website, so the file could otherwise stay unreachable indefinitely.
    """
    newer = NamespaceVerification.objects.exclude(user=verification.user).filter(
        method=VerificationMethod.DNS,
        namespace__in=names.get_enclosing_namespaces(verification.namespace),
        verified_at__gt=max(verification.verified_at, timezone.now() - 2 * MAX_CHECK_INTERVAL),
    )
    return verification.method == VerificationMethod.HTTP and newer.exists()
