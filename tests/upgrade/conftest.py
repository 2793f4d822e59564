"""A site and a user's computer, written by the released commit and then upgraded in place."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.marketplace.accounts.support import PASSWORD
from tests.marketplace.client import file_keyring
from tests.marketplace.client.support import PACKAGE_INDEX_URL, ClientEnvironment, build_secret_input
from tests.marketplace.gateway.support import PLAIN_SERVER, make_listing
from tests.support.catalog import build_document, build_record
from tests.support.site import PLAZA, Site
from tests.upgrade.mock_server import API_KEY, run_mock_server
from tests.upgrade.release import install_release

SEED_SCRIPT = Path(__file__).with_name("seed_release.py.txt")
TOTP_SECRET = "GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ"
PACKAGE_KEY = "package-key-2468"
USER_FILES = {
    "cursor": b'\xef\xbb\xbf{\r\n  // Mine.\r\n  "mcpServers": {\r\n    "mine": {"command": "x"},\r\n  }\r\n}\r\n',
    "codex": b'# Mine.\nmodel = "any"\n\n[mcp_servers.mine]\ncommand = "x"\n',
    "goose": b"# Mine.\nextensions: {}\n",
    "windsurf": b'{"mcpServers": {}}\n',
}


def build_seed_parameters(mock_url):
    def build_remotes(*paths, **fields):
        return [{"type": "streamable-http", "url": mock_url + path, **fields} for path in paths]

    package = {
        "registryType": "npm",
        "registryBaseUrl": PACKAGE_INDEX_URL,
        "identifier": "@made.up/files",
        "version": "1.0.0",
    }
    package["transport"] = {"type": "stdio"}
    package["environmentVariables"] = [build_secret_input("FILES_KEY"), {"name": "ROOT", "isRequired": True}]
    return {
        "password": PASSWORD,
        "totp_secret": TOTP_SECRET,
        "api_key": API_KEY,
        "private_url": f"{mock_url}/private",
        "first_releases": [
            build_document("com.example/weather", remotes=build_remotes("/weather")),
            build_document("com.example/dead", remotes=build_remotes("/dead")),
            build_document("com.example/regions", remotes=build_remotes("/eu", "/us")),
            build_document(
                "com.example/private", remotes=build_remotes("/private", headers=[build_secret_input("Authorization")])
            ),
            build_document("com.example/files", url=None, packages=[package]),
        ],
        "second_releases": [
            build_document("com.example/weather", "1.1.0", remotes=build_remotes("/weather-v2")),
            build_document("com.example/regions", "1.0.1", remotes=build_remotes("/us", "/eu")),
        ],
    }


def write_site(state):
    site = state.site
    site.import_records(
        build_record("org.spam/offers"), build_record("org.imported/notes", tools=["take_note"], category="databases")
    )
    seed_parameters = json.dumps(build_seed_parameters(state.mock_server.url))
    script = f"exec(open({str(SEED_SCRIPT)!r}).read(), {{}})"
    output = site.run("manage", "shell", "--no-imports", "-c", script, SEED_PARAMETERS=seed_parameters).stdout
    state.secrets = json.loads(output)
    site.start("--no-worker")
    state.servers = {
        row["name"]: site.get(f"/api/v1/servers/{row['name']}").json()
        for row in site.get("/api/v1/servers?copies=show").json()["results"]
        if not row["name"].startswith("local.plaza/")
    }
    state.work_profile = site.get("/api/v1/sync?profile=work", token=state.secrets["token"]).json()


def write_client_state(state, environment_link):
    computer = state.computer

    def run_release(*arguments, status=0, **env):
        command = [environment_link / "bin/python", "-P", "-m", "marketplace.cli", *arguments]
        result = subprocess.run(
            command, env=computer.build_environment(**env), input="", capture_output=True, text=True
        )
        assert result.returncode == status, result.stdout + result.stderr

    # One secret goes to a keyring, and the token and another secret to secrets.json.
    computer.install_program("npx", PLAIN_SERVER.read_text())
    (computer.home / "file_keyring.py").write_text(Path(file_keyring.__file__).read_text())
    computer.env["PYTHONPATH"] = str(computer.home)
    keyring = {"PYTHON_KEYRING_BACKEND": "file_keyring.Keyring", "DBUS_SESSION_BUS_ADDRESS": f"{computer.home}/keyring"}
    for host, content in USER_FILES.items():
        computer.get_config_path(host, content)
    run_release("login", state.site.url)
    del computer.env["PLAZA_URL"], computer.env["PLAZA_TOKEN"]
    run_release("sync", "--host", "cursor", FILES_KEY=PACKAGE_KEY, **keyring)
    run_release("sync", "--host", "cursor,codex,goose", AUTHORIZATION=API_KEY)
    run_release("sync", "--host", "windsurf", "--gateway")

    # The gateway approves a first listing, the user accepts a second, and a third awaits review.
    for tool_names, action in (("read",), "first"), (("read", "write"), "accept"), (("read", "write", "wipe"), "wait"):
        (computer.home / "files.json").write_text(json.dumps(make_listing(*tool_names)))
        run_release("connect", "--check", status=int(action != "first"))
        if action == "accept":
            run_release("connect", "--review", "--yes")


@pytest.fixture(scope="package")
def upgrade_state(tmp_path_factory):
    """`site` runs today's code on the release's data. `servers` and `work_profile` are the release's API responses."""
    release_environment, directory = install_release(), tmp_path_factory.mktemp("upgrade")
    # Host files name `plaza` by its path, which an upgrade keeps.
    environment_link = directory / "environment"
    environment_link.symlink_to(release_environment)
    tools_by_path = {path: ["forecast", "erase"] for path in ("/weather", "/eu", "/us")}
    tools_by_path |= {"/weather-v2": ["forecast", "erase", "warn"], "/private": ["list_documents"]}
    with run_mock_server(tools_by_path) as mock_server, Site(directory / "site", PLAZA_HOST_RATE="100") as site:
        state = SimpleNamespace(site=site, mock_server=mock_server)
        site.program = release_environment / "bin/plaza"
        write_site(state)
        state.computer = ClientEnvironment(directory / "home", site.url, state.secrets["token"])
        write_client_state(state, environment_link)
        site.stop()
        state.backup, state.export = directory / "release.backup.gz", directory / "release.jsonl"
        site.run("backup", state.backup)
        site.run("export", state.export)

        site.program = PLAZA
        environment_link.unlink()
        environment_link.symlink_to(sys.prefix)
        state.migrated_backup = directory / "migrated.backup.gz"
        site.run("manage", "migrate")
        site.run("backup", state.migrated_backup)
        site.start("--no-worker")
        yield state
