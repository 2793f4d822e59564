import re

import pytest

from registry.monitor.models import Endpoint
from registry.monitor.services import endpoints
from tests.support.catalog import add_server

pytestmark = pytest.mark.django_db
DOWN_URL, UP_URL = "https://eu.example.com/mcp", "https://us.example.com/mcp"
CONFIG_PATH = "/api/v1/servers/com.example/weather/config"


@pytest.fixture(autouse=True)
def server():
    server = add_server(remotes=[{"type": "streamable-http", "url": url} for url in (DOWN_URL, UP_URL)])
    endpoints.consume_all_changes()
    Endpoint.objects.filter(address=DOWN_URL).update(status="down")
    Endpoint.objects.filter(address=UP_URL).update(status="up")
    return server


def test_config_api_defaults_to_a_working_endpoint(client):
    response = client.get(CONFIG_PATH, {"host": "cursor"})

    assert response.text.count(UP_URL) == 1
    assert response["Plaza-Status"] == "up"
    assert client.get(CONFIG_PATH, {"host": "cursor", "way": response["Plaza-Way"]}).text == response.text


def test_config_api_keeps_a_requested_endpoint_and_reports_that_it_is_down(client):
    response = client.get(CONFIG_PATH, {"host": "cursor", "way": "streamable-http"})

    assert DOWN_URL in response.text
    assert (response["Plaza-Status"], response["Plaza-Note"]) == ("down", "This endpoint is down.")


def test_panel_defaults_to_a_working_endpoint_and_lists_each_url_with_its_status(client, server):
    html = client.get(server.get_absolute_url()).text

    assert f"data-launch>{UP_URL}<" in html
    choices = re.findall(r"data-option=.*?>(https://[^<]*)<.*?status status-(\w+)", html, re.DOTALL)
    assert choices == [(DOWN_URL, "down"), (UP_URL, "up")]
    assert "Another endpoint in the list above is available" not in html
    assert (
        "Another endpoint in the list above is available"
        in client.get(server.get_absolute_url(), {"way": "streamable-http"}).text
    )
