import pytest

from registry.hosts.loader import find_host
from registry.hosts.platforms import LINUX, MACOS, WINDOWS, Platform
from tests.registry.hosts.support import HOSTS


@pytest.mark.parametrize(
    ("host", "variable", "relative_path"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini-cli", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.json"),
        ("copilot-cli", "COPILOT_HOME", "mcp-config.json"),
        ("continue", "CONTINUE_GLOBAL_DIR", "config.yaml"),
        ("vscode", "VSCODE_APPDATA", "Code/User/mcp.json"),
        ("vscode", "VSCODE_PORTABLE", "user-data/User/mcp.json"),
        ("cline", "CLINE_DIR", "data/settings/cline_mcp_settings.json"),
        ("goose", "GOOSE_PATH_ROOT", "config/config.yaml"),
    ],
)
def test_config_path_follows_environment_variable(tmp_path, host, variable, relative_path):
    platform = Platform(LINUX, tmp_path / "home", {variable: str(tmp_path / "other")})

    assert find_host(host).get_config_path(platform) == tmp_path / "other" / relative_path


@pytest.mark.parametrize(
    ("host", "system", "existing_path"),
    [
        ("opencode", LINUX, ".config/opencode/opencode.jsonc"),
        ("cline", LINUX, ".config/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
        ("claude-desktop", WINDOWS, "Packages/Claude_1/LocalCache/Roaming/Claude/claude_desktop_config.json"),
    ],
)
def test_config_path_prefers_existing_alternative_file(tmp_path, host, system, existing_path):
    file = tmp_path / existing_path
    file.parent.mkdir(parents=True)
    file.touch()

    assert find_host(host).get_config_path(Platform(system, tmp_path, {"LOCALAPPDATA": str(tmp_path)})) == file


@pytest.mark.parametrize("system", [MACOS, WINDOWS, LINUX])
@pytest.mark.parametrize("host", [host for host in HOSTS if host.get_default_config_paths()], ids=lambda host: host.id)
def test_is_installed_detects_config_file(tmp_path, host, system):
    platform = Platform(system, tmp_path)
    assert not host.is_installed(platform)

    host.get_config_path(platform).parent.mkdir(parents=True, exist_ok=True)
    host.get_config_path(platform).touch()

    assert host.is_installed(platform)


def test_opencode_config_path_ignores_additional_config_variable(tmp_path):
    platform = Platform(LINUX, tmp_path, {"OPENCODE_CONFIG": "project/opencode.json"})

    assert find_host("opencode").get_config_path(platform) == tmp_path / ".config/opencode/opencode.json"
