"""The tools of the mock servers: real ones from a file, or generated ones of about the same size."""

import gzip
import json
import random
from pathlib import Path

from tests.mock_servers.server import Json

VERBS = ["search", "get", "list", "create", "update", "archive", "compare", "export"]
NOUNS = ["invoice", "forecast", "ticket", "route", "recipe", "playlist", "contact", "report", "booking", "sensor"]
PARAMETERS = {
    "query": {"type": "string", "description": "Words to look for. Quote a phrase to match it exactly."},
    "id": {"type": "string", "description": "The identifier that an earlier search returned."},
    "limit": {"type": "integer", "minimum": 1, "maximum": 100, "description": "How many results to return."},
    "since": {"type": "string", "format": "date", "description": "Leave out anything older than this day."},
    "order": {"type": "string", "enum": ["newest", "oldest", "relevance"], "description": "How to sort results."},
    "tags": {"type": "array", "items": {"type": "string"}, "description": "Labels that must all be present."},
}


def generate_listings(count: int = 200) -> list[Json]:
    rng = random.Random(0)
    actions = [(verb, noun) for verb in VERBS for noun in NOUNS]
    return [
        {
            "name": f"Simulated {NOUNS[n % len(NOUNS)]} server {n}",
            "tools": [generate_tool(rng, *action) for action in rng.sample(actions, rng.choice([2, 4, 7, 12, 35]))],
        }
        for n in range(count)
    ]


def generate_tool(rng: random.Random, verb: str, noun: str) -> Json:
    names = rng.sample(list(PARAMETERS), rng.randint(1, len(PARAMETERS)))
    return {
        "name": f"{verb}_{noun}",
        "description": f"{verb.title()} a {noun} in the current workspace. Returns each {noun} with its identifier, "
        "its owner and the time of its last change, or an empty list when nothing matches.",
        "inputSchema": {"type": "object", "properties": {n: PARAMETERS[n] for n in names}, "required": names[:1]},
    }


def load_listings(path: Path) -> list[Json]:
    """Load the real listings whose tools are valid and have distinct names."""
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    return [
        row
        for row in rows
        if row["tools"]
        and len({tool["name"] for tool in row["tools"]}) == len(row["tools"])
        and all(is_valid_tool(tool) for tool in row["tools"])
    ]


def is_valid_tool(tool: Json) -> bool:
    schema = tool.get("inputSchema")
    return (
        isinstance(schema, dict)
        and schema.get("type") == "object"
        and isinstance(schema.get("properties", {}), dict)
        and all(isinstance(part, dict) for part in schema.get("properties", {}).values())
        and isinstance(schema.get("required", []), list)
        and isinstance(tool.get("description", ""), str)
    )
