import base64
from contextlib import suppress
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from typing import Any

import orjson
from rest_framework import serializers

from marketplace.publishing.validation.issues import SCHEMA_RULE, Issue
from marketplace.registry_api.normalization import normalize_document
from registry.catalog import serializers as records
from registry.catalog.models import Lifecycle, Release
from registry.protocol.json_types import Json
from registry.search.query import MAX_QUERY_LENGTH

MAX_PAGE_SIZE = 100
TAKEDOWN_MESSAGE = "Removed by a moderator."


@dataclass(frozen=True)
class ServerQuery:
    """The filters and position of a list. A cursor encodes both, because VS Code omits `search` on later pages."""

    search: str = ""
    version: str = ""
    updated_since: str = ""
    include_deleted: bool = False
    after_rank: int = -1  # -1 if the list is ordered by name.
    after_name: str = ""
    after_version: str = ""

    @classmethod
    def from_cursor(cls, cursor: str) -> "ServerQuery":
        with suppress(ValueError, TypeError):
            values = orjson.loads(base64.urlsafe_b64decode(cursor + "=="))
            if list(map(type, values)) == list(map(type, astuple(cls()))) and -1 <= cls(*values).after_rank < 2**31:
                return cls(*values)
        raise serializers.ValidationError("cursor must be the nextCursor of a previous page.")

    def encode_cursor(self) -> str:
        return base64.urlsafe_b64encode(orjson.dumps(astuple(self))).decode().rstrip("=")

    def parse_updated_since(self) -> datetime:
        with suppress(ValueError, OverflowError):
            # The plus sign of a UTC offset arrives as a space unless it was percent-encoded.
            if (since := datetime.fromisoformat(self.updated_since.upper().replace(" ", "+"))).tzinfo:
                return since.astimezone(UTC)
        raise serializers.ValidationError("updated_since must be an RFC 3339 time, such as 2026-01-31T12:00:00Z.")


class ParameterField(serializers.Field):
    """Unlike `CharField`, keeps whitespace and leaves NUL characters to the serializer's own message."""

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.fail("required")
        return data


class VersionParametersSerializer(serializers.Serializer):
    include_deleted = ParameterField(default="")

    def validate_include_deleted(self, text: str) -> bool | None:
        if text.lower() not in ("", "true", "1", "false", "0"):
            raise serializers.ValidationError("include_deleted must be true or false.")
        return text.lower() in ("true", "1") if text else None


class ListParametersSerializer(VersionParametersSerializer):
    """Validates to `query` and `page_size`. The filters of a `cursor` replace those in the other parameters."""

    search = ParameterField(default="")
    version = ParameterField(default="")
    updated_since = ParameterField(default="")
    cursor = ParameterField(default="")
    limit = ParameterField(default="30")

    def validate_limit(self, text: str) -> int:
        """The generic specification sets no maximum, so a larger limit is clamped."""
        if not (text.isascii() and text.isdigit() and text.strip("0")):
            raise serializers.ValidationError("limit must be a whole number, 1 or more.")
        return min(int(text.lstrip("0")[:4]), MAX_PAGE_SIZE)

    def validate(self, attrs: Json) -> Json:
        since_text, include_deleted = attrs["updated_since"], attrs["include_deleted"]
        query = ServerQuery(attrs["search"].strip(), attrs["version"], since_text, bool(since_text or include_deleted))
        if attrs["cursor"]:
            query = ServerQuery.from_cursor(attrs["cursor"])
        elif since_text and include_deleted is False:
            raise serializers.ValidationError("include_deleted cannot be false if updated_since is set.")
        if any(isinstance(value, str) and ("\0" in value or len(value) > MAX_QUERY_LENGTH) for value in astuple(query)):
            message = f"A parameter has a NUL byte, or more than {MAX_QUERY_LENGTH:,} characters."
            raise serializers.ValidationError(message)
        since = query.parse_updated_since() if query.updated_since else None
        return {"query": query, "page_size": attrs["limit"], "since": since}


class GitHubLoginSerializer(serializers.Serializer):
    github_token = ParameterField()


class ActionsLoginSerializer(serializers.Serializer):
    oidc_token = ParameterField()


class DomainLoginSerializer(serializers.Serializer):
    domain = ParameterField()
    timestamp = ParameterField()
    signed_timestamp = ParameterField()


class IssueSerializer(serializers.Serializer):
    type = serializers.SerializerMethodField()
    path = serializers.CharField()
    message = serializers.CharField()
    severity = serializers.CharField()
    reference = serializers.CharField(source="rule")

    def get_type(self, issue: Issue) -> str:
        return "schema" if issue.rule == SCHEMA_RULE else "semantic"


class RecordSerializer(serializers.Serializer):
    """A release in the official registry's format. A hidden server's release becomes a tombstone."""

    server = serializers.SerializerMethodField()
    _meta = serializers.SerializerMethodField("get_meta")

    def get_server(self, release: Release) -> Json:
        if release.server.hidden:
            return {"name": release.server.name, "description": TAKEDOWN_MESSAGE, "version": release.version}
        return normalize_document(orjson.loads(release.document))

    def get_meta(self, release: Release) -> Json:
        server, is_pinned = release.server, bool(self.context["view"].scope.profile)
        official = records.build_official_meta(release, is_latest=is_pinned or release.pk == server.latest_id)
        if server.hidden:
            official |= {"status": Lifecycle.DELETED, "statusMessage": TAKEDOWN_MESSAGE}
            official["statusChangedAt"] = release.updated_at
            return {records.OFFICIAL_META_KEY: official, records.CATALOG_META_KEY: {"withheld": True}}
        observed: Json = {"status": server.status, "uptime": server.uptime, "toolCount": server.tool_count}
        observed |= {"tokenCost": server.token_cost, "observedAt": server.checked_at, "category": server.category}
        return {records.OFFICIAL_META_KEY: official, records.OBSERVED_META_KEY: observed}


class StoredRecordSerializer(RecordSerializer):
    """`as=stored`: the record as `plaza export` writes it, for mirrors."""

    def to_representation(self, instance: Release) -> Any:
        if instance.server.hidden:
            return super().to_representation(instance)
        return orjson.Fragment(records.serialize_record(instance, instance.server, with_observed=False))
