"""A server's category, tags and README, which several users may edit at the same time."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from hashlib import sha256

from django.utils.text import normalize_newlines

from marketplace.publishing.exceptions import EditConflictError
from registry.catalog.models import Server
from registry.catalog.readmes import RenderedReadme
from registry.catalog.services.metadata import assign_metadata, update_metadata

DETAIL_NAMES = ("category", "tags", "readme")


@dataclass(frozen=True)
class Details:
    """Validated changes. None leaves a field unchanged."""

    category: str | None = None
    tags: Sequence[str] | None = None
    readme: RenderedReadme | None = None
    # For each changed field, the digest of the text that its author started from.
    base_digests: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        return self.category is None and self.tags is None and self.readme is None


def get_detail_texts(server: Server) -> dict[str, str]:
    """Return the details as a form shows them."""
    category = server.category if server.is_category_manual else ""
    return {"category": category, "tags": ", ".join(server.tags), "readme": server.readme}


def compute_digest(text: str) -> str:
    """Browsers submit every line ending as CRLF, so line endings do not affect the digest."""
    return sha256(normalize_newlines(text).encode()).hexdigest()


def apply_details(server: Server, details: Details) -> Server:
    """Return an unsaved copy of `server` with `details` applied.

    Raises `EditConflictError` if that overwrites a change made since `details.base_digests` were computed.
    """
    updated = copy(server)
    assign_metadata(updated, category=details.category, tags=details.tags, readme=details.readme, hidden=None)
    stored, submitted = get_detail_texts(server), get_detail_texts(updated)
    stale_names = [name for name, digest in details.base_digests.items() if compute_digest(stored[name]) != digest]
    if conflicts := {name: stored[name] for name in stale_names if stored[name] != submitted[name]}:
        raise EditConflictError(conflicts)
    return updated


def save_details(server: Server, details: Details) -> None:
    """Call this under the write lock, with `server` loaded under that lock. Raises `EditConflictError`."""
    apply_details(server, details)
    update_metadata(server, category=details.category, tags=details.tags, readme=details.readme)
