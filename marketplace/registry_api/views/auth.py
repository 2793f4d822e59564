"""The endpoints of `mcp-publisher login`, and those that describe this registry."""

from datetime import datetime, timedelta
from importlib.metadata import version
from typing import Any

from django.conf import settings
from django.utils import timezone
from rest_framework.exceptions import NotAuthenticated, NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from marketplace.accounts.models import Scope
from marketplace.accounts.permissions import require_scope
from marketplace.accounts.rate_limits import consume_rate_limit, get_client_address
from marketplace.accounts.services import tokens
from marketplace.core.concurrency import release_request_thread
from marketplace.publishing.services.namespaces import VERIFICATION_LIMIT
from marketplace.publishing.verification import github, signatures
from marketplace.registry_api import authentication, serializers
from marketplace.registry_api.exceptions import InvalidLoginError
from marketplace.registry_api.views.base import RegistryView

LOGIN_SERIALIZERS: dict[str, Any] = {
    "github-at": serializers.GitHubLoginSerializer,
    "github-oidc": serializers.ActionsLoginSerializer,
    **dict.fromkeys(("dns", "http"), serializers.DomainLoginSerializer),
}
ACCOUNT_TOKEN_HINT = "Create a token at /account/tokens, and pass it to `mcp-publisher login github --token`."


class LoginView(RegistryView):
    permission_classes = ()

    def post(self, request: Request, method: str) -> Response:
        if method not in LOGIN_SERIALIZERS:
            raise NotFound(f"This registry does not support this login method. {ACCOUNT_TOKEN_HINT}")
        serializer = LOGIN_SERIALIZERS[method](data=self.get_body())
        if not serializer.is_valid():
            raise InvalidLoginError(f"Send a JSON object with a string for: {', '.join(serializer.fields)}.")
        token, expires_at = _issue_token(request, method, [text.strip() for text in serializer.validated_data.values()])
        return Response({"registry_token": token, "expires_at": int(expires_at.timestamp())})


class HealthView(RegistryView):
    def get(self, request: Request) -> Response:
        apps = settings.SOCIALACCOUNT_PROVIDERS.get("github", {}).get("APPS")
        return Response({"status": "ok", "github_client_id": apps[0]["client_id"] if apps else ""})


class PingView(RegistryView):
    def get(self, request: Request) -> Response:
        return Response({"pong": True})


class BuildInfoView(RegistryView):
    def get(self, request: Request) -> Response:
        return Response({"version": version("mcp-plaza"), "git_commit": "unknown", "build_time": "unknown"})


def _issue_token(request: Request, method: str, values: list[str]) -> tuple[str, datetime]:
    if method == "github-at" and values[0].startswith(tokens.TOKEN_PREFIX):
        token = tokens.verify_token(values[0])  # It is returned unchanged, so that revoking it also ends the login.
        require_scope(token, Scope.PUBLISH)
        return values[0], token.expires_at or timezone.now() + timedelta(days=365)
    if settings.PLAZA_PRIVATE:
        raise NotAuthenticated(f"This registry is private. {ACCOUNT_TOKEN_HINT}")
    consume_rate_limit(VERIFICATION_LIMIT, get_client_address(request))
    with release_request_thread(get_client_address(request)):
        if method == "github-at":
            grants = github.fetch_account_by_token(*values).grants
        elif method == "github-oidc":
            grants = github.verify_actions_token(*values)
        else:
            grants = [signatures.verify_signed_timestamp(method, *values)]
    return authentication.issue_registry_token(grants)
