"""Converts stored English messages to codes and parameters, for the `message_codes` migrations of four apps.

The wording is frozen: it is what the site stored before those migrations.
"""

import json
import re
from functools import cache, lru_cache
from itertools import islice

from django.db import migrations

from registry.db.bulk import update_rows
from registry.db.fields import ProbeMessageField

BATCH_SIZE = 500
PARAMETER = re.compile(r"%\((\w+)\)s")
SENTENCE = re.compile(r".+?(?:\.(?= )|$)", re.DOTALL)
CODE_BY_TEMPLATE = {
    "This site may not connect to %(host)s; PLAZA_ALLOWED_NETWORKS can allow it.": "address_not_allowed",
    "The address is not a valid HTTP or HTTPS URL.": "invalid_url",
    "Its URL is a template, with parts that each user fills in.": "url_template",
    "The name %(host)s could not be resolved.": "dns_failed",
    "Timed out while connecting.": "connect_timeout",
    "There is no route to the host.": "no_route",
    "The connection was refused.": "connection_refused",
    "The server closed the connection before it had answered.": "connection_closed",
    "The TLS certificate is not valid: %(detail)s.": "invalid_certificate",
    "The TLS handshake failed: %(detail)s.": "tls_failed",
    "SSL_CERT_FILE is not a readable certificate file.": "unreadable_cafile",
    "Timed out: no handshake within %(seconds)s s.": "handshake_timeout",
    "Timed out: no answer within %(seconds)s s.": "request_timeout",
    "No answer.": "no_response",
    "This machine ran out of resources (%(code)s).": "out_of_resources",
    "The prober itself failed (%(error)s).": "internal_error",
    "This machine was too busy to give it a fair probe.": "event_loop_lag",
    "%(variable)s must be an http:// or https:// URL.": "invalid_proxy",
    "This site could not connect to the proxy.": "proxy_unreachable",
    "The proxy requires valid credentials (HTTP 407).": "proxy_auth_required",
    "The proxy refused to connect to %(host)s (HTTP %(status)s).": "proxy_refused",
    "The proxy could not connect to %(host)s (HTTP %(status)s).": "proxy_connect_failed",
    "The request went through a proxy, which may be the cause.": "proxy_may_be_cause",
    "This site cannot resolve %(host)s; the keyword proxy in PLAZA_ALLOWED_NETWORKS lets the proxy resolve it.": (
        "proxy_dns_required"
    ),
    "The proxy was given the IP address of %(host)s; the keyword proxy in PLAZA_ALLOWED_NETWORKS sends the name.": (
        "proxy_pinned"
    ),
    "A header holds characters that HTTP does not allow.": "invalid_header",
    "The answer is not valid HTTP.": "invalid_http",
    "The answer's compression is damaged.": "invalid_compression",
    "It redirects to something that is not an HTTP address.": "invalid_redirect",
    "It redirects more than %(limit)s times.": "too_many_redirects",
    "The answer is larger than %(size)s.": "response_too_large",
    "It answers HTTP %(status)s.": "http_error",
    "There is no MCP server at this address (HTTP %(status)s).": "not_found",
    "It refuses the request without asking for a sign-in (HTTP %(status)s).": "forbidden",
    "It asks for fewer requests (HTTP %(status)s).": "rate_limited",
    "It asks for a sign-in (HTTP %(status)s).": "auth_required",
    "It lists its tools only after a sign-in (HTTP %(status)s).": "auth_required_to_list",
    "The credential that was sent did not satisfy it.": "credential_rejected",
    "Its challenge points to OAuth metadata that could not be read, or names no authorization server.": (
        "invalid_oauth_metadata"
    ),
    "Not MCP: it answers with a web page instead of JSON-RPC.": "html_response",
    "Not MCP: it answers with nothing instead of JSON-RPC.": "empty_response",
    "Not MCP: it answers with something else instead of JSON-RPC.": "unknown_format",
    "Not MCP: it answers with JSON that is not a JSON-RPC answer.": "not_json_rpc",
    "Answers have a missing or wrong Content-Type.": "wrong_content_type",
    "The event stream goes on and on without an answer.": "stream_too_long",
    "It answers a POST by opening an HTTP+SSE stream.": "sse_on_post",
    "Not MCP: its event stream names no address for messages.": "sse_no_endpoint",
    "Timed out: its event stream named no address for messages.": "sse_endpoint_timeout",
    "Its event stream names an address for messages on another origin.": "sse_cross_origin",
    "It speaks the deprecated HTTP+SSE transport instead of Streamable HTTP.": "undeclared_sse",
    "It is listed as HTTP+SSE, but speaks Streamable HTTP.": "undeclared_streamable",
    "%(program)s could not be started: %(detail)s.": "command_not_started",
    "The command was ended by signal %(number)s before it had answered.": "command_killed",
    "The command exited with status %(number)s before it had answered.": "command_exited",
    "It wrote more than %(limit)s lines.": "too_many_lines",
    "It writes text to standard output, which is meant for the protocol alone.": "text_on_stdout",
    "The answer to %(method)s is not valid JSON.": "invalid_json",
    "An answer was not strict JSON in UTF-8, and was repaired.": "repaired_json",
    "The answer holds too many values.": "too_many_values",
    'Answers lack "jsonrpc": "2.0".': "missing_jsonrpc",
    "Answers turn a request's numeric id into a string.": "string_id",
    "The answer to %(method)s carries another request's id.": "wrong_id",
    "The server ended its reply to %(method)s without an answer.": "missing_response",
    "The result of %(method)s is not an object.": "result_not_object",
    "The result of %(method)s is not marked as complete.": "result_incomplete",
    "%(method)s failed: %(message)s (error %(code)s).": "rpc_error_with_code",
    "%(method)s failed: %(message)s.": "rpc_error",
    "Not MCP: it speaks JSON-RPC, but its answer to %(method)s is no handshake.": "invalid_handshake",
    "It supports only the protocol versions %(versions)s.": "no_common_version",
    "It supports %(versions)s.": "supported_versions",
    "The protocol version %(version)s is not a published one.": "unknown_version",
    "The handshake names no protocol version.": "missing_version",
    "The handshake has no serverInfo.": "missing_server_info",
    "The handshake has no capabilities.": "missing_capabilities",
    "The instructions were cut to %(limit)s characters.": "instructions_truncated",
    "notifications/initialized was not accepted.": "initialized_rejected",
    "notifications/initialized got no reply.": "initialized_timeout",
    "Its tools could not be listed.": "tools_failed",
    "It has tools, but does not advertise the tools capability.": "tools_not_advertised",
    "Timed out while waiting for %(method)s.": "list_timeout",
    "%(method)s could not be read.": "list_failed",
    "It advertises %(key)s, but has no %(method)s.": "list_not_implemented",
    "%(method)s gives null instead of an empty list.": "list_null",
    "The result of %(method)s holds no list of %(key)s.": "list_missing",
    "The list of %(key)s was cut short.": "list_truncated",
    "It has more than %(limit)s pages.": "too_many_pages",
    "It has more than %(limit)s items.": "too_many_items",
    "The listing is larger than %(size)s.": "lists_too_large",
    "The listing holds too many values.": "lists_too_complex",
    "A page's cursor leads back to an earlier page.": "cursor_loop",
    "A page's cursor is not usable.": "invalid_cursor",
    "A %(item_type)s without a %(field)s was left out.": "item_unnamed",
    'The %(item_type)s "%(name)s" is listed more than once; the first was kept.': "item_duplicate",
    'The %(item_type)s "%(name)s" gives %(field)s a value of the wrong type, which was left out.': "item_wrong_type",
    'The %(item_type)s "%(name)s" has a field nested more than %(limit)s deep, which was left out.': "item_too_deep",
    'The %(item_type)s "%(name)s" has no inputSchema of type "object".': "item_no_schema",
    'The %(item_type)s "%(name)s" has an invalid x-mcp-header and was left out, as hosts must leave it out.': (
        "item_invalid_header"
    ),
    "Further warnings were left out.": "warnings_omitted",
    "The sandbox needs Linux on x86-64 or 64-bit ARM.": "unsupported_platform",
    "%(program)s is not installed on this site's worker.": "program_missing",
    "%(program)s does not work on this site's worker.": "program_failed",
    "The sandbox failed on this site's worker: %(detail)s.": "sandbox_failed",
    "The sandbox could not start: %(detail)s.": "sandbox_not_started",
    "The sandbox does not hold here: %(detail)s.": "self_test_failed",
    "This site's package index is not an HTTP address.": "invalid_index_url",
    "Only npm and PyPI packages are run in the sandbox.": "unsupported_registry",
    "Only packages that speak over stdio are run in the sandbox.": "unsupported_transport",
    "The package's identifier is not a plain registry name.": "invalid_package_name",
    "The package's version is not a plain version.": "invalid_package_version",
    "Its record does not give a command that hosts can run.": "invalid_command",
    "It is in a package index that this site does not use.": "other_index",
    "Could not be installed.": "install_failed",
    "The package is larger than the sandbox allows.": "package_too_large",
    "This site's package index refused it, or could not be reached.": "index_unavailable",
    "The index lacks it, or one of its dependencies.": "package_not_found",
    "It must be built from source, which the sandbox does not do.": "build_required",
    "It needs another version of Python than this site has.": "python_mismatch",
    "It depends on something outside the package index.": "external_dependency",
    "It took more memory than the sandbox allows.": "install_memory_limit",
    "It took more time than the sandbox allows.": "install_time_limit",
    "The package does not provide the executable that its command runs.": "no_executable",
    "It used more than %(limit)s MiB of memory.": "memory_limit",
    "It did not answer within %(seconds)s seconds.": "time_limit",
    "It needs more files or disk than the sandbox allows.": "file_limit",
    "It needs its install scripts, which the sandbox does not run.": "requires_scripts",
    "It needs a program that is not here.": "requires_program",
    "It needs the network to start.": "requires_network",
    "It needs a real key or setting to start.": "requires_credential",
    "It needs to write outside its home folder.": "requires_write_access",
    "Not checked yet.": "not_probed_yet",
    "Not checked: this endpoint is not monitored.": "not_monitored",
    "Not checked: it is no longer listed.": "not_listed",
    "Not checked: its latest release names no remote and no package.": "no_endpoint",
    "Not checked: its URL is a template that each user fills in.": "skipped_template",
    "Not checked: its URL is longer than %(limit)s bytes.": "url_too_long",
    "Not checked: this site runs no packages (PLAZA_SANDBOX is off).": "sandbox_off",
    "Not checked: this site runs only the packages that an admin has picked.": "not_approved",
    "Not checked: something went wrong on this site.": "monitor_error",
    "This site's own network may be out, so this proves nothing.": "site_offline",
    "The owner's probe credential did not open the list of tools (%(code)s).": "credential_failed",
    "The registry could not be reached.": "registry_unreachable",
    "The registry answered HTTP %(status)s.": "registry_error",
    "There is no registry API at that address: %(path)s answered 404.": "registry_not_found",
    "That address does not answer with a registry's list of servers.": "registry_invalid_response",
    "The registry refused its own cursor, so the pass starts again.": "registry_cursor_rejected",
    "The registry gave the same cursor twice.": "registry_cursor_loop",
    "The mail server did not respond in time.": "mail_timeout",
    "The email address is not confirmed.": "email_not_confirmed",
    "The webhook was removed.": "webhook_removed",
    "The package has no program to start.": "no_executable",
    "The package has several programs, and none is named after it.": "no_executable",
}


