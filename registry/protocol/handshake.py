"""The handshake: `initialize` in the legacy protocol, `server/discover` in the modern one."""

import re
from dataclasses import dataclass
from typing import Any

from registry.protocol.channel import CLIENT_INFO, MODERN_VERSION, UNSUPPORTED_VERSION, Channel
from registry.protocol.json_types import Json
from registry.protocol.messages import MessageCode, join_messages
from registry.protocol.result import ErrorCode, ProbeResult, ProtocolVariant, RequestError, Status

LEGACY_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
VERSION_PATTERN = re.compile(r"[\w.-]{1,20}", re.ASCII)
SERVER_INFO_FIELDS = ("name", "title", "version", "description", "websiteUrl")
MAX_INSTRUCTIONS_LENGTH = 100_000
INITIALIZED_NOTIFICATION = {"jsonrpc": "2.0", "method": "notifications/initialized"}


@dataclass(slots=True)
class HandshakeResult:
    channel: Channel
    advertised_capabilities: set[str]
    instructions: str
    probe_result: ProbeResult  # As far as the handshake determines it.


def build_initialize_params(version: str = LEGACY_VERSIONS[0]) -> Json:
    return {"protocolVersion": version, "capabilities": {}, "clientInfo": CLIENT_INFO}


async def perform_legacy_handshake(channel: Channel) -> HandshakeResult:
    channel.protocol_version = ""
    try:
        result = await channel.call_method("initialize", build_initialize_params())
    except RequestError as error:
        # A server should respond with a version that it supports, but some return an error that lists them.
        older_versions = [version for version in LEGACY_VERSIONS[1:] if version in error.rpc_error.get("supported", ())]
        if not older_versions:
            raise
        result = await channel.call_method("initialize", build_initialize_params(older_versions[0]))
    return parse_initialize_result(channel, result)


def parse_initialize_result(channel: Channel, result: Json) -> HandshakeResult:
    transcript, version = channel.transcript, result.get("protocolVersion")
    if not isinstance(version, str) or not VERSION_PATTERN.fullmatch(version):
        if not isinstance(result.get("capabilities"), dict) and not isinstance(result.get("serverInfo"), dict):
            raise RequestError(ErrorCode.NOT_MCP, MessageCode.INVALID_HANDSHAKE(method="initialize"))
        transcript.add_warning(MessageCode.MISSING_VERSION())
        version = ""
    elif version not in (*LEGACY_VERSIONS, MODERN_VERSION):
        transcript.add_warning(MessageCode.UNKNOWN_VERSION(version=version))
    if not isinstance(result.get("serverInfo"), dict):
        transcript.add_warning(MessageCode.MISSING_SERVER_INFO())
    channel.protocol_version = version
    return _build_handshake_result(channel, transcript.sanitize_text(version), result, result.get("serverInfo"))


async def perform_modern_handshake(channel: Channel) -> HandshakeResult:
    try:
        result = await channel.call_method("server/discover", {})
    except RequestError as error:
        # During a rollout, one instance may reject a version that the others support.
        rpc_error = error.rpc_error
        if rpc_error.get("code") != UNSUPPORTED_VERSION or MODERN_VERSION not in rpc_error["supported"]:
            raise
        result = await channel.call_method("server/discover", {})
    return parse_discover_result(channel, result)


def parse_discover_result(channel: Channel, result: Json) -> HandshakeResult:
    versions = channel.extract_versions(result.get("supportedVersions"))
    if not versions:
        raise RequestError(ErrorCode.NOT_MCP, MessageCode.INVALID_HANDSHAKE(method="server/discover"))
    if MODERN_VERSION not in versions:
        raise RequestError(ErrorCode.UNSUPPORTED_VERSION, MessageCode.NO_COMMON_VERSION(versions=", ".join(versions)))
    meta = result.get("_meta")
    info = meta.get("io.modelcontextprotocol/serverInfo") if isinstance(meta, dict) else None
    channel.is_modern = True
    return _build_handshake_result(channel, MODERN_VERSION, result, info or result.get("serverInfo"))


def _build_handshake_result(channel: Channel, version: str, result: Json, info: Any) -> HandshakeResult:
    transcript, capabilities = channel.transcript, result.get("capabilities")
    if not isinstance(capabilities, dict):
        transcript.add_warning(MessageCode.MISSING_CAPABILITIES())
        capabilities = {}
    advertised = {name for name in ("tools", "prompts", "resources") if capabilities.get(name) not in (None, False)}
    instructions = text if isinstance(text := result.get("instructions"), str) else ""
    if len(instructions) > MAX_INSTRUCTIONS_LENGTH:
        transcript.add_warning(MessageCode.INSTRUCTIONS_TRUNCATED(limit=f"{MAX_INSTRUCTIONS_LENGTH:,}"))
    instructions = transcript.redactor.redact_value(instructions)[:MAX_INSTRUCTIONS_LENGTH]
    legacy_variant = ProtocolVariant.SSE if channel.transport == "sse" else ProtocolVariant.LEGACY
    probe_result = ProbeResult(Status.UP, transport=channel.transport, protocol_version=version)
    probe_result.protocol_variant = ProtocolVariant.MODERN if channel.is_modern else legacy_variant
    for name in SERVER_INFO_FIELDS:
        if isinstance(info, dict) and isinstance(info.get(name), str):
            probe_result.server_info[name] = transcript.sanitize_text(info[name])
    return HandshakeResult(channel, advertised, instructions, probe_result)


async def send_initialized(channel: Channel) -> None:
    """Complete a legacy handshake. An error is only a warning: if it matters, the list requests fail too."""
    try:
        await channel.send_message(INITIALIZED_NOTIFICATION)
    except RequestError as error:
        channel.transcript.add_warning(join_messages(MessageCode.INITIALIZED_REJECTED(), error.message))
