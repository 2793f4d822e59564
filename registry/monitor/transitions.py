"""The endpoint status transitions that a STATUS entry of the change log contains."""

from typing import NamedTuple

from registry.catalog.models import Change
from registry.protocol.messages import to_message

# The keys in `Change.detail`, in the order of the fields of `EndpointTransition`.
STORED_KEYS = ("endpoint_id", "address", "is_current", "old_status", "new_status", "cause", "reason")


class EndpointTransition(NamedTuple):
    endpoint_id: int  # The row may have been deleted since.
    address: str
    is_current: bool
    old_status: str
    new_status: str
    error_code: str
    error_message: str

    def serialize_fields(self) -> dict[str, object]:
        return dict(zip(STORED_KEYS, self, strict=True)) | {"reason": to_message(self.error_message).parts}


def get_endpoint_transitions(change: Change) -> list[EndpointTransition]:
    items = (item | {"reason": to_message(item["reason"])} for item in change.detail.get("endpoints", ()))
    return [EndpointTransition(*(item[key] for key in STORED_KEYS)) for item in items]
