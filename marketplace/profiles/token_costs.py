"""The estimated token cost of a profile's tools, and collisions between their names."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from types import SimpleNamespace
from typing import NamedTuple

from marketplace.profiles.models import ProfileServer, get_named_tools
from registry.analysis.digests import find_tool_name_collisions
from registry.analysis.items import is_stub_tool
from registry.analysis.token_count import estimate_tool_tokens
from registry.catalog.models import Snapshot

LARGEST_TOOL_COUNT = 5


class ToolTokenCount(NamedTuple):
    name: str
    token_count: int
    entry: ProfileServer


@dataclass(frozen=True)
class ServerCost:
    tool_count: int
    token_count: int | None  # None if the cost of any of these tools is unknown.


@dataclass
class ProfileCost:
    """Covers the enabled tools of the servers that are not paused."""

    tools: list[ToolTokenCount] = field(default_factory=list)
    by_entry: dict[int, ServerCost] = field(default_factory=dict)
    collisions: dict[str, list[str]] = field(default_factory=dict)
    unknown_count: int = 0  # Servers with an unknown cost, which `total` omits wholly or in part.

    @property
    def total(self) -> int | None:
        """A lower bound if `unknown_count` is not 0, and None if no cost is known."""
        return sum(tool.token_count for tool in self.tools) if self.tools or not self.unknown_count else None

    @property
    def largest_tools(self) -> list[ToolTokenCount]:
        return heapq.nlargest(LARGEST_TOOL_COUNT, self.tools, key=lambda tool: tool.token_count)


def get_token_count(tool: dict) -> int | None:
    return None if is_stub_tool(tool) else estimate_tool_tokens(tool)


def estimate_profile_cost(entries: Iterable[ProfileServer]) -> ProfileCost:
    """`entries` may have their snapshot content deferred."""
    active = [entry for entry in entries if not entry.is_paused]
    digests = {entry: entry.snapshot.digest for entry in active if entry.snapshot}
    tools = _load_token_counts(digests.values())
    cost = ProfileCost(unknown_count=len(active) - len(digests))
    names = []
    for entry, digest in digests.items():
        disabled = set(entry.disabled_tools)
        enabled = [(name, count) for name, count in tools[digest] if name not in disabled]
        known = [ToolTokenCount(name, count, entry) for name, count in enabled if count is not None]
        is_complete = len(known) == len(enabled)
        cost.tools += known
        cost.unknown_count += not is_complete
        token_count = sum(tool.token_count for tool in known) if is_complete else None
        cost.by_entry[entry.pk] = ServerCost(len(enabled), token_count)
        names.append((entry.key, tuple(name for name, _count in enabled)))
    cost.collisions = _find_collisions(tuple(names))
    return cost


@lru_cache(maxsize=32)
def _find_collisions(names: tuple[tuple[str, tuple[str, ...]], ...]) -> dict[str, list[str]]:
    return find_tool_name_collisions({key: {"tools": [{"name": name} for name in tools]} for key, tools in names})


@lru_cache(maxsize=4096)
def _get_cache_slot(digest: str) -> SimpleNamespace:
    return SimpleNamespace(tools=None)


def _load_token_counts(digests: Iterable[str]) -> dict[str, list[tuple[str, int | None]]]:
    """Return each tool's name and token count by digest. Snapshots are immutable, so only uncached ones are queried."""
    slots = {digest: _get_cache_slot(digest) for digest in digests}
    uncached = [digest for digest, slot in slots.items() if slot.tools is None]
    for snapshot in Snapshot.objects.filter(digest__in=uncached).iterator(100):
        slots[snapshot.digest].tools = [(tool["name"], get_token_count(tool)) for tool in get_named_tools(snapshot)]
    return {digest: slot.tools or [] for digest, slot in slots.items()}
