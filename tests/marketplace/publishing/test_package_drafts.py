import json

import pytest

from marketplace.publishing.drafts import package_index
from registry.catalog.models import Server
from registry.sandbox import indexes, runtimes
from tests.marketplace.publishing.support import open_draft, read_form, submit_release

NPM_PACKAGE = {"dist-tags": {"latest": "1.2.0"}, "versions": {"1.2.0": {"description": "From npm."}}}
PYPI_PACKAGE = {"info": {"version": "0.3", "summary": "From PyPI."}}
load_indexes = package_index.get_indexes


@pytest.fixture
def npm_url(stub_responses, monkeypatch, tmp_path):
    """Remove Node.js and all npm settings. Return the URL of the stub registry."""
    stub_indexes = package_index.get_indexes
    cached_functions = (runtimes.find_node, runtimes.find_npm, indexes.get_public_index_url, load_indexes)
    for function in cached_functions:
        function.cache_clear()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("NPM_CONFIG_REGISTRY", "NPM_CONFIG_USERCONFIG"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    pypi_url = stub_indexes("pypi")[0].url
    monkeypatch.setattr(
        package_index, "get_indexes", lambda kind: (load_indexes if kind == "npm" else stub_indexes)(kind)
    )
    monkeypatch.setattr(
        package_index,
        "get_public_index_url",
        lambda kind: indexes.get_public_index_url(kind) if kind == "npm" else pypi_url,
    )
    stub_responses |= {"/npm/rain": NPM_PACKAGE, "/pypi/rain/json": PYPI_PACKAGE}
    yield str(stub_indexes("npm")[0].url)
    load_indexes.cache_clear()


def publish_command(client, command):
    response = submit_release(client, open_draft(client, command), description="Forecasts.")
    assert response.redirect_chain, response.context["form"].errors
    return Server.objects.get()


def get_command(client, server):
    config = client.get(f"/api/v1/servers/{server.name}/config", {"host": "cursor"}).text
    (entry,) = json.loads(config)["mcpServers"].values()
    return " ".join([entry["command"], *entry["args"]])


def test_docker_options_become_inputs(ada):
    command = "docker run -i --rm -e API_KEY=abc -e REGION -v /home/me/data:/data acme/weather:1.2"
    (package,) = publish_command(ada, command).document["packages"]
    assert package == {
        "registryType": "oci",
        "identifier": "acme/weather:1.2",
        "transport": {"type": "stdio"},
        "environmentVariables": [
            {"name": "API_KEY", "isRequired": True, "isSecret": True},
            {"name": "REGION", "isRequired": True},
        ],
        "runtimeArguments": [
            {
                "type": "named",
                "name": "-v",
                "value": "{data_path}:/data",
                "variables": {"data_path": {"isRequired": True, "format": "filepath"}},
            }
        ],
    }


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("docker run --init --network=host -p 80:80 a/b:1 go", "--init --network host -p 80:80 a/b:1 go"),
        ("$ sudo docker run \\\r\n  -v cache:/cache \\\r\n  a/b:1", "-v cache:/cache a/b:1"),
        ("docker run `\r\n  --read-only `\r\n  a/b:1", "--read-only a/b:1"),
        ("\ufeff```bash\r\n# Start it\r\n\r\ndocker run --init a/b:1\r\n```\r\n", "--init a/b:1"),
        ("docker run -w /app --entrypoint /bin/mcp a/b:1", "-w /app --entrypoint /bin/mcp a/b:1"),
        ("uvx --python 3.12 --from rain[cli]==1.0 rain-mcp go", "--python 3.12 --from rain[cli]==1.0 rain-mcp go"),
        ("npx -y --ignore-scripts -p rain@1.0.0 rain-mcp", "--ignore-scripts --package rain@1.0.0 rain-mcp"),
        ("uvx --from rain==1.0 python -m rain.server", "--from rain==1.0 python -m rain.server"),
        ("npx --registry http://127.0.0.1:9/ rain@1.0.0", "--registry=http://127.0.0.1:9 rain@1.0.0"),
    ],
)
def test_runner_options_reach_the_exported_command(ada, command, expected):
    assert get_command(ada, publish_command(ada, command)).endswith(expected)


def test_unsupported_runner_option_is_reported_and_never_passed_to_the_program(ada):
    assert "-i cannot be published" in ada.post("/publish", {"source": "uvx -i http://127.0.0.1:9/ rain"}).text
    command = "uvx --no-progress rain==1.0"
    assert "--no-progress cannot be published" in ada.post("/publish", {"source": command}).text
    assert get_command(ada, publish_command(ada, command)) == "uvx rain@1.0"


