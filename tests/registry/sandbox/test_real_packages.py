"""Published servers, from the indexes configured for npm and uv."""

import pytest

from registry.sandbox.probe import probe_package
from tests.registry.sandbox.index import build_package_entry

pytestmark = [pytest.mark.needs("bwrap", "npm", "git"), pytest.mark.one_database, pytest.mark.slow]


@pytest.mark.parametrize(
    ("registry", "name", "version", "tool", "count"),
    [
        ("npm", "@modelcontextprotocol/server-everything", "2026.8.31", "echo", 13),
        ("npm", "@modelcontextprotocol/server-filesystem", "2026.8.31", "read_text_file", 14),
        ("npm", "@playwright/mcp", "0.0.88", "browser_navigate", 25),
        ("pypi", "mcp-server-time", "2026.10.19", "convert_time", 2),
        ("pypi", "mcp-server-git", "2026.10.19", "git_status", 12),
    ],
)
def test_published_package_lists_its_tools(registry, name, version, tool, count):
    result = probe_package(build_package_entry(registry, name, version), "io.example/not-its-name")
    assert result.starts, (result.error_message, result.stderr)
    names = [item["name"] for item in result.probe_result.capabilities["tools"]]
    assert (tool in names, len(names), result.version, result.is_ownership_verified) == (True, count, version, False)
