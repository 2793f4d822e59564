import gzip
import json
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from marketplace.publishing.validation.documents import collect_errors
from marketplace.publishing.validation.schema import FORMAT_CHECKER, OFFICIAL_SCHEMA
from tests.support.catalog import build_document
from tests.support.needs import SHARED_DIRECTORY

SECRET = "ghp_" + "aB3d" * 9


@pytest.mark.needs("shared")
@pytest.mark.one_database
@pytest.mark.parametrize("name", ["latest", "versions", "large"])
@pytest.mark.slow
def test_real_records_match_official_schema_except_for_documented_rules(name):
    schema = json.loads((SHARED_DIRECTORY / "spec" / "server.schema.json").read_text())
    official, outcomes, rules = Draft7Validator(schema, format_checker=FORMAT_CHECKER), set(), set()
    with gzip.open(SHARED_DIRECTORY / "data" / f"registry-{name}.jsonl.gz") as lines:
        for server in (json.loads(line)["server"] for line in lines):
            violated_rules = {issue.rule for issue in collect_errors(server)}
            assert ("schema" not in violated_rules) == official.is_valid(server), server["name"]
            outcomes.add("schema" in violated_rules)
            rules |= violated_rules
    documentation = (Path(__file__).parents[3] / "docs" / "publishing.md").read_text()
    assert outcomes == {True, False}
    assert [rule for rule in rules - {"schema"} if f"| `{rule}` |" not in documentation] == []


@pytest.mark.parametrize(
    ("fields", "path", "fix"),
    [
        ({"website_url": "https://example.com"}, "website_url", "websiteUrl"),
        ({"version": "^1.2"}, "version", "exact"),
        ({"description": "x" * 101}, "description", "100"),
        ({"url": "https://example.com/{tenant}"}, "remotes[0].variables", "tenant"),
        ({"packages": [{"registryType": "npm", "identifier": "a"}]}, "packages[0].transport", "stdio"),
        ({"_meta": {"local.plaza/observed": {}}}, "_meta.local.plaza/observed", "Remove"),
        ({"_meta": {"a": "x" * 140_000}}, "", "128 KiB"),
        ({"_meta": {"a": json.loads("[" * 40 + "]" * 40)}}, "", "32 levels"),
        ({"description": f"Use {SECRET}"}, "description", "secret"),
        ({"_meta": {SECRET: 1}}, "_meta", "secret"),
        ({"url": "https://example.com/mcp?api_key=9f8a7b6c5d4e3f2a1b"}, "remotes[0].url", "secret"),
    ],
)
def test_issue_names_field_and_fix(fields, path, fix):
    (issue,) = collect_errors(build_document(**fields))
    assert issue.path == path
    assert fix in issue.message
    assert SECRET not in str(issue)


def test_loopback_remote_requires_allowlist_entry(settings):
    assert collect_errors(build_document()) == []
    settings.PLAZA_ALLOWED_NETWORKS = "127.0.1.0/24"
    assert [issue.rule for issue in collect_errors(build_document())] == ["private-address"]


@pytest.mark.needs("shared")
def test_vendored_schema_matches_published_schema():
    def remove_examples(value):
        if not isinstance(value, dict):
            return value
        return {key: remove_examples(item) for key, item in value.items() if key != "examples"}

    published = json.loads((SHARED_DIRECTORY / "spec" / "server.schema.json").read_text())
    assert remove_examples(OFFICIAL_SCHEMA) == remove_examples(published)


def build_package(**fields):
    return {"registryType": "npm", "identifier": "a", "transport": {"type": "stdio"}} | fields


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"name": "a/b\n"}, "name"),
        ({"name": "a/"}, "name"),
        ({"title": ""}, "title"),
        ({"websiteUrl": "private value"}, "websiteUrl"),
        ({"icons": [{"src": "https://example.com/a", "sizes": ["٤x٤"]}]}, "icons[0].sizes[0]"),
        ({"icons": [{"src": "https://example.com/a", "theme": ["private value"]}]}, "icons[0].theme"),
        ({"remotes": [{"type": "private value"}]}, "remotes[0].type"),
        ({"remotes": ["private value"]}, "remotes[0]"),
        ({"packages": [build_package(version="latest")]}, "packages[0].version"),
        ({"packages": [build_package(fileSha256="private value")]}, "packages[0].fileSha256"),
        ({"packages": [build_package(packageArguments=[{"type": "positional"}])]}, "packages[0].packageArguments[0]"),
    ],
)
def test_schema_violation_gives_one_issue_that_omits_the_value(fields, path):
    (issue,) = collect_errors(build_document() | fields)
    assert (issue.path, issue.rule) == (path, "schema")
    assert "private value" not in issue.message


def test_issue_count_is_limited():
    assert len(collect_errors(build_document(icons=[1] * 60_000))) == 100
