"""Checks whether a stored namespace verification still holds. It reads DNS, websites and GitHub, and writes nothing."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from enum import Enum, auto

from django.utils import timezone

from marketplace.publishing.exceptions import VerificationError, VerificationUnavailableError
from marketplace.publishing.models import NamespaceVerification, VerificationMethod
from marketplace.publishing.verification import domains, github

MAX_CONCURRENT_CHECKS = 20
# GitHub reveals an organization's owners only to a member's token, which is not stored.
ORGANIZATION_LIFETIME = timedelta(days=90)


class Validity(Enum):
    VALID = auto()
    INVALID = auto()
    UNKNOWN = auto()


def check_verifications(verifications: Sequence[NamespaceVerification]) -> list[tuple[NamespaceVerification, Validity]]:
    """Load `verifications` with their `user`. `challenge` is set on the valid ones, but not saved."""
    with ThreadPoolExecutor(MAX_CONCURRENT_CHECKS) as executor:
        return list(zip(verifications, executor.map(_check_verification, verifications), strict=True))


def _check_verification(verification: NamespaceVerification) -> Validity:
    check = _check_github if verification.method == VerificationMethod.GITHUB else _check_domain
    try:
        return check(verification)
    except VerificationUnavailableError:
        return Validity.UNKNOWN
    except VerificationError:
        return Validity.INVALID


def _check_domain(verification: NamespaceVerification) -> Validity:
    domain = domains.reverse_labels(verification.namespace)
    try:
        lines = domains.fetch_records(domain, verification.method, domains.CHALLENGE_FILE)
    except VerificationUnavailableError:
        is_file = verification.method == VerificationMethod.HTTP
        if is_file and not any(domains.query_dns(domain, record_type) for record_type in ("A", "AAAA")):
            return Validity.INVALID
        raise
    for challenge in (domains.derive_challenge(verification.user, domain), verification.challenge):
        if challenge and challenge in lines:
            verification.challenge = challenge
            return Validity.VALID
    return Validity.INVALID


def _check_github(verification: NamespaceVerification) -> Validity:
    login = verification.namespace.rpartition(".")[2]
    if verification.github_id is not None:
        account = github.fetch_public_account(f"user/{verification.github_id}")
        if account.get("login", "").lower() == login:
            return Validity.VALID
        if not account or github.fetch_public_account(f"users/{login}").get("type") != "Organization":
            return Validity.INVALID
    return Validity.INVALID if timezone.now() - verification.verified_at >= ORGANIZATION_LIFETIME else Validity.UNKNOWN
