from typing import Any

from django.db.models import Q, QuerySet
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from marketplace.registry_api import serializers
from marketplace.registry_api.pagination import ServerPagination
from marketplace.registry_api.selectors import filter_updated_since
from marketplace.registry_api.views.base import RegistryView
from registry.catalog.models import Release


class ServerListView(RegistryView):
    pagination_class = ServerPagination

    def get(self, request: Request, **kwargs: str) -> Response:
        parameters = _parse_parameters(request, serializers.ListParametersSerializer)
        self.query, self.page_size = parameters["query"], parameters["page_size"]
        is_mirror = request.query_params.get("as") == "stored"
        releases = self.scope.get_releases(self.query.include_deleted, self.query.version)
        if parameters["since"]:
            releases = filter_updated_since(releases, parameters["since"], is_mirror)
        if is_mirror and not self.scope.profile:
            self.serializer_class, releases = serializers.StoredRecordSerializer, releases.defer(None)
        return self.get_paginated_response(self.get_serializer(self.paginate_queryset(releases), many=True).data)

    def filter_by_name(self, releases: QuerySet[Release]) -> QuerySet[Release]:
        matches = Q(server__name__icontains=self.query.search)
        if self.scope.profile:
            matches |= Q(server__description__icontains=self.query.search)
        return releases.filter(matches) if self.query.search else releases


class VersionView(RegistryView):
    """One version of a server, or all of them if the URL has no `version`."""

    def get(self, request: Request, name: str, version: str = "", **kwargs: str) -> Response:
        include_deleted = _parse_parameters(request, serializers.VersionParametersSerializer)["include_deleted"]
        releases = self.scope.get_releases(bool(include_deleted), version).filter(server__name=name)
        records = self.get_serializer(releases.order_by("-published_at", "-id"), many=True).data
        if not records:
            raise NotFound(f"Server not found: {name} {version}" if version else f"Server not found: {name}")
        return Response(records[0] if version else {"servers": records, "metadata": {"count": len(records)}})


def _parse_parameters(request: Request, serializer_class: Any) -> dict[str, Any]:
    serializer = serializer_class(data={name: value for name, value in request.query_params.items() if value})
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data
