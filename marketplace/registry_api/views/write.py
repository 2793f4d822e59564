from typing import Any

from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from marketplace.accounts.authentication import TokenAuthentication
from marketplace.accounts.models import Scope
from marketplace.publishing.exceptions import PublishingError
from marketplace.publishing.permissions import require_manage_permission
from marketplace.publishing.services import releases, servers
from marketplace.publishing.validation import documents
from marketplace.publishing.validation.issues import Issue
from marketplace.registry_api.authentication import get_publisher
from marketplace.registry_api.exceptions import ImmutableReleaseError
from marketplace.registry_api.serializers import IssueSerializer
from marketplace.registry_api.views.base import RegistryView
from marketplace.registry_api.views.read import VersionView
from registry.catalog.models import Lifecycle, Release, Server
from registry.catalog.selectors import get_visible_server
from registry.protocol.json_types import Json


class PublishView(RegistryView):
    def post(self, request: Request) -> Response:
        publisher, allow_identical = get_publisher(request), request.query_params.get("identical") == "accept"
        release, is_new = releases.publish_release(publisher, self.get_body(), allow_identical=allow_identical)
        return Response(_serialize_releases(self, [release])[0] | ({} if is_new else {"alreadyPublished": True}))


class ValidateView(RegistryView):
    authentication_classes = (TokenAuthentication,)
    permission_classes = ()

    def post(self, request: Request) -> Response:
        document = self.get_body()
        issues = documents.collect_errors(document)
        if not issues and request.query_params.get("as") == "publisher":
            issues = _check_as_publisher(request, document)
        if is_valid := all(issue.severity != "error" for issue in issues):
            issues += documents.collect_warnings(document)
        return Response({"valid": is_valid, "issues": IssueSerializer(issues, many=True).data})


class StatusView(RegistryView):
    def patch(self, request: Request, name: str, version: str | None = None) -> Response:
        changed = servers.set_status(get_publisher(request), _get_server(name), self.get_body(), version)
        records = _serialize_releases(self, changed)
        return Response(records[0] if version else {"updatedCount": len(records), "servers": records})


class WritableVersionView(VersionView):
    def put(self, request: Request, name: str, version: str) -> Response:
        require_manage_permission(get_publisher(request), _get_server(name))
        raise ImmutableReleaseError

    def delete(self, request: Request, name: str, version: str) -> Response:
        publisher, server = get_publisher(request), _get_server(name)
        require_manage_permission(publisher, server)
        if not self.scope.get_releases(version=version).filter(server=server).exists():
            raise NotFound(f"Server not found: {name} {version}")
        changed = servers.set_status(publisher, server, {"status": Lifecycle.DELETED}, version)
        return Response(_serialize_releases(self, changed)[0])


def _check_as_publisher(request: Any, document: Json) -> list[Issue]:
    """Check the name and the version of a valid `document` for the user of the request's token."""
    warnings = ["The name and the version were not checked, because that requires a token with the “publish” scope."]
    if request.auth and Scope.PUBLISH in request.auth.scopes:
        allow_identical = request.query_params.get("identical") == "accept"
        try:
            warnings = releases.check_publication(get_publisher(request), document, allow_identical=allow_identical)
        except PublishingError as error:
            return [Issue("", str(error), "refused")]
    return [Issue("", warning, "advice", "warning") for warning in warnings]


def _get_server(name: str) -> Server:
    if server := get_visible_server(name, include_hidden=True):
        return server
    raise NotFound(f"Server not found: {name}")


def _serialize_releases(view: RegistryView, changed: list[Release]) -> Any:
    stored = view.scope.get_releases(include_deleted=True).filter(pk__in=[release.pk for release in changed])
    return view.get_serializer(stored.order_by("-published_at"), many=True).data
