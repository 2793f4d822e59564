from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from django.http import HttpResponseBase
from django.utils.cache import get_conditional_response
from django.utils.translation import gettext as _
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from marketplace.accounts.api.views import TokenAPIView
from marketplace.accounts.models import Scope, Token
from marketplace.core.api.exceptions import ErrorSerializer
from marketplace.core.http import get_site_origin
from marketplace.profiles.api import serializers
from marketplace.profiles.api.etags import compute_sync_etag
from marketplace.profiles.api.serializers import ProfileListSerializer, ProfileSettingsSerializer, RemovalSerializer
from marketplace.profiles.exceptions import ProfileError
from marketplace.profiles.host_export import build_selections
from marketplace.profiles.models import DEFAULT_PROFILE_NAME, Profile, ProfileServer
from marketplace.profiles.services import approvals, profiles
from registry.hosts.exports import export_servers
from registry.hosts.loader import find_host
from registry.hosts.messages import ConfigError

ERRORS = dict.fromkeys((400, 401, 403, 404), ErrorSerializer)
PROFILE_RESPONSES = {200: serializers.ProfileSerializer, **ERRORS}
SERVER_RESPONSES = {200: serializers.ProfileServerSerializer, **ERRORS}


@extend_schema(tags=["profiles"])
class BaseProfileView(TokenAPIView):
    read_scopes: Sequence[Scope] = (Scope.READ, Scope.SYNC)
    write_scopes = (Scope.SYNC,)

    def handle_exception(self, exc: Exception) -> Response:
        return super().handle_exception(ProfileError(exc.message.translate(_)) if isinstance(exc, ConfigError) else exc)

    def validate_body(self, serializer_class: type[Serializer], partial: bool = False) -> dict[str, Any]:
        serializer = serializer_class(data=self.request.data or {}, partial=partial)
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data

    def serialize_profile(self, profile: Profile) -> dict[str, Any]:
        return serializers.ProfileSerializer(profile, context=_build_profile_context([profile])).data

    def serialize_entry(self, entry: ProfileServer) -> dict[str, Any]:
        return serializers.ProfileServerSerializer(entry, context={"site_url": get_site_origin(self.request)}).data


def _build_profile_context(own_profiles: Iterable[Profile]) -> dict[str, Any]:
    server_names, entries = defaultdict(list), ProfileServer.objects.filter(profile__in=own_profiles).order_by("key")
    for profile_id, name in entries.values_list("profile", "server__name"):
        server_names[profile_id].append(name)
    return {"server_names": server_names}


class ProfileListView(BaseProfileView):
    @extend_schema(
        summary="List profiles", operation_id="profiles_list", responses={200: ProfileListSerializer, **ERRORS}
    )
    def get(self, request: Request) -> Response:
        profiles.get_profile(self.user, DEFAULT_PROFILE_NAME)  # Creates it if it is missing.
        results = list(self.user.profiles.order_by("name"))
        body = {"count": len(results), "results": results}
        return Response(ProfileListSerializer(body, context=_build_profile_context(results)).data)

    @extend_schema(
        summary="Create a profile",
        request=ProfileSettingsSerializer,
        responses={201: serializers.ProfileSerializer, **ERRORS},
    )
    def post(self, request: Request) -> Response:
        profile = profiles.create_profile(self.user, **self.validate_body(ProfileSettingsSerializer))
        return Response(self.serialize_profile(profile), status=201)


class ProfileDetailView(BaseProfileView):
    @extend_schema(summary="Get a profile", responses=PROFILE_RESPONSES)
    def get(self, request: Request, profile: str) -> Response:
        return Response(self.serialize_profile(profiles.get_profile(self.user, profile)))

    @extend_schema(summary="Update a profile", request=ProfileSettingsSerializer, responses=PROFILE_RESPONSES)
    def patch(self, request: Request, profile: str) -> Response:
        instance = profiles.get_profile(self.user, profile)
        profiles.update_profile(instance, **self.validate_body(ProfileSettingsSerializer, partial=True))
        return Response(self.serialize_profile(instance))

    @extend_schema(summary="Delete a profile", responses={204: None, **ERRORS})
    def delete(self, request: Request, profile: str) -> Response:
        profiles.delete_profile(profiles.get_profile(self.user, profile))
        return Response(status=204)


