"""Verifies `io.github.*` namespaces with a GitHub token or a GitHub Actions identity token."""

import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import jwt
from django.conf import settings
from django.utils.translation import gettext as _

from marketplace.accounts.services.tokens import TOKEN_PREFIX
from marketplace.publishing.exceptions import VerificationError, VerificationUnavailableError
from marketplace.publishing.models import VerificationMethod
from marketplace.publishing.permissions import Grant
from registry.monitor.allowlist import get_site_allowlist
from registry.protocol.http.client import send_request
from registry.protocol.result import RequestError

API_URL = "https://api.github.com"
ACTIONS_ISSUER = "https://token.actions.githubusercontent.com"
TIMEOUT_SECONDS = 10
PAGE_SIZE, MAX_PAGES = 100, 5


@dataclass(frozen=True)
class GitHubAccount:
    id: int
    login: str
    owned_organizations: tuple[str, ...] = ()

    @property
    def grants(self) -> list[Grant]:
        return _build_grants([self.login, *self.owned_organizations])


def fetch_account_by_token(token: str) -> GitHubAccount:
    if token.startswith(TOKEN_PREFIX) or not re.fullmatch(r"[!-~]{1,1000}", token):
        raise VerificationError(_("This is not a GitHub token."))
    if not (user := _fetch_json(f"{API_URL}/user", token)):
        raise VerificationError(_("GitHub rejected the token."))
    # GitHub denies this request to a token without read:org, which still verifies its own user.
    memberships = _fetch_all_pages(f"{API_URL}/user/memberships/orgs", token, state="active")
    organizations = tuple(item["organization"]["login"] for item in memberships if item["role"] == "admin")
    return GitHubAccount(user["id"], user["login"], organizations)


def fetch_account_by_id(github_id: str) -> GitHubAccount:
    """Fetch the current login, because the one stored at sign-in may since have been reassigned."""
    if not (user := _fetch_json(f"{API_URL}/user/{github_id}")):
        raise VerificationError(_("Enter a GitHub token."))
    return GitHubAccount(user["id"], user["login"])


def fetch_public_account(path: str) -> dict[str, Any]:
    """Return {} if the account does not exist. Raises `VerificationUnavailableError` for any other error."""
    return _fetch_json(f"{API_URL}/{path}", denial_statuses=(404,)) or {}


def fetch_owner_ids(grant: Grant, account: GitHubAccount, token: str) -> set[int]:
    """Return the IDs of the current owners of the namespace in `grant`. Empty if GitHub denies the request."""
    login = grant.namespace.rpartition(".")[2]
    if login == account.login.lower():
        return {account.id}
    return {owner["id"] for owner in _fetch_all_pages(f"{API_URL}/orgs/{login}/members", token, role="admin")}


def verify_actions_token(token: str) -> list[Grant]:
    """The audience must be this site, so that a token sent to another registry cannot be replayed here."""
    try:
        key_id = jwt.get_unverified_header(token).get("kid", "")
        key = jwt.PyJWKSet.from_dict(_fetch_json(f"{ACTIONS_ISSUER}/.well-known/jwks") or {})[key_id]
        options: Any = {"require": ["exp", "repository_owner"]}
        audience = settings.SITE_URL.lower()
        claims = jwt.decode(token, key, ["RS256"], options, audience=audience, issuer=ACTIONS_ISSUER, leeway=30)
    except (jwt.PyJWTError, KeyError) as error:
        message = _("This is not a valid GitHub Actions token for the audience %(url)s.")
        raise VerificationError(message % {"url": settings.SITE_URL}) from error
    return _build_grants([claims["repository_owner"]])


def _build_grants(logins: list[str]) -> list[Grant]:
    valid_logins = [login.lower() for login in logins if re.fullmatch(r"[A-Za-z0-9-]+", login)]
    if not valid_logins:
        raise VerificationError(_("The GitHub name can contain only letters, digits and hyphens."))
    return [Grant(f"io.github.{login}", VerificationMethod.GITHUB) for login in valid_logins]


def _fetch_all_pages(url: str, token: str, **query: Any) -> list[Any]:
    items: list[Any] = []
    for page in range(1, MAX_PAGES + 1):
        items += _fetch_json(url, token, per_page=PAGE_SIZE, page=page, **query) or []
        if len(items) < page * PAGE_SIZE:
            break
    return items


def _fetch_json(url: str, token: str = "", denial_statuses: Container[int] = (401, 403, 404), **query: Any) -> Any:
    """Return None for `denial_statuses`. Raises `VerificationUnavailableError` for a rate limit or any other error."""
    options: Any = {"allowlist": get_site_allowlist(), "timeout": TIMEOUT_SECONDS, "follow_redirects": False}
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        response = send_request("GET", url, headers=headers, params=query, **options)
        if response.status_code == 200:
            return response.json()
        # GitHub also reports its rate limits with 403.
        is_rate_limited = response.headers.get("X-RateLimit-Remaining") == "0" or "Retry-After" in response.headers
        if response.status_code in denial_statuses and not is_rate_limited:
            return None
        raise ValueError(f"HTTP {response.status_code}")
    except (RequestError, ValueError) as error:
        raise VerificationUnavailableError(_("The request to GitHub failed: %(cause)s") % {"cause": error}) from error
