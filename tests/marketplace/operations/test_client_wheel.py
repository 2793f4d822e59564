import html
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from marketplace.profiles.services import profiles
from tests.marketplace.accounts.support import make_token, make_user
from tests.support.catalog import add_server
from tests.support.needs import ROOT
from tests.support.site import PLAZA

IMPORT_ALL_MODULES = """
import importlib, importlib.util, pkgutil, marketplace, registry
assert not importlib.util.find_spec("django") and not importlib.util.find_spec("numpy")
for top in (marketplace, registry):
    for module in pkgutil.walk_packages(top.__path__, top.__name__ + "."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
"""


@pytest.mark.slow
@pytest.mark.one_database
@pytest.mark.needs("bash")
def test_setup_page_command_installs_client_wheel_and_signs_in(live_server, client, tmp_path):
    user = make_user("ada")
    profiles.enable_server(profiles.get_or_create_profile(user, "default"), add_server())
    page = client.get("/setup", headers={"Host": live_server.url.removeprefix("http://")}).text
    install_command = html.unescape(re.search(r"uv tool install[^<]+", page)[0])
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PLAZA_", "XDG_", "DJANGO_"))}
    env |= {
        "HOME": str(tmp_path),
        "PATH": f"{Path(PLAZA).parent}:{env['PATH']}",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        "UV_CONSTRAINT": str(ROOT / "requirements" / "run.txt"),
        "UV_PYTHON": sys.executable,
        "UV_SYSTEM_CERTS": "1",
    }

    def run_command(*command, **options):
        result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    run_command("bash", "-c", install_command, input=make_token(user, "sync") + "\n")
    plaza = (tmp_path / ".local" / "bin" / "plaza").resolve()
    run_command(plaza.with_name("python"), "-c", IMPORT_ALL_MODULES)
    assert run_command(plaza, "--version").startswith("plaza 0.")
    assert "operator" not in run_command(plaza, "--help")
    run_command(plaza, "sync", "--host", "cursor", "--yes")
    assert list(json.loads((tmp_path / ".cursor" / "mcp.json").read_text())["mcpServers"]) == ["weather"]

    # Repeating the command installs the site's current code, even if the version is the same.
    [command] = plaza.parents[1].glob("lib/*/site-packages/marketplace/cli/commands/list.py")
    command.unlink()
    run_command("bash", "-c", install_command, input=make_token(user, "sync") + "\n")
    assert "com.example/weather" in run_command(plaza, "list")
