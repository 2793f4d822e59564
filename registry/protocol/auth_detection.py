"""Detects which authentication a server requires, from its WWW-Authenticate header and OAuth metadata."""

import re
from contextlib import suppress

from yarl import URL

from registry.protocol.decoding import decode_json
from registry.protocol.http.session import BodyReader, HttpSession, parse_url
from registry.protocol.json_types import Json
from registry.protocol.messages import MessageCode
from registry.protocol.result import AuthType, RequestError
from registry.protocol.transcript import ProbeTranscript

MAX_METADATA_BYTES = 64 * 1024
RESOURCE_METADATA = re.compile(r'resource_metadata\s*=\s*"?([^\s",]+)', re.IGNORECASE)
PROTECTED_RESOURCE_PATH = "/.well-known/oauth-protected-resource"
AUTHORIZATION_SERVER_PATH = "/.well-known/oauth-authorization-server"


async def detect_auth_type(session: HttpSession, url: URL, challenge: str, transcript: ProbeTranscript) -> AuthType:
    if challenge.lower().startswith("basic") and "bearer" not in challenge.lower():
        return AuthType.BASIC
    locations = [PROTECTED_RESOURCE_PATH + url.raw_path.rstrip("/"), PROTECTED_RESOURCE_PATH]
    if metadata_match := RESOURCE_METADATA.search(challenge):
        locations.insert(0, metadata_match[1])
    for location in dict.fromkeys(locations):
        servers = (await _fetch_metadata(session, url, location, transcript)).get("authorization_servers")
        if servers and isinstance(servers, list):
            return AuthType.OAUTH
    # Under 2025-03-26 the server was its own authorization server.
    if "authorization_endpoint" in await _fetch_metadata(session, url, AUTHORIZATION_SERVER_PATH, transcript):
        return AuthType.OAUTH
    if metadata_match:
        transcript.add_warning(MessageCode.INVALID_OAUTH_METADATA())
    return AuthType.TOKEN


async def _fetch_metadata(session: HttpSession, base: URL, location: str, transcript: ProbeTranscript) -> Json:
    with suppress(RequestError, ValueError):
        url = parse_url(location, base)
        with transcript.record_step("GET OAuth metadata", url) as step:
            async with await session.send_request("GET", url, {"Accept": "application/json"}) as response:
                step.http_status = response.status
                if response.status != 200:
                    return {}
                document, _ = decode_json(await BodyReader(response, MAX_METADATA_BYTES).read_all())
        if isinstance(document, dict):
            return document
    return {}
