"""Loads the text of servers for the keyword index, the embeddings and the category classifier."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from registry.analysis.items import get_string
from registry.catalog.models import Server
from registry.search import names
from registry.search.attribute_cache import compute_metadata_key, compute_tools_key
from registry.search.tokenizer import split_identifier

MAX_TOOLS = 2000
MAX_NAME_LENGTH = 200
MAX_DESCRIPTION_LENGTH = 1500
BATCH_SIZE = 200


class Tool(NamedTuple):
    name: str
    description: str

    @classmethod
    def from_definition(cls, tool: dict[str, Any]) -> "Tool":
        description = get_string(tool, "description" if tool.get("description") else "title")
        return cls(get_string(tool, "name")[:MAX_NAME_LENGTH], description[:MAX_DESCRIPTION_LENGTH])

    @property
    def sentence(self) -> str:
        return f"{split_identifier(self.name)}: {' '.join(self.description.split())[:400]}"


@dataclass(frozen=True)
class SearchDocument:
    id: int
    name: str
    title: str
    description: str
    tags: list[str]
    tools: list[Tool]
    tools_key: int

    @property
    def metadata_key(self) -> int:
        return compute_metadata_key(self.name, self.title, self.description, self.tags)

    @property
    def sentence(self) -> str:
        return " ".join([f"{names.get_display_name(self.name, self.title)}: {self.description}", *self.tags])


def load_documents(ids: Sequence[int]) -> Iterator[SearchDocument]:
    columns = ("id", "name", "title", "description", "tags", "snapshot__digest", "snapshot__content")
    for start in range(0, len(ids), BATCH_SIZE):
        rows: Any = Server.objects.filter(id__in=ids[start : start + BATCH_SIZE]).values_list(*columns)
        for server_id, name, title, description, tags, digest, content in rows:
            tools = list(map(Tool.from_definition, orjson.loads(content)["tools"][:MAX_TOOLS])) if content else []
            yield SearchDocument(server_id, name, title, description, tags, tools, compute_tools_key(digest))
