"""Seed data: well-known servers for a new site. An imported or published record of the same name replaces one."""

import json
from importlib.resources import files

from registry.catalog import json_stream
from registry.catalog.models import Origin, Server
from registry.catalog.services import importer

SEED_SOURCE = "Plaza's starter catalog"
SEED_FILE = files("registry.catalog").joinpath("seed.jsonl")


def read_seed_documents() -> list[dict]:
    return [json.loads(line)["server"] for line in SEED_FILE.read_bytes().splitlines()]


def load_seed_catalog() -> int:
    """Import `SEED_FILE` if the catalog is empty. Return the number of releases added."""
    if Server.objects.exclude(origin=Origin.BUILTIN).exists():
        return 0
    with SEED_FILE.open("rb") as file:
        return importer.import_records(json_stream.read_records(file), SEED_SOURCE).added  # type: ignore[arg-type]
