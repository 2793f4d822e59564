"""Reads a server.json and publishes it through the registry API."""

import json
from typing import IO, Any

from marketplace.client.api_client import SiteClient
from marketplace.client.exceptions import ClientError
from registry.hosts import jsonc

MAX_DOCUMENT_BYTES = 512 * 1024


def read_document(file: IO[bytes]) -> dict[str, Any]:
    content = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise ClientError(f"{file.name} is larger than {MAX_DOCUMENT_BYTES // 1024} KiB, the limit for a server.json.")
    if not content.strip():
        raise ClientError(f"{file.name} is empty.")
    try:
        document = jsonc.parse_jsonc(jsonc.strip_code_fence(content.decode(json.detect_encoding(content))))
    except UnicodeDecodeError:
        raise ClientError(f"{file.name} is not Unicode text. Save it as UTF-8.") from None
    except ValueError as error:
        raise ClientError(f"{file.name} is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise ClientError(f"{file.name} must contain one JSON object.")
    return document


def publish_document(site: SiteClient, document: dict[str, Any], dry_run: bool) -> dict[str, Any]:
    """Return the validation result, with `url` and the release's record if `document` was published."""
    query = {"identical": "accept"}
    result = site.send_request("POST", "/v0.1/validate", query | {"as": "publisher"}, document).data
    if result["valid"] and not dry_run:
        record = site.send_request("POST", "/v0.1/publish", query, document).data
        result |= {"url": f"{site.url}/servers/{document['name']}", **record}
    return result
