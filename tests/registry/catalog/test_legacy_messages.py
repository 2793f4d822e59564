"""The conversion of stored English messages to codes and parameters."""

import json

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone, translation

from marketplace.alerts.models import Alert, Delivery, EndpointState
from registry.catalog.migrations._legacy_messages import CODE_BY_TEMPLATE, PARAMETER, parse_message
from registry.catalog.models import Change, Server
from registry.mirror.models import Mirror
from registry.monitor.models import Endpoint, ProbeError, ProbeReport, StatusChange
from registry.monitor.transitions import get_endpoint_transitions
from registry.protocol.messages import MessageCode, ProbeMessage

LEGACY_TEXT = "Its tools could not be listed. It answers HTTP 503. Unknown wording."
PREVIOUS_MIGRATIONS = [
    ("alerts", "0010_standard_names"),
    ("catalog", "0011_standard_names"),
    ("mirror", "0004_standard_names"),
    ("monitor", "0011_standard_names"),
]


def build_text_part(text):
    return {"code": "text", "params": {"text": text}}


def migrate_to(targets=None):
    executor = MigrationExecutor(connection)
    executor.migrate(targets or executor.loader.graph.leaf_nodes())
    loader = MigrationExecutor(connection).loader
    return loader.project_state(list(loader.applied_migrations)).apps


@pytest.fixture
def previous_apps(transactional_db):
    yield migrate_to(PREVIOUS_MIGRATIONS)
    migrate_to()


@pytest.mark.one_database
def test_every_legacy_template_maps_to_a_current_code_with_the_same_params():
    for template, code in CODE_BY_TEMPLATE.items():
        params = {name: f"<{name}>" for name in PARAMETER.findall(template)}

        parts = parse_message(f"Before it. {template % params} After it.")

        assert parts == [build_text_part("Before it."), {"code": code, "params": params}, build_text_part("After it.")]
        assert set(PARAMETER.findall(MessageCode[code.upper()].value)) == set(params)


@pytest.mark.one_database
def test_parse_message_keeps_quoted_server_text_in_its_param():
    server_text = "100%. Its tools could not be listed. Sorry"

    assert parse_message(f"tools/list failed: {server_text} (error 7).") == [
        {"code": "rpc_error_with_code", "params": {"method": "tools/list", "message": server_text, "code": "7"}}
    ]


@pytest.mark.one_database
@pytest.mark.parametrize("text", ["", "Reworded since.  At 100%(x)s", "tools/list failed: cut sho…", "a.\nb. c"])
def test_parse_message_keeps_unknown_text_verbatim(text):
    assert ProbeMessage(parse_message(text)) == text


@pytest.mark.slow
def test_migrations_convert_every_stored_message(previous_apps):
    def create_row(label, **fields):
        return previous_apps.get_model(label).objects.create(**fields)

    now, error = timezone.now(), {"error_message": LEGACY_TEXT}
    server = create_row("catalog.Server", name="com.example/weather", **error)
    endpoint = create_row("monitor.Endpoint", server=server, address="a", last_error_message=LEGACY_TEXT, **error)
    create_row("monitor.StatusChange", server=server, occurred_at=now, **error)
    create_row("monitor.ProbeError", server=server, occurred_at=now, **error)
    content = {"reason": LEGACY_TEXT, "warnings": [LEGACY_TEXT], "transcript": [{"error": LEGACY_TEXT}, {"error": ""}]}
    create_row("monitor.ProbeReport", endpoint=endpoint, probed_at=now, content=json.dumps(content))
    transition = {"endpoint_id": endpoint.pk, "address": "a", "is_current": True, "old_status": "up"}
    transition |= {"new_status": "down", "cause": "list_failed", "reason": LEGACY_TEXT}
    create_row("catalog.Change", server=server, kind="status", detail={"endpoints": [transition]})
    create_row("mirror.Mirror", url="http://127.0.0.1:9", error=LEGACY_TEXT)
    create_row("alerts.EndpointState", endpoint_id=endpoint.pk, server=server, changed_at=now, **error)
    alert_fields = {"user": create_row("accounts.User", username="ada"), "occurred_at": now, "details": LEGACY_TEXT}
    alert = create_row("alerts.Alert", kind="down", event_key="1", **alert_fields)
    create_row("alerts.Alert", kind="deprecated", event_key="2", **alert_fields)
    create_row("alerts.Delivery", alert=alert, error=LEGACY_TEXT)

    migrate_to()

    report = ProbeReport.objects.get()
    messages = [
        *(model.objects.get().error_message for model in (Server, Endpoint, StatusChange, ProbeError, EndpointState)),
        *(model.objects.get().error for model in (Mirror, Delivery)),
        *(report.error_message, report.warnings[0], report.transcript[0]["error"]),
        Endpoint.objects.get().last_error_message,
        Alert.objects.get(kind="down").error_message,
        get_endpoint_transitions(Change.objects.get())[0].error_message,
    ]
    assert set(messages) == {"The tools could not be listed. The server returned HTTP 503. Unknown wording."}
    assert (report.transcript[1]["error"], Alert.objects.get(kind="deprecated").text) == ("", LEGACY_TEXT)
    with translation.override("zh-hans"):
        translations = {message.render(translation.gettext) for message in messages}
    assert translations == {"无法列出工具。 服务器返回了 HTTP 503。 Unknown wording."}
