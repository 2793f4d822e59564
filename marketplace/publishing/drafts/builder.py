"""Builds a draft server.json from text that a user pasted."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count
from typing import Any

from django.utils.text import Truncator, slugify
from django.utils.translation import gettext as _
from semver import Version

from marketplace.accounts.models import User
from marketplace.accounts.rate_limits import RateLimit, consume_rate_limit
from marketplace.core.exceptions import RateLimited
from marketplace.publishing.drafts import converters, package_index, preview_probe
from marketplace.publishing.drafts.command_lines import parse_command_line
from marketplace.publishing.exceptions import AmbiguousSourceError, PublishingError
from marketplace.publishing.permissions import Publisher, get_managed_servers
from marketplace.publishing.validation.documents import get_limit_error
from marketplace.publishing.validation.issues import quote_name
from marketplace.publishing.validation.schema import MAX_DESCRIPTION_LENGTH, SCHEMA_URL
from marketplace.publishing.validation.secrets import contains_secret, redact_secrets
from registry.catalog import names, readmes
from registry.catalog.models import Server
from registry.catalog.selectors import get_visible_server
from registry.hosts import jsonc
from registry.hosts.command_parser import Invocation, parse_invocation
from registry.hosts.config_parser import ParsedEntry, parse_config, parse_entry
from registry.hosts.launch_specs import Command, Remote
from registry.hosts.messages import ConfigError
from registry.hosts.package_names import REGISTRY_TYPES, normalize_name, parse_requirement
from registry.hosts.values import coerce_objects, coerce_text
from registry.monitor.addresses import get_hostname, is_public_host
from registry.protocol.json_types import Json
from registry.text import to_single_line

URL_WITHOUT_SCHEME = re.compile(r"(mcp\.[\w.-]+|localhost|[\d.]{7,}|[\w.-]+(?=:\d)|[\w-]+\.[\w.-]+(?=/))(:\d+)?(/\S*)?")
PACKAGE = re.compile(r"(?:(npm|pypi):)?(@?[\w./-]+(?:(?:@|==)[\w.+!-]+)?)", re.IGNORECASE)
PACKAGE_PAGE = re.compile(
    r"https://[^/\s]++/(package|project)/((?:@[\w.-]++/)?[\w.-]++)(?:/v)?(?:/(\d[\w.+!-]*+))?/?([?#]\S*)?"
)
KINDS_BY_PAGE_PATH = {"package": "npm", "project": "pypi"}
RUNNERS = {"npm": "npx", "pypi": "uvx"}
FIRST_VERSION = "1.0.0"
PACKAGE_VERSION_PLACEHOLDER = "<package version>"
DRAFT_LIMIT = RateLimit("draft", 120, timedelta(hours=1))


@dataclass
class Draft:
    document: Json
    readme: str = ""
    notes: list[str] = field(default_factory=list)
    has_default_description: bool = False  # The server did not respond, so the description only has its hostname.
    is_name_declared: bool = False  # The package's metadata declares the server's name.
    server: Server | None = None  # The same server in the catalog, whose details the form starts with.
    conflicting_server: Server | None = None  # Another server of the user's, which has the suggested name.
    source_version: str = ""  # The version of the server.json that `document` was copied from.
    is_new_release: bool = False


def build_draft(user: User, source: str, kind: str = "") -> Draft:
    """`source` is a URL, package, command, server.json or host config. `kind` resolves an `AmbiguousSourceError`."""
    consume_rate_limit(DRAFT_LIMIT, user)
    text = source.lstrip("\ufeff").strip()
    if (document := _parse_server_json(text)) is not None:
        version = coerce_text(document.get("version"))
        return Draft(document, server=_find_same_server(user, document), source_version=version)
    entry, *other_entries = _parse_entries(user, text, kind)
    launch = entry.launch
    draft = _build_remote_draft(user, launch) if isinstance(launch, Remote) else _build_package_draft(user, launch)
    if other_entries:
        draft.notes.append(_("The text contains several servers. This is the first. Paste the others one at a time."))
    if message := get_limit_error(draft.document):
        raise PublishingError(message)
    name = _suggest_name(user, entry.key, draft)
    document = draft.document = {"$schema": SCHEMA_URL} | draft.document | {"name": name}
    document["description"] = _extract_summary(document["description"])
    document["version"] = document["version"] and find_unused_version(name, document["version"])
    draft.server = _find_same_server(user, document)
    return draft


def build_release_draft(server: Server) -> Draft:
    document = server.document | {"version": find_unused_version(server.name, server.version)}
    return Draft(document, server=server, source_version=server.version, is_new_release=True)


def find_unused_version(name: str, version: str) -> str:
    """Return `version` if it is unused, or else the next patch after the latest version, if that is semantic."""
    server = get_visible_server(name, include_withdrawn=True)
    used_versions = set(server.releases.values_list("version", flat=True)) if server else set()
    with suppress(ValueError):
        if server and version in used_versions:
            version = server.version
        prefix = "v" if version.startswith("v") else ""
        while version in used_versions:
            version = f"{prefix}{Version.parse(version.removeprefix(prefix)).bump_patch()}"
    return version


def _suggest_name(user: User, entry_key: str, draft: Draft) -> str:
    """Different servers often report the same name, so a name in use for another URL or package gets a suffix."""
    name = draft.document["name"]
    if not (names.is_valid_name(name) and Publisher.from_user(user).find_namespace_grant(names.get_namespace(name))):
        label = entry_key or name.rpartition("/")[2]
        short_name = "" if contains_secret(label) else slugify(re.sub(r"[./@]", " ", label))[:60].strip("-_")
        name = f"{user.namespace}/{short_name or 'server'}"
    elif draft.is_name_declared:
        return name
    for number in count(1):
        candidate = name if number == 1 else f"{name}-{number}"
        server = get_visible_server(candidate, include_withdrawn=True)
        if server is None or _get_targets(server.document) & _get_targets(draft.document):
            break
    if candidate != name:
        draft.conflicting_server = get_managed_servers(user).filter(name=name).first()
    return candidate


def _find_same_server(user: User, document: Json) -> Server | None:
    name = coerce_text(document.get("name"))
    server = get_managed_servers(user).filter(name=name).first() if names.is_valid_name(name) else None
    return server if server and _get_targets(server.document) & _get_targets(document) else None


def _get_targets(document: Json) -> set[tuple[str, str]]:
    """Return the remote URLs and the package names of `document`, without versions."""
    targets = {("remote", coerce_text(remote.get("url"))) for remote in coerce_objects(document.get("remotes"))}
    for package in coerce_objects(document.get("packages")):
        kind, identifier = coerce_text(package.get("registryType")), coerce_text(package.get("identifier"))
        requirement = parse_requirement(kind, identifier) if kind in REGISTRY_TYPES else None
        targets.add((kind, normalize_name(kind, requirement.name if requirement else identifier)))
    return targets


def build_text_fields(probe: preview_probe.PreviewProbe, url: str) -> Json:
    """Return `description`, and `title` if there is one, from the server's response to `probe`."""
    tools = ", ".join(name for name, _description in probe.tools)
    fallback = _("Tools: %(names)s") % {"names": tools} if tools else _build_default_description(url)
    description = probe.server_info.get("description") or probe.instructions.strip() or fallback
    texts = {"title": probe.server_info.get("title", ""), "description": description}
    return {key: _extract_summary(text) for key, text in texts.items() if text}


