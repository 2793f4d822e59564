"""Probe credentials. They are stored encrypted, never displayed, and sent only to their own origin."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import orjson
from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from registry.catalog.models import Server
from registry.monitor import addresses
from registry.monitor.models import Credential, Endpoint
from registry.monitor.services import probe_requests
from registry.protocol.messages import MessageCode
from registry.protocol.result import ProbeResult
from registry.protocol.spool import PackedCapabilities

HEADER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")
HEADER_VALUE = re.compile(r"[ -~]{1,8000}")
PROTOCOL_HEADER = re.compile(r"host|accept.*|connection|content-.*|mcp-.*|te|transfer-encoding|upgrade|user-agent")


@dataclass(frozen=True, slots=True)
class ProbeCredential:
    headers: dict[str, str] = field(repr=False)
    publishes_instructions: bool


def set_credential(server: Server, url: str, header: str, value: str, publishes_instructions: bool = False) -> None:
    """Raise `ValueError`, with a translated message, if an argument is invalid."""
    header, value, origin = header.strip(), value.strip(), addresses.get_origin(url)
    if origin not in {_get_origin_or_empty(remote.get("url", "")) for remote in server.document.get("remotes", [])}:
        raise ValueError(_("The latest release has no remote with this URL."))
    if origin.startswith("http:") and addresses.is_public_host(addresses.get_hostname(url)):
        raise ValueError(_("Credentials are not sent over plain HTTP. Publish an HTTPS URL first."))
    if not HEADER_NAME.fullmatch(header) or PROTOCOL_HEADER.fullmatch(header.lower()):
        raise ValueError(_("Enter the name of an authentication header, such as Authorization or X-API-Key."))
    if not HEADER_VALUE.fullmatch(value):
        raise ValueError(_("The value must be one line of at most 8,000 ASCII characters."))
    fields = {"header": header, "created_at": timezone.now(), "publishes_instructions": publishes_instructions}
    # The origin is encrypted with the value, so that editing the row cannot redirect the credential.
    fields["encrypted_value"] = _build_cipher().encrypt(orjson.dumps([origin, header, value])).decode()
    Credential.objects.update_or_create(server=server, origin=origin, defaults=fields)
    probe_requests.request_server_probe(server)


def delete_credential(server: Server, url: str) -> None:
    Credential.objects.filter(server=server, origin=addresses.get_origin(url)).delete()


def list_credentials(server: Server) -> list[Credential]:
    return list(Credential.objects.filter(server=server).defer("encrypted_value").order_by("origin"))


def get_probe_credentials(endpoints: Sequence[Endpoint]) -> dict[int, ProbeCredential]:
    """Return the decrypted credential of each of `endpoints` that has one, by endpoint id."""
    decrypted = {}
    for row in Credential.objects.filter(server_id__in={endpoint.server_id for endpoint in endpoints}):
        try:
            origin, header, value = orjson.loads(_build_cipher().decrypt(row.encrypted_value))
        except InvalidToken:  # SECRET_KEY has changed, so the owner must enter the credential again.
            continue
        decrypted[row.server_id, origin] = ProbeCredential({header: value}, row.publishes_instructions)
    candidates = [row for row in endpoints if row.is_current] if decrypted else []
    keys = {row.pk: (row.server_id, _get_origin_or_empty(row.address)) for row in candidates}
    return {endpoint_id: decrypted[key] for endpoint_id, key in keys.items() if key in decrypted}


def merge_authenticated_result(
    anonymous: ProbeResult, authenticated: ProbeResult, credential: ProbeCredential
) -> ProbeResult:
    """Return `anonymous` with the capabilities of `authenticated`, which the prober has already redacted.

    The authenticated transcript and resources are never kept, and instructions only if the owner opted in:
    each may describe the owner's account.
    """
    capabilities = authenticated.capabilities
    if capabilities is None:
        warning = MessageCode.CREDENTIAL_FAILED(code=authenticated.error_code)
        return replace(anonymous, warnings=[*anonymous.warnings, warning])
    capabilities["resources"] = []
    if not credential.publishes_instructions:
        capabilities["instructions"] = ""
    incomplete_lists = [key for key in authenticated.incomplete_lists if key != "resources"]
    return replace(
        anonymous,
        packed_capabilities=PackedCapabilities.from_dict(capabilities),
        incomplete_lists=incomplete_lists,
        warnings=[*anonymous.warnings, *(MessageCode.LIST_TRUNCATED(key=key) for key in incomplete_lists)],
        protocol_version=authenticated.protocol_version,
    )


def _get_origin_or_empty(url: str) -> str:
    try:
        return addresses.get_origin(url)
    except ValueError:
        return ""


def _build_cipher() -> MultiFernet:
    secrets = [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]
    keys = (salted_hmac("probe credentials", "", secret, algorithm="sha256").digest() for secret in secrets)
    return MultiFernet(Fernet(base64.urlsafe_b64encode(key)) for key in keys)
