from typing import Any

import orjson
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.utils.urls import replace_query_param

from marketplace.servers.presenters import labels
from registry.catalog.categories import Category
from registry.catalog.models import Server
from registry.catalog.snapshot_cache import get_cached_snapshot
from registry.monitor.models import Endpoint
from registry.monitor.selectors import history
from registry.monitor.selectors.connection_status import get_unmonitored_endpoints
from registry.search.query import FILTERS, Results, ToolResults
from registry.search.selectors import attach_servers


class EncodedListField(serializers.ListField):
    """Passes an `orjson.Fragment` to the renderer, so that megabytes of stored JSON are not parsed per request."""

    def to_representation(self, data: Any) -> Any:
        return data


class CapabilityListField(EncodedListField):
    child = serializers.DictField()

    def __init__(self, list_key: str) -> None:
        super().__init__()
        self.list_key = list_key

    def get_attribute(self, instance: Server) -> Any:
        return get_cached_snapshot(instance.snapshot).serialize_list(self.list_key)


class CursorUrlField(serializers.URLField):
    def to_representation(self, value: str) -> Any:
        return replace_query_param(self.context["request"].build_absolute_uri(), "cursor", value) if value else None


class ServerSerializer(serializers.Serializer):
    name = serializers.CharField()
    title = serializers.CharField()
    description = serializers.CharField()
    version = serializers.CharField()
    category = serializers.ChoiceField(Category.values)
    tags = serializers.ListField(child=serializers.CharField())
    ways = serializers.ListField(
        source="connection_types", child=serializers.CharField(), help_text="Its transports and package types."
    )
    lifecycle = serializers.CharField(help_text="`active` or `deprecated`.")
    status = serializers.ChoiceField(FILTERS["status"])
    status_reason = serializers.CharField(source="error_message")
    down_endpoint_count = serializers.IntegerField(help_text="`status` is the best endpoint's, so others may be down.")
    checked_at = serializers.DateTimeField(allow_null=True)
    tool_count = serializers.IntegerField(allow_null=True, help_text="Null until its capabilities are known.")
    prompt_count = serializers.IntegerField(allow_null=True)
    resource_count = serializers.IntegerField(allow_null=True)
    token_cost = serializers.IntegerField(allow_null=True, help_text="Estimated tokens of its tools. Null if unknown.")
    popularity = serializers.IntegerField(help_text="The number of users who added it to a profile.")


class ServerHitSerializer(ServerSerializer):
    matched_tools = serializers.SerializerMethodField()
    copies = serializers.SerializerMethodField(help_text="The number of near-duplicates collapsed into this result.")

    def get_matched_tools(self, server: Server) -> list[str]:
        return list(self.context["hits"][server.pk].tools)

    def get_copies(self, server: Server) -> int:
        return self.context["hits"][server.pk].duplicate_count


class ServerPageSerializer(serializers.Serializer):
    count = serializers.IntegerField()
    next = CursorUrlField(source="next_cursor", allow_null=True)
    results = serializers.SerializerMethodField()
    counts = serializers.DictField(
        source="facet_counts",
        child=serializers.DictField(child=serializers.IntegerField()),
        help_text="The number of results for each value of each filter.",
    )
    corrected = serializers.CharField(source="corrected_query", help_text="The corrected query, if `q` had a typo.")
    indexing = serializers.IntegerField(source="unindexed_count", help_text="Servers not yet indexed. Usually 0.")

    @extend_schema_field(ServerHitSerializer(many=True))
    def get_results(self, page: Results) -> Any:
        servers = [server for _, server in attach_servers(page.hits)]
        return ServerHitSerializer(servers, many=True, context={"hits": {hit.id: hit for hit in page.hits}}).data


class ToolHitSerializer(serializers.Serializer):
    name = serializers.CharField(source="hit.name")
    description = serializers.CharField(source="hit.description")
    server = ServerSerializer()


class ToolPageSerializer(serializers.Serializer):
    count = serializers.IntegerField(help_text="A lower bound, which may increase on later pages.")
    indexing = serializers.IntegerField(source="unindexed_count", help_text="Servers not yet indexed. Usually 0.")
    next = CursorUrlField(source="next_cursor", allow_null=True)
    results = serializers.SerializerMethodField()

    @extend_schema_field(ToolHitSerializer(many=True))
    def get_results(self, page: ToolResults) -> Any:
        rows = [{"hit": hit, "server": server} for hit, server in attach_servers(page.hits)]
        return ToolHitSerializer(rows, many=True).data