def _build_default_description(url: str) -> str:
    return _("MCP server at %(host)s") % {"host": get_hostname(url)}


def parse_pasted_json(text: str) -> Any:
    """Allow comments and a code fence. Raises `PublishingError` for invalid JSON or an exceeded document limit."""
    try:
        value = jsonc.parse_jsonc(jsonc.strip_code_fence(text))
    except ValueError as error:
        raise PublishingError(_("This is not valid JSON: %(cause)s.") % {"cause": error}) from None
    if message := get_limit_error({"": value}):
        raise PublishingError(message)
    return value


def _parse_server_json(text: str) -> Json | None:
    try:
        value = parse_pasted_json(text)
    except PublishingError:
        if re.search(r'"(\$schema|remotes|packages)"\s*:', text) and not re.search(r'"(command|mcp\w*)"\s*:', text):
            raise
        return None
    if not isinstance(value, dict):
        return None
    inner = value["server"] if isinstance(value.get("server"), dict) else value
    is_config = inner.keys() & {"mcpServers", "servers", "mcp", "command", "url"}
    return inner if not is_config and inner.keys() & {"name", "version", "remotes", "packages"} else None


def _parse_entries(user: User, text: str, kind: str) -> list[ParsedEntry]:
    entry = None
    if (page := PACKAGE_PAGE.fullmatch(text)) and kind != "remote":
        page_kind = KINDS_BY_PAGE_PATH[page[1]]
        if kind != page_kind:
            choices = {page_kind: _get_package_labels(page[2])[page_kind], "remote": _("Remote server")}
            raise AmbiguousSourceError(_("Is this the URL of a package's page or of a remote server?"), choices)
        text = f"{kind}:{page[2]}@{page[3]}" if page[3] else f"{kind}:{page[2]}"
    if URL_WITHOUT_SCHEME.fullmatch(text):
        text = f"{'https' if is_public_host(get_hostname(f'//{text}')) else 'http'}://{text}"
    if re.fullmatch(r"https?://\S+", text, re.IGNORECASE):
        entry = parse_entry("", {"url": text})
    elif package := PACKAGE.fullmatch(text):
        kind = (package[1] or "").lower() or (kind if kind in RUNNERS else _detect_package_kind(user, package[2]))
        entry = parse_entry("", {"command": RUNNERS[kind], "args": [package[2]]})
    elif command := parse_command_line(text):
        entry = parse_entry("", command)
    try:
        return [entry] if entry else parse_config(text)
    except ConfigError as error:
        raise PublishingError(redact_secrets(error.message.translate(_))) from None


