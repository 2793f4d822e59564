import json
import tomllib
from urllib.parse import unquote

import pytest

from registry.catalog.models import Server
from tests.registry.hosts.support import HOSTS, make_package, parse_strictly
from tests.support.catalog import add_server

pytestmark = pytest.mark.django_db
CONFIG_PATH = "/api/v1/servers/com.example/weather/config"


@pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.id)
def test_config_body_is_host_config_text(client, host, django_assert_num_queries):
    add_server()

    with django_assert_num_queries(1):
        response = client.get(CONFIG_PATH, {"host": host.id}, headers={"Accept": "text/plain"})

    assert response["Content-Type"] == "text/plain; charset=utf-8"
    assert len(parse_strictly(host, response.text)[host.key_path[0]]) == 1
    assert "http://127.0.0.1:9/mcp" in response.text


def test_config_accepts_connection_option_and_encoded_slash(client):
    add_server(packages=make_package("pypi")["packages"])

    response = client.get("/api/v1/servers/com.example%2Fweather/config?host=codex&way=pypi")

    assert tomllib.loads(response.text) == {
        "mcp_servers": {"weather": {"command": "uvx", "args": ["weather-mcp@1.2.3"]}}
    }


def test_config_returns_start_command_in_note_header(client):
    add_server(
        url=None, packages=make_package(transport={"type": "sse", "url": "http://localhost:3000/sse"})["packages"]
    )

    response = client.get(CONFIG_PATH, {"host": "cursor"})

    assert json.loads(response.text) == {"mcpServers": {"weather": {"url": "http://localhost:3000/sse"}}}
    assert unquote(response["Plaza-Note"]).endswith("npx -y weather-mcp@1.2.3")


@pytest.mark.parametrize(
    ("path", "status", "expected_error"),
    [
        (CONFIG_PATH, 400, "`host` parameter is required"),
        (f"{CONFIG_PATH}?host=emacs%00", 400, "Choose one of: cherry-studio"),
        (f"{CONFIG_PATH}?host=zed&way=npm", 422, "Available options: streamable-http"),
        ("/api/v1/servers/com.example/empty/config?host=zed", 422, "nothing to run"),
        ("/api/v1/servers/com.example/hidden/config?host=zed", 404, "no server"),
        ("/api/v1/servers/com.example/absent/config?host=zed", 404, "no server"),
    ],
)
def test_config_error_has_status_and_message(client, path, status, expected_error):
    add_server()
    add_server("com.example/empty", url=None)
    Server.objects.filter(pk=add_server("com.example/hidden").pk).update(hidden=True, is_visible=False)

    response = client.get(path)

    assert response.status_code == status
    assert expected_error in response.json()["error"]
