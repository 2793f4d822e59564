"""Reads, samples, repeats or generates the records that the benchmarks use."""

import gzip
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.mock_servers.listings import generate_listings

OBSERVED_KEY = "local.plaza/observed"
SUBJECTS = "weather pdf github postgres calendar email browser stocks maps notes slack docker music flights images"
VERBS = "search read create translate monitor summarise convert query schedule analyse"


def read_records(path: str | Path) -> list[dict[str, Any]]:
    """Read JSON Lines, which are gzipped if `path` ends in .gz."""
    with (gzip.open if Path(path).suffix == ".gz" else open)(path, "rb") as lines:
        return [json.loads(line) for line in lines]


def get_tools(record: dict[str, Any]) -> list[dict[str, Any]]:
    return record["_meta"].get(OBSERVED_KEY, {}).get("tools", [])


def iter_scaled_catalog(catalog: Path | None, size: int) -> Iterator[dict]:
    """Yield the servers with the median and the highest tool count, then `size` sampled or repeated others."""
    records = read_records(catalog) if catalog else list(_generate_records(5000))
    with_tools = sorted(filter(get_tools, records), key=lambda record: len(get_tools(record)))
    representatives = [with_tools[len(with_tools) // 2], with_tools[-1]]
    yield from representatives
    others = [record for record in records if record not in representatives]
    for number in range(size):
        copy_number, index = divmod(number * max(len(others) // size, 1), len(others))
        server = others[index]["server"]
        yield others[index] | {"server": server | {"name": server["name"].replace("/", f"{copy_number or ''}/")}}


def _generate_records(count: int) -> Iterator[dict]:
    rng, listings = random.Random(1), generate_listings()
    for number in range(count):
        subjects, verbs = rng.sample(SUBJECTS.split(), 2), rng.sample(VERBS.split(), 2)
        server = {
            "name": f"com.example.team{number // 3}/{subjects[0]}-{number}",
            "description": f"{verbs[0].title()} {subjects[0]} and {verbs[1]} {subjects[1]} for team {number // 3}.",
            "version": "1.0.0",
            "remotes": [{"type": "streamable-http", "url": f"http://127.0.0.{number % 250 + 1}:9/{number}"}],
        }
        observed = {"observedAt": "2026-01-01T00:00:00Z", "tools": rng.choice(listings)["tools"]}
        yield {"server": server, "_meta": {OBSERVED_KEY: observed} if number % 4 == 0 else {}}
