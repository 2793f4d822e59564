"""Template contexts for the install panels.

The browser reports only which fields are filled. The config is rendered with a placeholder for each value, which
static/servers/install/fill.js replaces.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from html import escape
from typing import Any

from django.http import HttpRequest
from django.utils.safestring import mark_safe
from django.utils.translation import gettext

from marketplace.core.labels import CONNECTION_TYPES
from marketplace.servers.selectors import ServerOptions, load_server_options
from registry.catalog.models import Server
from registry.hosts.base import Host, HostConfigEntry
from registry.hosts.connection_options import ConnectionOption
from registry.hosts.exports import ServerSelection, export_servers
from registry.hosts.launch_specs import HTTP, SSE, STDIO, Command, Input
from registry.hosts.loader import load_hosts
from registry.hosts.messages import ConfigError, Message
from registry.hosts.names import derive_entry_key
from registry.hosts.secret_detection import get_private_value_pattern, is_setting
from registry.monitor.state_machine import AVAILABLE_STATUSES
from registry.protocol.result import Status
from registry.text import replace_unprintable

Context = dict[str, Any]

HOST_COOKIE = "plaza_host"  # Set by panel.js.
DEFAULT_HOST = "claude-code"
MAX_LISTED_INPUTS = 200  # The largest record in the official registry has 133.
TRANSPORT_NAMES = {STDIO: "stdio", HTTP: "Streamable HTTP", SSE: "SSE"}


def build_server_panel(request: HttpRequest, server: Server) -> Context:
    host, options = _get_selected_host(request), load_server_options(server)
    context = build_host_context(host) | {"name": server.name}
    # A document cannot contain its own digest, and unlike a random nonce, the digest keeps the page cacheable.
    nonce = f"v{options.document_digest[:32]}"
    requested_id = request.GET.get("way", "")
    try:
        option = options.select_option(requested_id if requested_id in options.endpoints else "")
        context |= _build_option_context(option, options)
        entry = _build_entry(request, host, derive_entry_key(server.name), option, nonce)
    except ConfigError as error:
        return context | {"error_message": error.message.translate(gettext)}
    return context | _build_entry_context(host, entry) | {"nonce": nonce}


def build_command_panel(request: HttpRequest, key: str, command: Command) -> Context:
    host = _get_selected_host(request)
    try:
        return build_host_context(host) | _build_entry_context(host, host.build_entry(key, command))
    except ConfigError as error:
        return build_host_context(host) | {"error_message": error.message.translate(gettext)}


def build_export_panel(request: HttpRequest, selections: Iterable[ServerSelection]) -> Context:
    export = export_servers(_get_selected_host(request), selections)
    return build_host_context(export.host) | {
        "config_text": export.text if export.entries else "",
        "link": export.link,
        "references": export.references.items(),
        "notes": _group_messages((name, note) for name, entry in export.entries.items() for note in entry.notes),
        "skipped": _group_messages(export.skipped.items()),
        "missing_inputs": [item for entry in export.entries.values() for item in entry.missing_inputs],
    }


def build_host_context(host: Host) -> Context:
    systems_by_path: dict[str, list[str]] = {}
    for system, path in host.get_default_config_paths().items():
        systems_by_path.setdefault(path, []).append(system)
    return {
        "host": host,
        "hosts": load_hosts().values(),
        "config_paths": systems_by_path.items(),
        "file_name": next(iter(systems_by_path), host.format.upper()).rpartition("/")[2],
        "setup_help": host.setup_help and gettext(host.setup_help),
        "secret_help": gettext(host.secret_help),
    }


def _get_selected_host(request: HttpRequest) -> Host:
    hosts = load_hosts()
    host_ids = (request.GET.get("host"), request.COOKIES.get(HOST_COOKIE), DEFAULT_HOST)
    return next(hosts[host_id] for host_id in host_ids if host_id in hosts)


def _build_entry(request: HttpRequest, host: Host, key: str, option: ConnectionOption, nonce: str) -> HostConfigEntry:
    value_counts, included_names = Counter(request.GET.getlist("filled")), set(request.GET.getlist("wanted"))
    values: dict[str, list[str]] = {}
    inputs = list(option.inputs)
    for index, item in enumerate(option.inputs):
        # A choice is untrusted text from the publisher, so it is substituted here, where the host validates it.
        if item.allowed_values and (choice := request.GET.get(f"choice.{item.name}")) in item.allowed_values:
            values[item.name] = [choice]
        elif count := value_counts[item.name]:
            # The entry depends on a URL's scheme, so the browser reports it. The browser also validates `syntax`.
            is_http = request.GET.get(f"scheme.{item.name}") == "http"
            scheme = ("http://" if is_http else "https://") if item.syntax and item.syntax.is_url else ""
            # From the escaping of the quotation mark, the browser infers how to escape the value at that position.
            values[item.name] = [f'{scheme}{nonce}{index}x{value_index}"z' for value_index in range(count)]
            inputs[index] = replace(item, syntax=None)
        elif item.name in included_names:
            inputs[index] = replace(item, required=True)
    option = replace(option, inputs=tuple(inputs))
    return host.build_entry(key, option.build_partial_launch_spec(values), inputs=option.inputs)


def _build_option_context(option: ConnectionOption, options: ServerOptions) -> Context:
    endpoint = options.endpoints[option.id]
    auth = endpoint.auth if option.kind == "remote" else ""
    primary: list[tuple[int, Input]] = []
    optional: list[tuple[int, Input]] = []
    for index, item in enumerate(option.inputs):
        # Publishers often omit `isRequired` on a key, so a secret is collapsed only if a probe succeeded without it.
        (primary if item.required or (item.secret and auth != "none") else optional).append((index, item))
    if len(primary) > MAX_LISTED_INPUTS:
        primary.sort(key=lambda pair: not pair[1].required)
    fields = [_build_field(*pair) for pair in (primary + optional)[:MAX_LISTED_INPUTS]]
    statuses = [(choice, options.endpoints[choice.id].status) for choice in options.options]
    usable_statuses = {status for choice, status in statuses if not choice.error_message}
    return {
        "option": option,
        "options": [(choice, _format_label(choice), _format_target(choice), status) for choice, status in statuses],
        "has_secrets": any(item.secret for item in option.inputs),
        "fields": fields,
        "primary_fields": fields[: len(primary)],
        "optional_fields": fields[len(primary) :],
        "unlisted_count": len(option.inputs) - len(fields),
        "is_down": endpoint.status == Status.DOWN,
        "has_working_option": not usable_statuses.isdisjoint(AVAILABLE_STATUSES),
        # A host performs OAuth by itself, but other credentials must be in the entry.
        "is_credential_missing": auth in ("token", "basic") and not option.inputs,
    }


def _build_field(index: int, item: Input) -> Context:
    # A template loop is too slow for thousands of choices.
    option_elements = "".join(f'<option value="{text}">{text}</option>' for text in map(escape, item.allowed_values))
    return {
        "index": index,
        "input": item,
        "option_elements": mark_safe(option_elements),
        "is_required": item.required and not item.default,
        "private_pattern": get_private_value_pattern(item) if is_setting(item) else "",
        "syntax_error": item.syntax.create_error(item.name).message.translate(gettext) if item.syntax else "",
    }


def _format_label(option: ConnectionOption) -> str:
    transport = TRANSPORT_NAMES.get(option.transport, option.transport)
    if option.kind == "remote":
        return gettext("Remote, %(transport)s") % {"transport": transport}
    package = CONNECTION_TYPES.get(option.kind, option.kind)
    return package if option.transport == STDIO else f"{package}, {transport}"


def _format_target(option: ConnectionOption) -> str:
    """Return the URL or package name, shortened in the middle so that the hostname and last segment stay visible."""
    target = option.target
    return replace_unprintable(target if len(target) <= 120 else f"{target[:80]}…{target[-39:]}")


def _build_entry_context(host: Host, entry: HostConfigEntry) -> Context:
    launch = entry.launch.map_strings(entry.mask_secrets)
    return {
        "config_text": host.render_config([entry]),
        "link": host.get_install_link([entry]),
        "add_command": host.format_add_command(entry),
        "launch_command": launch.to_shell_command() if isinstance(launch, Command) else "",
        "remote_url": "" if isinstance(launch, Command) else launch.url,
        "start_command": entry.start_command,
        "missing_inputs": entry.missing_inputs[:MAX_LISTED_INPUTS],
        "is_link_pending": bool(entry.missing_inputs and host.build_link([entry])),
        "notes": [note.translate(gettext) for note in entry.extra_notes],
        "references": list(entry.references.items())[:MAX_LISTED_INPUTS],
    }


def _group_messages(messages: Iterable[tuple[str, Message]]) -> list[str]:
    """Return each distinct message once, prefixed with the names of the servers that it applies to."""
    names_by_text: dict[str, list[str]] = {}
    for name, message in messages:
        names_by_text.setdefault(message.translate(gettext), []).append(name)
    return [f"{', '.join(names)}: {text}" for text, names in names_by_text.items()]
