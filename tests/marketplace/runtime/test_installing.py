"""Plaza installed from a wheel or a Git URL, without a checkout."""

import re
import subprocess
import sys
import sysconfig

import pytest

from tests.mock_servers.runner import run_mock_servers
from tests.support.needs import ROOT

pytestmark = [pytest.mark.one_database, pytest.mark.slow]


def run_pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *arguments, "-q", "--no-deps", "--no-build-isolation"], check=True)


def build_wheel(directory):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory], cwd=ROOT, check=True)
    return str(next(directory.glob("*.whl")))


def get_git_url(directory):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("get_requirement", [build_wheel, pytest.param(get_git_url, marks=pytest.mark.needs("git"))])
def test_installed_package_serves_imports_probes_and_syncs(get_requirement, site, tmp_path):
    run_pip("install", "--target", tmp_path / "lib", get_requirement(tmp_path))
    site.program = tmp_path / "lib" / "bin" / "plaza"
    site.env["PYTHONPATH"] = f"{tmp_path / 'lib'}:{sysconfig.get_path('purelib')}"
    assets_directory = site.run(
        "manage", "shell", "-v0", "-c", "from django.conf import settings; print(settings.ASSETS_DIRECTORY)"
    )
    assert assets_directory.stdout.strip() == str(tmp_path / "lib" / "marketplace")

    site.start("--no-worker")
    page = site.get("/servers/com.notion/mcp")
    assert "Notion" in page.text
    assets = set(re.findall(r'(?:href|src)="(/static/[^"#]+)', page.text))
    assert {site.get(asset).status_code for asset in assets} == {200}
    assert "登录" in site.get("/", headers={"Accept-Language": "zh-CN"}).text
    assert "PLAZA_DATA_DIR" in site.get("/docs/settings").text and site.get("/docs/changelog").is_success

    with run_mock_servers("modern") as fleet:
        site.run("import", fleet.catalog_path)
        site.run("sweep", "--all")
        server = fleet.get_server("modern")
    assert site.get(f"/api/v1/servers/{server['name']}").json()["tool_count"] == server["tools"]
    home = {"HOME": str(tmp_path), "PLAZA_CLIENT_DIR": str(tmp_path / "client")}
    user = {"PLAZA_URL": site.url, "PLAZA_TOKEN": site.create_token("ada"), **home}
    site.run("add", server["name"], **user)
    site.run("sync", "--host", "cursor", "--yes", **user)
    assert server["url"] in (tmp_path / ".cursor" / "mcp.json").read_text()