class SimilarServersSerializer(serializers.Serializer):
    results = ServerSerializer(many=True)


class ObservationSerializer(serializers.Serializer):
    by = serializers.SerializerMethodField(help_text="The source of imported capabilities. Null for a local probe.")
    at = serializers.DateTimeField(source="observed_at", allow_null=True)

    def get_attribute(self, instance: Server) -> Server | None:
        return instance if instance.snapshot_id else None

    def get_by(self, server: Server) -> str | None:
        return server.snapshot_source or None


class LastErrorSerializer(serializers.Serializer):
    status = serializers.CharField(source="last_error_status", help_text="`down`, `degraded` or `throttled`.")
    cause = serializers.CharField(source="last_error_code")
    reason = serializers.CharField(source="last_error_message")
    since = serializers.DateTimeField(source="last_error_since", help_text="When probes began to have this status.")

    def get_attribute(self, instance: dict[str, Endpoint]) -> Endpoint | None:
        return instance["endpoint"] if instance["endpoint"].last_error_status else None


class EndpointSerializer(serializers.Serializer):
    kind = serializers.CharField(source="endpoint.kind", help_text="`remote` or `package`.")
    address = serializers.CharField(source="endpoint.address")
    status = serializers.ChoiceField(FILTERS["status"], source="endpoint.status")
    reason = serializers.CharField(source="endpoint.error_message")
    checked_at = serializers.DateTimeField(source="endpoint.checked_at", allow_null=True)
    latency_ms = serializers.IntegerField(source="endpoint.latency_ms", allow_null=True)
    auth = serializers.CharField(source="endpoint.required_auth", help_text="Has the values of the server's `auth`.")
    uptime = serializers.FloatField(source="totals.uptime", allow_null=True, help_text="30 days. Null for a package.")
    probe_count = serializers.IntegerField(source="totals.probe_count", help_text="Conclusive probes, 30 days.")
    failed_probe_count = serializers.IntegerField(source="totals.failed_probe_count")
    last_error = LastErrorSerializer(allow_null=True, help_text="From the last probe, even if `status` is unchanged.")


class ProbeErrorSerializer(serializers.Serializer):
    at = serializers.DateTimeField(source="occurred_at")
    address = serializers.CharField()
    status = serializers.CharField()
    cause = serializers.CharField(source="error_code")
    reason = serializers.CharField(source="error_message")


class StatusChangeSerializer(serializers.Serializer):
    at = serializers.DateTimeField(source="occurred_at")
    old = serializers.CharField(source="old_status")
    new = serializers.CharField(source="new_status")
    reason = serializers.CharField(source="error_message")


class ServerDetailSerializer(ServerSerializer):
    status_cause = serializers.CharField(source="error_code")
    status_since = serializers.DateTimeField(allow_null=True)
    latency_ms = serializers.IntegerField(allow_null=True)
    auth = serializers.CharField(help_text="`none`, `oauth`, `token` (any required secret), `basic`; empty if unknown.")
    protocol_version = serializers.CharField()
    uptime = serializers.SerializerMethodField(help_text="Percent of observed time over `24h`, `7d`, `30d` and `90d`.")
    tools = CapabilityListField("tools")
    prompts = CapabilityListField("prompts")
    resources = CapabilityListField("resources")
    resource_templates = CapabilityListField("resourceTemplates")
    instructions = serializers.SerializerMethodField()
    observed = ObservationSerializer(allow_null=True)
    warnings = serializers.SerializerMethodField()
    endpoints = serializers.SerializerMethodField()
    flips = serializers.SerializerMethodField("get_status_changes", help_text="The last 20 status changes.")
    probe_errors = serializers.SerializerMethodField(help_text="The last 20, without consecutive repeats.")
    server = serializers.SerializerMethodField("get_document", help_text="The latest server.json.")

    def get_uptime(self, server: Server) -> dict[str, float | None]:
        return history.get_uptime_by_window(server)

    def get_instructions(self, server: Server) -> str:
        return get_cached_snapshot(server.snapshot).instructions

    def get_warnings(self, server: Server) -> list[str]:
        report = history.get_last_report(server)
        return list(map(str, report.warnings)) if report else []

    @extend_schema_field(EndpointSerializer(many=True))
    def get_endpoints(self, server: Server) -> Any:
        endpoints = history.get_current_endpoints(server)
        pairs = history.get_endpoint_totals(server, endpoints + get_unmonitored_endpoints(server, endpoints))
        rows = [{"endpoint": endpoint, "totals": totals} for endpoint, totals in pairs]
        return EndpointSerializer(rows, many=True).data

    @extend_schema_field(StatusChangeSerializer(many=True))
    def get_status_changes(self, server: Server) -> Any:
        return StatusChangeSerializer(history.get_status_changes(server), many=True).data

    @extend_schema_field(ProbeErrorSerializer(many=True))
    def get_probe_errors(self, server: Server) -> Any:
        return ProbeErrorSerializer(history.get_probe_errors(server), many=True).data

    @extend_schema_field(serializers.DictField())
    def get_document(self, server: Server) -> orjson.Fragment:
        return orjson.Fragment(server.latest.document if server.latest else "{}")


