"""Property tests of the browser's config reader, run in Node.js."""

import json
import random
import shlex
import subprocess

import pytest

from tests.support.needs import ROOT

pytestmark = pytest.mark.needs("node")

SECRET = "sk_live_SECRET1"
READER_SCRIPT = """
import { readFileSync } from "node:fs";
const { readHostConfig } = await import(process.argv[1]);
console.log(JSON.stringify(await readHostConfig(readFileSync(0, "utf8"))));
"""
# Each runner: registry type, command prefixes, options without a value, options with a value.
RUNNERS = [
    (
        "npm",
        ["npx", "bunx", "pnpm dlx", "cmd /c npx.cmd", "npm exec", "/usr/bin/npx", "env A=b npx"],
        ["-y", "--yes", "--ignore-scripts", "--offline", "--legacy-peer-deps", "--no-audit", "--new-switch", "-Z"],
        ["--registry", "--cache", "--token", "--no-proxy", "--node-options", "--new-option"],
    ),
    (
        "pypi",
        ["uvx", "pipx run", "uv tool run"],
        ["-q", "--native-tls", "--no-cache", "--compile-bytecode", "--managed-python", "--new-switch"],
        ["--with", "-p", "--index-url", "--no-binary-package", "--no-build-package", "--new-option"],
    ),
    (
        "oci",
        ["docker run", "podman run", "docker container run", "docker --context work run"],
        ["-i", "-it", "--rm", "-P", "--no-healthcheck", "--sig-proxy", "--oom-kill-disable", "--new-switch"],
        ["-e", "-v", "-ie", "--name", "--entrypoint", "--label", "--new-option"],
    ),
    ("nuget", ["dnx"], ["--yes", "--allow-roll-forward", "--interactive"], ["--source", "--new-option"]),
]


def read_entries(*entries):
    config = json.dumps({"mcpServers": {f"s{index}": entry for index, entry in enumerate(entries)}})
    command = ["node", "--input-type=module", "-e", READER_SCRIPT, ROOT / "static/profiles/host-config.js"]
    return json.loads(subprocess.run(command, input=config, capture_output=True, text=True, check=True).stdout)


def generate_entry(generator):
    registry_type, prefixes, switches, value_options = generator.choice(RUNNERS)

    def generate_options():
        for _ in range(generator.randrange(4)):
            option, value = generator.choice(value_options), generator.choice([SECRET, "", f"a {SECRET} b", "npx"])
            yield from generator.choice([[generator.choice(switches)], [option, value], [f"{option}={value}"]])

    prefix = generator.choice(prefixes).split()
    words = [*prefix, *generate_options(), "notes-mcp", *generate_options(), SECRET, *generate_options()]
    in_shell = {"command": "sh", "args": ["-c", shlex.join(words)]}
    shapes = [in_shell, {"command": words[0], "args": words[1:]}, {"command": words}, {"command": shlex.join(words)}]
    return generator.choice(shapes), f"{registry_type}:notes-mcp"


def test_generated_command_line_yields_only_its_package():
    generator = random.Random(1)
    entries, expected_packages = zip(*(generate_entry(generator) for _ in range(5000)), strict=True)
    results = read_entries(*entries)
    for entry, expected, result in zip(entries, expected_packages, results, strict=True):
        assert result.get("package") in (expected, None), entry
    for entry, expected, result in zip(entries, expected_packages, results, strict=True):
        assert result.get("package") or expected in result["possiblePackages"], entry


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        (f"npx -y --ignore-scripts @example/notes-mcp {SECRET}", "npm:@example/notes-mcp"),
        (f"npx -y -- notes-mcp@1.0 {SECRET}", "npm:notes-mcp"),
        (f"uvx --native-tls --python 3.12 --from notes-mcp==1 {SECRET}", "pypi:notes-mcp"),
        (f"docker run -i --rm -e {SECRET} acme/notes:1 {SECRET}", "oci:acme/notes"),
        (f"node server.js --runner npx {SECRET}", None),
        (f"docker exec -i {SECRET} serve", None),
        (f"pnpm run {SECRET}", None),
        (f"npx -c {SECRET}", None),
        (f"/usr/bin/node /srv/npx {SECRET}", None),
        (f"npx ./server.js {SECRET}", None),
    ],
)
def test_package_is_detected_only_at_runner_package_position(command_line, expected):
    command, *arguments = command_line.split()
    assert read_entries({"command": command, "args": arguments})[0].get("package") == expected


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"command": "C:\\Program Files\\nodejs\\npx.cmd", "args": ["-y", "notes-mcp", SECRET]}, "npm:notes-mcp"),
        ({"command": "/usr/bin/npx -y @example/notes-mcp", "args": [SECRET]}, "npm:@example/notes-mcp"),
        ({"command": "/usr/bin/npx @example/notes-mcp", "args": [SECRET]}, "npm:@example/notes-mcp"),
        ({"command": f"docker run -e KEY=a\\ {SECRET} \\\n notes-mcp"}, "oci:notes-mcp"),
        ({"command": f"docker run -e KEY=$(lookup {SECRET} now) notes-mcp"}, None),
        ({"command": f"docker run -e 'KEY=a {SECRET} notes-mcp"}, None),
        ({"command": "npx", "args": f"-y notes-mcp {SECRET}"}, "npm:notes-mcp"),
    ],
)
def test_command_string_is_split_with_shell_rules(entry, expected):
    assert read_entries(entry)[0].get("package") == expected


def test_url_in_bridge_option_is_not_the_endpoint():
    arguments = ["mcp-proxy", "--token-url", f"https://{SECRET}.example/", "https://notes.example/mcp"]
    assert read_entries({"command": "uvx", "args": arguments})[0]["url"] == "https://notes.example/mcp"