@pytest.mark.parametrize(
    ("command", "expected_inputs"),
    [
        ("docker run --mount type=bind,src=/home/hush,dst=/data a/b:1", "data_path"),
        ('docker run -v "C:\\Users\\hush:/data:ro" --volume=$(pwd)/hush:/work a/b:1', "data_path, work_path"),
        ("docker run -v C:\\Users\\hush:/data a/b:1", "data_path"),
        ("docker run --env-file hush.env a/b:1", "env-file"),
        ("docker run -ieTOKEN=hush --env=ZONE=hush a/b:1", "TOKEN, ZONE"),
        ("API_KEY=hush npx -y rain@1.0.0", "API_KEY"),
        ("npx rain@1.0.0 /home/hush/a /home/hush/b", "path, path_2"),
        ("uvx --index https://me:hush@127.0.0.1:9/simple rain==1.0", "index"),
    ],
)
def test_personal_values_become_distinct_inputs(ada, command, expected_inputs):
    values = open_draft(ada, command) | {"description": "Forecasts."}
    assert f"Inputs: {expected_inputs}<" in ada.post("/publish", values).text
    assert "hush" not in str(values)


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("source", ["variable", "lowercase variable", "npmrc"])
def test_npm_registry_is_read_from_its_settings_without_node(
    ada, npm_url, monkeypatch, tmp_path, settings, source, private
):
    settings.PLAZA_PRIVATE = private
    monkeypatch.setenv("MIRROR", npm_url)
    registry = '"${MIRROR}"' if source == "npmrc" else "http://127.0.0.1:9/"
    (tmp_path / ".npmrc").write_text(f"\ufeff; registry=old\r\n\r\n  registry = {registry}\r\nfund=false # no\r\n")
    if source != "npmrc":
        monkeypatch.setenv("NPM_CONFIG_REGISTRY" if source == "variable" else "npm_config_registry", npm_url)
    values = open_draft(ada, "npm:rain")
    assert (values["description"], values["version"]) == ("From npm.", "1.2.0")


@pytest.mark.parametrize("private", [False, True])
def test_registry_credentials_are_sent_only_by_a_private_site(
    ada, stub_responses, npm_url, monkeypatch, settings, private
):
    settings.PLAZA_PRIVATE = private
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", npm_url.replace("//", "//ada:pw@"))
    open_draft(ada, "npm:rain")
    assert stub_responses["authorization"] == ("Basic YWRhOnB3" if private else None)


@pytest.mark.parametrize("private", [False, True])
def test_registry_outside_the_allowlist_is_read_only_by_a_private_site(ada, npm_url, monkeypatch, settings, private):
    settings.PLAZA_PRIVATE, settings.PLAZA_ALLOWED_NETWORKS = private, "127.0.0.2/32"
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", npm_url)
    assert open_draft(ada, "npm:rain")["description"] == ("From npm." if private else "")


@pytest.mark.parametrize("source", ["npm:rain", "npx -y rain", "@acme/rain"])
def test_npm_package_is_drafted_without_node_or_a_registry(ada, npm_url, source):
    response = ada.post("/publish", {"source": source})
    values = read_form(response, "rest")
    assert "No npm registry is configured" in response.text
    assert (values["version"], values["description"]) == ("", "")
    submit_release(ada, values, version="1.2.0", description="Rain.")
    (package,) = Server.objects.get().document["packages"]
    assert (package["registryType"], package["version"]) == ("npm", "1.2.0")


def test_bare_name_is_not_drafted_from_pypi_when_npm_cannot_be_queried(ada, npm_url):
    response = ada.post("/publish", {"source": "rain"})
    assert 'name="rest"' not in response.text
    assert 'value="npm"' in response.text
    values = read_form(ada.post("/publish", read_form(response, "source") | {"kind": "npm"}), "rest")
    assert json.loads(values["rest"])["packages"][0]["registryType"] == "npm"


@pytest.mark.parametrize(
    ("npm_response", "pypi_response", "expected_kind"),
    [
        (NPM_PACKAGE, PYPI_PACKAGE, None),
        (NPM_PACKAGE, 404, "npm"),
        (404, PYPI_PACKAGE, "pypi"),
        (503, PYPI_PACKAGE, None),
        (NPM_PACKAGE, 503, None),
        (503, 404, "npm"),
        (404, 404, None),
    ],
)
def test_bare_name_is_drafted_only_if_unambiguous(ada, stub_responses, npm_response, pypi_response, expected_kind):
    stub_responses |= {"/npm/rain": npm_response, "/pypi/rain/json": pypi_response}
    rest = ada.post("/publish", {"source": "rain"}).context["form"].data.get("rest")
    assert (rest and json.loads(rest)["packages"][0]["registryType"]) == expected_kind


def test_registry_outage_is_not_reported_as_a_wrong_name(ada, stub_responses):
    stub_responses["/npm/rain"] = 503
    text = ada.post("/publish", {"source": "npm:rain"}).text
    assert ("HTTP 503" in text, "Check its name" in text) == (True, False)


def test_url_that_may_be_a_package_page_prompts_for_its_kind(ada, stub_responses):
    stub_responses["/npm/rain"], url = NPM_PACKAGE, "https://127.0.0.1:9/package/rain"
    assert 'name="rest"' not in ada.post("/publish", {"source": url}).text
    assert read_form(ada.post("/publish", {"source": url, "kind": "npm"}), "rest")["description"] == "From npm."
    assert read_form(ada.post("/publish", {"source": url, "kind": "remote"}), "rest")["url"] == url
