from functools import lru_cache
from typing import Any

import orjson
from django.db import models

from registry.protocol.messages import ProbeMessage, to_message


class ProbeMessageField(models.TextField):
    """Stores a `ProbeMessage` as the JSON of its parts, and an empty one as ""."""

    def from_db_value(self, value: str | None, expression: object, connection: object) -> ProbeMessage | None:
        return None if value is None else _decode_message(value)

    def to_python(self, value: Any) -> ProbeMessage | None:
        return value if value is None or isinstance(value, ProbeMessage) else _decode_message(value)

    def get_prep_value(self, value: Any) -> str | None:
        return orjson.dumps(to_message(value).parts).decode() if value else value


@lru_cache(maxsize=1024)
def _decode_message(text: str) -> ProbeMessage:
    # A worker that still runs the previous release may have written plain text.
    return to_message(orjson.loads(text) if text.startswith('[{"code":') else text)
