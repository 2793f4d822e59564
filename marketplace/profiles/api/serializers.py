from typing import Any

import orjson
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.fields import SkipField

from marketplace.profiles.models import Profile, ProfileServer
from marketplace.profiles.services.approvals import PendingChange, get_pending_change
from registry.hosts.values import Value


class StrictSerializer(serializers.Serializer):
    def to_internal_value(self, data: Any) -> Any:
        # Otherwise a request with a misspelled `disabled_tools` would appear to succeed.
        if isinstance(data, dict) and data.keys() - self.fields.keys():
            raise serializers.ValidationError({"detail": [f"The body accepts only: {', '.join(self.fields)}."]})
        return super().to_internal_value(data)


class ToolNameField(serializers.CharField):
    """Accepts any string unchanged, including NUL, since a server may name a tool anything."""

    def __init__(self) -> None:
        super().__init__(trim_whitespace=False, allow_blank=True)
        self.validators = []


class TextValueField(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        return str(data).lower() if isinstance(data, bool) else super().to_internal_value(data)


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]})
class InputValueField(serializers.Field):
    """A string, or a list of strings for a repeated input."""

    def to_internal_value(self, data: Any) -> Value:
        field = TextValueField(allow_blank=True)
        return (serializers.ListField(child=field) if isinstance(data, list) else field).run_validation(data)

    def to_representation(self, value: Value) -> Value:
        return value


class StoredJsonField(serializers.DictField):
    def to_representation(self, value: Any) -> Any:
        return orjson.Fragment(value)  # The renderer embeds the stored text without parsing it.


class CapabilitiesField(StoredJsonField):
    def get_attribute(self, instance: ProfileServer) -> Any:
        if not self.context.get("include_capabilities"):
            raise SkipField
        return instance.snapshot.content if instance.snapshot else None


class AbsoluteUrlField(serializers.CharField):
    def to_representation(self, value: Any) -> str:
        return self.context["site_url"] + value.get_absolute_url()


class ProfileServerSettingsSerializer(StrictSerializer):
    way = serializers.CharField(
        source="connection_id", required=False, allow_blank=True, help_text="A connection id; empty for a working one."
    )
    values = serializers.DictField(child=InputValueField(), required=False, help_text="Values of non-secret inputs.")
    disabled_tools = serializers.ListField(child=ToolNameField(), required=False)


class RemovalSerializer(serializers.Serializer):
    forget = serializers.BooleanField(default=False, help_text="Also delete its pins, values and disabled tools.")


class ApprovalSerializer(StrictSerializer):
    id = serializers.CharField(help_text="The id of the pending change that the owner reviewed.")


class ProfileSettingsSerializer(StrictSerializer):
    name = serializers.CharField(max_length=100)
    description = serializers.CharField(max_length=300, required=False, allow_blank=True)
    pause_when_down = serializers.BooleanField(required=False)


class ProfileSerializer(serializers.Serializer):
    name = serializers.CharField()
    description = serializers.CharField()
    pause_when_down = serializers.BooleanField()
    shared = serializers.BooleanField(source="is_shared", read_only=True)
    servers = serializers.SerializerMethodField()

    def get_servers(self, profile: Profile) -> list[str]:
        return self.context["server_names"][profile.pk]


class ProfileListSerializer(serializers.Serializer):
    count = serializers.IntegerField()
    results = ProfileSerializer(many=True)


class PendingChangeSerializer(serializers.Serializer):
    id = serializers.CharField()
    version = serializers.CharField(source="release.version")
    summary = serializers.ListField(child=serializers.CharField())
    url = AbsoluteUrlField(source="entry", help_text="The page with the full diff.")

    def get_attribute(self, instance: Any) -> PendingChange | None:
        return get_pending_change(instance)


class ProfileServerSerializer(serializers.Serializer):
    name = serializers.CharField(source="server.name")
    key = serializers.CharField(help_text="The name in host config files.")
    title = serializers.CharField(source="server.title")
    version = serializers.CharField(source="release.version")
    status = serializers.CharField()
    server = StoredJsonField(source="release.document", help_text="The approved server.json.")
    way = serializers.CharField(source="connection_id", allow_blank=True)
    values = serializers.DictField(child=InputValueField())
    disabled_tools = serializers.ListField(child=serializers.CharField())
    paused = serializers.BooleanField(source="is_paused", help_text="If true, the server must not be synced to a host.")
    pause_reason = serializers.CharField(allow_blank=True)
    snapshot = serializers.CharField(source="snapshot.digest", allow_null=True, help_text="The digest of `listing`.")
    imported = serializers.BooleanField(source="is_imported", help_text="`listing` was imported, and may lack fields.")
    pending = PendingChangeSerializer(allow_null=True)
    listing = CapabilitiesField(required=False, allow_null=True)


class SyncedProfileSerializer(serializers.Serializer):
    name = serializers.CharField()
    url = AbsoluteUrlField(source="*")


class SyncSerializer(serializers.Serializer):
    profile = SyncedProfileSerializer()
    count = serializers.IntegerField()
    servers = ProfileServerSerializer(many=True)
    config = serializers.CharField(required=False, help_text="The text for the host's config file.")
    skipped = serializers.DictField(child=serializers.CharField(), required=False, help_text="Why `config` omits them.")
