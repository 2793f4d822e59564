"""Compares a server's live listing with the approved one, which comes from the site or from a local record."""

from collections.abc import Iterator
from contextlib import contextmanager

from marketplace.client.profile import Profile, ProfileServer
from marketplace.client.state_directory import StateDirectory, compute_digest
from marketplace.gateway.normalization import LISTS, compute_item_digest, get_valid_items
from registry.analysis.diffs import Difference, diff_capabilities
from registry.analysis.items import get_objects, get_string, has_stub_tools, is_stub_tool
from registry.protocol.json_types import Json

RECORDS_DIRECTORY = "listings"
INSTRUCTIONS = "instructions"
# The keys of a stored record.
_APPROVED = "own"  # a locally approved listing, which overrides the site's
_OBSERVED = "seen"  # the last live listing that differed from the approved one
_CLIENT_CAPABILITIES = "host"  # of the host for which that listing was fetched
_SUCCESSOR_DIGEST = "heir"  # of the snapshot whose record inherited the approved listing


class Approval:
    """There is one record per release and snapshot, because the gateways of several hosts receive an approval at
    different times, and an outdated gateway must not overwrite the state of the others."""

    def __init__(self, state_directory: StateDirectory, profile: Profile, server: ProfileServer) -> None:
        self._directory, self.server = state_directory, server
        identity = [profile.site_url, profile.name, server.name, server.version]
        self._record_name, fallback_name, import_pointer = (
            f"{RECORDS_DIRECTORY}/{compute_digest([*identity, snapshot])}"
            for snapshot in (server.snapshot_digest, None, {"imported": True})
        )
        # After the site's first probe the profile no longer names the imported snapshot, so this record does.
        self._import_pointer = import_pointer if server.is_imported else ""
        self._items_by_kind: dict[str, dict[str, Json]] = {}
        self._record = state_directory.read_record(self._record_name, raise_on_corruption=True)
        if server.snapshot_digest and not self._record:
            pointer = {} if server.is_imported else state_directory.read_record(import_pointer)
            self._copy_previous_listing(pointer.get("name", fallback_name))
        self._write_import_pointer()

    @property
    def approved_listing(self) -> Json | None:
        return self._record.get(_APPROVED) or self.server.capabilities

    @property
    def observed_listing(self) -> Json | None:
        return self._record.get(_OBSERVED)

    @property
    def has_stubs(self) -> bool:
        """Whether imported tools lack a schema that no live listing has supplied yet."""
        return self._is_unconfirmed_import and has_stub_tools(self.approved_listing)

    @property
    def needs_listing(self) -> bool:
        """Whether a live listing is required before all of the server's tools can be exposed."""
        is_empty_import = self._is_unconfirmed_import and not self.get_items("tools")
        return self.approved_listing is None or self.has_stubs or is_empty_import

    @property
    def _is_unconfirmed_import(self) -> bool:
        return self.server.is_imported and _APPROVED not in self._record

    def get_items(self, kind: str) -> dict[str, Json]:
        """Return the approved items of one list by identifier, without stubs."""
        if kind not in self._items_by_kind:
            items = get_objects(self.approved_listing, kind)
            if self.has_stubs:  # The other lists of such an import lack fields too.
                items = [item for item in items if kind == "tools" and not is_stub_tool(item)]
            self._items_by_kind[kind] = get_valid_items({kind: items}, kind)
        return self._items_by_kind[kind]

    def find_unapproved_items(self, live_listing: Json, kind: str = "tools") -> dict[str, str]:
        """Map each item of `kind` that must be blocked to the reason. A first listing is stored as approved."""
        if self._is_first_listing(live_listing):
            with self._lock_record():
                if self._is_first_listing(live_listing):  # Another host's gateway may have stored one.
                    self._update_record({_APPROVED: self._merge_first_listing(live_listing)})
        if kind == INSTRUCTIONS:
            is_approved = get_string(live_listing, kind) in ("", get_string(self.approved_listing, kind))
            return {} if is_approved else {INSTRUCTIONS: "has changed"}
        approved = self.get_items(kind)
        return {
            name: "has changed" if name in approved else "is new"
            for name, item in get_valid_items(live_listing, kind).items()
            if name not in approved or compute_item_digest(kind, item) != compute_item_digest(kind, approved[name])
        }

    def record_observed_listing(self, listing: Json | None, client_capabilities: Json) -> None:
        """Store `listing` for review. None clears it, unless it was observed with other `client_capabilities`."""
        is_same_client = client_capabilities == self._record.get(_CLIENT_CAPABILITIES)
        if listing != self.observed_listing and (listing or is_same_client):
            with self._lock_record():
                self._update_record({_OBSERVED: listing, _CLIENT_CAPABILITIES: client_capabilities})

    def get_differences(self) -> list[Difference]:
        if self.observed_listing is None:
            return []
        return diff_capabilities(*map(_normalize_listing, (self.approved_listing, self._merge_observed_listing())))

    def accept_changes(self) -> None:
        """Approve exactly what `get_differences` returned, even if the stored record has changed since."""
        merged_listing = self._merge_observed_listing()
        with self._lock_record():
            self._update_record({_APPROVED: merged_listing, _OBSERVED: None})

    def _merge_observed_listing(self) -> Json:
        """A list that could not be fetched keeps its approved items."""
        base = self._record.get(_APPROVED) or _normalize_listing(self.server.capabilities)
        return base | (self.observed_listing or {})

    def _is_first_listing(self, live_listing: Json) -> bool:
        if _APPROVED in self._record:  # A missing key is a list that has never been fetched.
            return not live_listing.keys() <= self._record[_APPROVED].keys()
        return self.approved_listing is None or self.server.is_imported

    def _merge_first_listing(self, live_listing: Json) -> Json:
        if _APPROVED in self._record:
            return live_listing | self._record[_APPROVED]
        overrides: Json = {kind: self._complete_items(kind, live_listing) for kind in LISTS if self.get_items(kind)}
        if not self.has_stubs and (instructions := get_string(self.approved_listing, INSTRUCTIONS)):
            overrides[INSTRUCTIONS] = instructions
        return live_listing | overrides

    def _complete_items(self, kind: str, live_listing: Json) -> list[Json]:
        """Replace each imported item with the live one if they agree on every imported field."""
        approved_items, live_items, completed = self.get_items(kind), get_valid_items(live_listing, kind), []
        for imported in get_objects(self.approved_listing, kind):
            name = get_string(imported, LISTS[kind].identifier)
            live_item, approved = live_items.get(name), approved_items.get(name)
            if live_item and approved:
                expected_item = live_item | {field: value for field, value in approved.items() if field in imported}
                if compute_item_digest(kind, expected_item) != compute_item_digest(kind, live_item):
                    live_item = None
            if item := live_item or approved:
                completed.append(item)
        return completed

    def _copy_previous_listing(self, record_name: str) -> None:
        """The site pins its first snapshot without a review, so that snapshot must not override a local approval."""
        predecessor = self._directory.read_record(record_name, raise_on_corruption=True)
        digest = self.server.snapshot_digest
        if _APPROVED in predecessor and predecessor.get(_SUCCESSOR_DIGEST, digest) == digest:
            with self._lock_record():
                self._directory.write_record(record_name, predecessor | {_SUCCESSOR_DIGEST: digest})
                if not self._record:
                    self._update_record({_APPROVED: predecessor[_APPROVED]})

    def _write_import_pointer(self) -> None:
        pointer_name, pointer = self._import_pointer, {"name": self._record_name}
        if pointer_name and _APPROVED in self._record and self._directory.read_record(pointer_name) != pointer:
            self._directory.write_record(pointer_name, pointer)

    @contextmanager
    def _lock_record(self) -> Iterator[None]:
        with self._directory.acquire_lock(RECORDS_DIRECTORY):
            self._set_record(self._directory.read_record(self._record_name) or self._record)
            yield
            self._write_import_pointer()

    def _update_record(self, changes: Json) -> None:
        record = {key: value for key, value in (self._record | changes).items() if value is not None}
        self._directory.write_record(self._record_name, record)
        self._set_record(record)

    def _set_record(self, record: Json) -> None:
        if record.get(_APPROVED) != self._record.get(_APPROVED):
            self._items_by_kind = {}
        self._record = record


def _normalize_listing(listing: Json | None) -> Json:
    lists: Json = {kind: list(get_valid_items(listing, kind).values()) for kind in LISTS}
    return lists | {INSTRUCTIONS: get_string(listing, INSTRUCTIONS)}