class EvidenceSerializer(serializers.Serializer):
    subject = serializers.CharField(help_text="The tool, prompt, resource or package. Empty for the server itself.")
    evidence = serializers.CharField()


class FindingSerializer(serializers.Serializer):
    code = serializers.ChoiceField(list(labels.FINDINGS))
    level = serializers.ChoiceField(list(labels.LEVELS))
    title = serializers.CharField(source="text.title")
    meaning = serializers.CharField(source="text.description")
    fix = serializers.CharField(source="text.fix")
    count = serializers.IntegerField()
    cases = EvidenceSerializer(many=True, source="findings", help_text="The first 100.")


class FindingsSerializer(serializers.Serializer):
    tools_known = serializers.BooleanField(help_text="If false, only the server.json was analyzed.")
    findings = FindingSerializer(many=True)


class DifferenceSerializer(serializers.Serializer):
    kind = serializers.ChoiceField(list(labels.KINDS))
    name = serializers.CharField()
    change = serializers.ChoiceField(list(labels.CHANGES))
    part = serializers.CharField(help_text="Empty, or parameter, output, argument, variable, header or command.")
    item = serializers.CharField(help_text="The name of that part.")
    field = serializers.CharField(help_text="The JSON key that differs.")
    before = serializers.CharField()
    after = serializers.CharField()
    breaking = serializers.BooleanField()


class DifferencePageSerializer(serializers.Serializer):
    count = serializers.IntegerField(source="page.total_count")
    next = serializers.URLField(source="next_url", allow_null=True)
    results = EncodedListField(source="page.load_json", child=DifferenceSerializer())


class HistoryQuerySerializer(serializers.Serializer):
    of = serializers.ChoiceField(["snapshots", "releases"], default="snapshots")
    page = serializers.IntegerField(min_value=1, default=1)


class DifferencesQuerySerializer(HistoryQuerySerializer):
    entry = serializers.IntegerField(default=None, help_text="The `id` of a history entry. By default, the newest.")


class HistoryEntrySerializer(serializers.Serializer):
    id = serializers.IntegerField(source="change.id")
    at = serializers.DateTimeField(source="change.changed_at")
    snapshot = serializers.CharField(source="change.snapshot.digest", required=False)
    tool_count = serializers.IntegerField(source="change.snapshot.tool_count", required=False)
    token_cost = serializers.IntegerField(source="change.snapshot.token_cost", required=False, allow_null=True)
    version = serializers.CharField(source="change.release.version", required=False)
    differences = EncodedListField(
        source="page.load_json", child=DifferenceSerializer(), help_text="From the previous entry. At most 256 KiB."
    )
    difference_count = serializers.IntegerField(source="page.total_count")
    differences_next = serializers.URLField(source="next_url", allow_null=True, help_text="The next page of them.")


class HistorySerializer(serializers.Serializer):
    count = serializers.IntegerField()
    next = serializers.URLField(allow_null=True)
    results = HistoryEntrySerializer(many=True)


class TranscriptStepSerializer(serializers.Serializer):
    request = serializers.CharField()
    url = serializers.CharField()
    started_ms = serializers.FloatField()
    duration_ms = serializers.FloatField()
    http_status = serializers.IntegerField(allow_null=True)
    sent = serializers.CharField()
    received = serializers.CharField(help_text="An excerpt.")
    size = serializers.IntegerField(help_text="The size of the whole response, in bytes.")
    error = serializers.CharField()


class ProbeReportSerializer(serializers.Serializer):
    at = serializers.DateTimeField(source="probed_at")
    endpoint = serializers.CharField(source="endpoint.address")
    status = serializers.CharField()
    reason = serializers.CharField(source="error_message")
    warnings = serializers.ListField(child=serializers.CharField())
    stderr = serializers.CharField(help_text="The end of a package's standard error.")
    steps = TranscriptStepSerializer(many=True, source="transcript")
