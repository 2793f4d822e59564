import orjson
import pytest

from tests.support.catalog import add_server

SERVER_PATH = "/servers/com.example/weather"


@pytest.mark.django_db
@pytest.mark.parametrize(
    "path",
    [
        f"{SERVER_PATH}/tools?page=9",
        f"{SERVER_PATH}/tools?q=job+7",
        f"{SERVER_PATH}/tools?name=tool_7",
        f"/api/v1{SERVER_PATH}",
        "/tools?q=job",
    ],
)
def test_repeated_request_does_not_parse_whole_snapshot(client, monkeypatch, path):
    add_server(tools=[{"name": f"tool_{index}", "description": f"Does job {index}."} for index in range(1000)])
    first_response = client.get(path)
    parse_json, parsed_sizes = orjson.loads, []

    def record_size(content):
        parsed_sizes.append(len(content))
        return parse_json(content)

    monkeypatch.setattr(orjson, "loads", record_size)
    response = client.get(path)
    assert response.text.count("Does job") == first_response.text.count("Does job") > 0
    assert sum(parsed_sizes) < 10_000