class ProfileServerView(BaseProfileView):
    @extend_schema(summary="Get a server of a profile", responses=SERVER_RESPONSES)
    def get(self, request: Request, profile: str, name: str) -> Response:
        entry = approvals.get_enabled_entry(profiles.get_profile(self.user, profile), name)
        return Response(self.serialize_entry(entry))

    @extend_schema(
        summary="Add a server to a profile, or change its settings",
        description="Creates the profile if it is missing. The body is optional. A pending change is never approved.",
        request=serializers.ProfileServerSettingsSerializer,
        responses={201: serializers.ProfileServerSerializer, **SERVER_RESPONSES},
    )
    def put(self, request: Request, profile: str, name: str) -> Response:
        settings = self.validate_body(serializers.ProfileServerSettingsSerializer)
        entry, is_added = profiles.add_server(self.user, profile, profiles.get_server(name), **settings)
        entry = approvals.get_enabled_entry(entry.profile, name)
        return Response(self.serialize_entry(entry), status=201 if is_added else 200)

    @extend_schema(summary="Disable a server", parameters=[RemovalSerializer], responses={204: None, **ERRORS})
    def delete(self, request: Request, profile: str, name: str) -> Response:
        query = RemovalSerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        service = profiles.remove_server if query.validated_data["forget"] else profiles.disable_server
        service(profiles.get_profile(self.user, profile), profiles.get_server(name))
        return Response(status=204)


class ApprovalView(BaseProfileView):
    @extend_schema(
        summary="Approve a pending change",
        request=serializers.ApprovalSerializer,
        responses={409: ErrorSerializer, **SERVER_RESPONSES},
    )
    def post(self, request: Request, profile: str, name: str) -> Response:
        change_id = self.validate_body(serializers.ApprovalSerializer)["id"]
        entry = approvals.approve_change(profiles.get_profile(self.user, profile), name, change_id)
        return Response(self.serialize_entry(entry))


class SyncView(BaseProfileView):
    read_scopes = (Scope.SYNC,)

    @extend_schema(
        summary="Get the approved state of a profile's enabled servers",
        parameters=[
            OpenApiParameter("profile", str, default=DEFAULT_PROFILE_NAME),
            OpenApiParameter("host", str, description="Adds `config`, the text for this host's config file."),
            OpenApiParameter("listings", bool, description="Adds `listing`, each server's approved capabilities."),
        ],
        responses={200: serializers.SyncSerializer, 304: None, **ERRORS},
    )
    def get(self, request: Request) -> HttpResponseBase:
        query, site_url = request.query_params, get_site_origin(request)
        profile = profiles.get_profile(self.user, query.get("profile") or DEFAULT_PROFILE_NAME)
        host = find_host(query["host"]) if query.get("host") else None
        include_capabilities = query.get("listings", "").lower() in ("1", "true")
        # Computed before the body is read, so a change in between costs one more full response but is never missed.
        etag = compute_sync_etag(profile, site_url, host and host.id, include_capabilities)
        response = get_conditional_response(request, etag)
        if response is None:
            entries = profile.entries.with_pins()
            entries = entries if include_capabilities else entries.defer_capabilities()
            body = {"profile": profile, "count": len(entries), "servers": entries}
            if host:
                export = export_servers(host, build_selections(entries, site_url))
                body["config"] = export.text
                body["skipped"] = {name: message.translate(_) for name, message in export.skipped.items()}
            context = {"site_url": site_url, "include_capabilities": include_capabilities}
            response = Response(serializers.SyncSerializer(body, context=context).data)
        response["ETag"] = etag
        if isinstance(request.auth, Token) and request.auth.expires_at:
            response["Plaza-Token-Expires"] = request.auth.expires_at.isoformat()
        return response