@lru_cache(maxsize=1024)
def parse_message(text):
    """Return the parts of `text`. Sentences that match no template are kept verbatim, under the code `text`."""
    parts = []
    while text:
        code, match = next((code, match) for code, pattern in _compile_patterns() if (match := pattern.match(text)))
        if code != "text":
            parts.append({"code": code, "params": match.groupdict()})
        elif parts and parts[-1]["code"] == "text":
            parts[-1]["params"]["text"] += f" {match[0]}"
        else:
            parts.append({"code": code, "params": {"text": match[0]}})
        text = text[match.end() + 1 :]
    return parts


def convert_value(value):
    """Convert a message inside a JSON document. A list has been converted already."""
    return parse_message(value) if isinstance(value, str) else value


def convert_rows(queryset, field_name, convert):
    """Replace `field_name` in each row of `queryset` with `convert(value)`."""
    primary_keys = iter(list(queryset.values_list("pk", flat=True)))
    while batch := list(islice(primary_keys, BATCH_SIZE)):
        rows = list(queryset.filter(pk__in=batch).only(field_name))
        for row in rows:
            setattr(row, field_name, convert(getattr(row, field_name)))
        update_rows(rows, [field_name])


def build_field_operations(app_label, model_name, field_name, **field_options):
    """Return the operations that turn a TextField into a ProbeMessageField, which has the same column type."""

    def convert_column(apps, schema_editor):
        rows = apps.get_model(app_label, model_name)._base_manager.exclude(**{field_name: ""})
        rows = rows.exclude(**{f"{field_name}__startswith": '[{"code":'})
        convert_rows(rows, field_name, lambda text: json.dumps(parse_message(text)))

    alter_field = migrations.AlterField(model_name, field_name, ProbeMessageField(**field_options))
    return [
        migrations.RunPython(convert_column, migrations.RunPython.noop),
        migrations.SeparateDatabaseAndState(state_operations=[alter_field]),
    ]


@cache
def _compile_patterns():
    # Templates without parameters come first, because a parameter can match several sentences.
    templates = sorted(CODE_BY_TEMPLATE, key=lambda template: "%(" in template)
    return [*((CODE_BY_TEMPLATE[template], _compile_template(template)) for template in templates), ("text", SENTENCE)]


def _compile_template(template):
    pattern = ""
    for index, token in enumerate(PARAMETER.split(template)):
        if index % 2 == 0:
            pattern += re.escape(token)
        else:  # A leading parameter is one word, or it would match the preceding sentences too.
            pattern += f"(?P<{token}>.*?)" if pattern else rf"(?P<{token}>\S+)"
    return re.compile(f"{pattern}(?= |$)")