def _detect_package_kind(user: User, spec: str) -> str:
    """Raises `AmbiguousSourceError` unless the syntax of `spec`, or a registry's 404, leaves one possibility."""
    if "==" in spec:
        return "pypi"
    if "@" in spec or "/" in spec:
        return "npm"
    exists: dict[str, bool] = {}
    for kind in RUNNERS:
        with suppress(package_index.IndexUnavailableError):
            exists[kind] = package_index.fetch_metadata(user, kind, spec) is not None
    if exists.get("pypi") is False and exists.get("npm") is not False:
        return "npm"
    if exists == {"npm": False, "pypi": True}:
        return "pypi"
    raise AmbiguousSourceError(_("Which registry is this package in?"), _get_package_labels(spec))


def _get_package_labels(name: str) -> dict[str, str]:
    values = {"name": name}
    return {"npm": _("npm package %(name)s") % values, "pypi": _("PyPI package %(name)s") % values}


def _build_remote_draft(user: User, launch: Remote) -> Draft:
    try:
        remote = converters.build_remote(launch)
    except ValueError:
        raise PublishingError(_("This is not a valid URL.")) from None
    label = next((part for part in reversed(get_hostname(remote["url"]).split(".")[:-1]) if not part.isdigit()), "")
    draft = Draft({"name": label, "description": "", "version": FIRST_VERSION})
    if remote.get("variables") or remote.get("headers"):
        draft.notes.append(_("Secrets and header values were removed. Each user enters their own."))
    if url := preview_probe.get_probe_url({"remotes": [remote]}):
        draft.document["description"], draft.has_default_description = _build_default_description(url), True
        with suppress(RateLimited):  # The preview tries again, and reports the limit.
            probe = preview_probe.probe_for_preview(user, url)
            draft.document |= {key: probe.server_info[key] for key in ("name", "version") if probe.server_info.get(key)}
            draft.document |= build_text_fields(probe, url)
            draft.has_default_description, remote["type"] = probe.is_failing, probe.transport or remote["type"]
            if probe.auth_type == "token" and not remote.get("headers"):
                remote = converters.build_remote(Remote(remote["type"], url, {"Authorization": "Bearer …"}))
                draft.notes.append(_("The server requires a token, which each user enters. Check the header below."))
    draft.document["remotes"] = [remote]
    return draft


def _build_package_draft(user: User, command: Command) -> Draft:
    invocation = parse_invocation(command)
    if invocation is None:
        message = _(
            "Not recognized as a URL, a package, or a command of npx, uvx, docker or dnx. "
            "If it is a command, check the options before the package name."
        )
        raise PublishingError(message)
    kind, name = invocation.kind, invocation.requirement.name
    package = converters.build_package(invocation, command.env)
    version = package.get("version", FIRST_VERSION if kind == "oci" else "")
    draft = Draft({"name": name, "description": "", "version": version})
    for flag, value in dict.fromkeys(converters.find_unsupported_options(invocation)):
        if value is not None:
            message = _("The option %(option)s cannot be published. Remove it from the command.")
            raise PublishingError(message % {"option": quote_name(flag)})
        draft.notes.append(_("The option %(option)s cannot be published, and was removed.") % {"option": flag})
    if "environmentVariables" in package:
        draft.notes.append(_("The values of environment variables were removed. Each user enters their own."))
    # A package of the same name in this site's registry may be unrelated to the one in another index.
    has_custom_index = any("index" in flag or "registry" in flag for flag, _value in invocation.options)
    if kind in RUNNERS and not has_custom_index:
        _apply_package_metadata(user, invocation, draft, package)
    if kind != "oci" and not package.get("version"):
        package["version"] = PACKAGE_VERSION_PLACEHOLDER
    draft.document["packages"] = [package]
    return draft


def _apply_package_metadata(user: User, invocation: Invocation, draft: Draft, package: Json) -> None:
    """Fill in `draft` and `package` from the package registry, or add a note that says why that failed."""
    kind, (name, _extras, version) = invocation.kind, invocation.requirement
    try:
        metadata = package_index.fetch_metadata(user, kind, name, version)
    except package_index.IndexUnavailableError as error:
        draft.notes.append(" ".join((str(error), _("Enter the package's version and description."))))
        return
    if metadata is None:
        message = _("%(package)s was not found in the package registry. Check its name, and add its version.")
        draft.notes.append(message % {"package": redact_secrets(f"{kind}:{name}")})
        return
    package["version"], draft.is_name_declared = metadata.version, bool(metadata.server_name)
    draft.document.update(name=metadata.server_name or name, description=metadata.description, version=metadata.version)
    if metadata.repository:
        draft.document["repository"] = {"url": metadata.repository, "source": get_hostname(metadata.repository)[:-4]}
    if len(metadata.readme) <= readmes.MAX_LENGTH:
        draft.readme = metadata.readme
    else:
        message = _("The package's README has more than %(limit)d characters, and was not copied.")
        draft.notes.append(message % {"limit": readmes.MAX_LENGTH})


def _extract_summary(text: str) -> str:
    sentence = re.split(r"(?<=[.!?。])\s|\n\s*\n", text.strip().lstrip("# "), maxsplit=1)[0]
    return Truncator(to_single_line(" ".join(sentence.split()))).chars(MAX_DESCRIPTION_LENGTH)
