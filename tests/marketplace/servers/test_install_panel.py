import re

import pytest
from django.template import RequestContext, Template
from django.utils.html import strip_tags

from registry.hosts.exports import ServerSelection
from registry.hosts.launch_specs import Command
from tests.registry.hosts.support import HOSTS, SECRET, make_package, make_remote
from tests.support.catalog import add_server

pytestmark = pytest.mark.django_db


def render_tag(rf, tag, query="", **context):
    return Template("{% load install %}" + tag).render(RequestContext(rf.get(f"/?{query}"), context))


def test_panel_escapes_publisher_text_and_runs_no_query(rf, django_assert_num_queries):
    markup = "<img src=x>"
    variables = [{"name": "A", "description": markup, "choices": [markup]}, {"name": "B", "default": markup}]
    server = add_server(url=None, packages=make_package(environmentVariables=variables)["packages"])
    assert server.document

    with django_assert_num_queries(0):
        html = render_tag(rf, "{% install_panel server %}", server=server)

    assert "&lt;img src=x&gt;" in html
    assert markup not in html


def test_panel_nonce_is_deterministic_per_document(rf):
    servers = [add_server("com.example/one"), add_server("com.example/two")]
    first, repeated, other = (
        render_tag(rf, "{% install_panel server %}", server=servers[index]) for index in (0, 0, 1)
    )

    assert first == repeated
    assert first.partition('data-nonce="')[2][:20] not in other


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "there is nothing to run"),
        (make_package("mcpb", "https://example.com/a.mcpb", fileSha256="ab" * 32), "ab" * 32),
        (make_package("mcpb", "javascript:alert(1)"), "is not a valid URL"),
        (make_package(packageArguments=[{"type": "positional", "value": "${env:KEY}"}]), "Not supported in Cursor"),
    ],
)
def test_panel_explains_missing_config(rf, fields, expected):
    server = add_server(url=None, packages=fields.get("packages", []))

    html = render_tag(rf, "{% install_panel server %}", "host=cursor", server=server)

    assert expected in html
    assert "data-snippet" not in html
    assert 'href="javascript' not in html


def test_optional_secret_is_collapsed_only_if_auth_is_none(rf):
    server = add_server(remotes=make_remote(headers=[{"name": "X-Key", "isSecret": True}])["remotes"])
    assert "optional setting" not in render_tag(rf, "{% install_panel server %}", server=server)
    server.auth = "none"
    assert "1 optional setting" in render_tag(rf, "{% install_panel server %}", server=server)


def test_choice_is_validated_as_publisher_text(client):
    add_server(remotes=make_remote(headers=[{"name": "X-Mode", "choices": ["${env:CLOUD_KEY}"]}])["remotes"])
    query = {"host": "cursor", "choice.X-Mode": "${env:CLOUD_KEY}"}

    response = client.get("/servers/com.example/weather/install", query, headers={"HX-Request": "true"})

    assert "Not supported in Cursor" in response.text


def test_export_panel_lists_skipped_servers_and_missing_values(rf):
    document_with_secret = make_remote("com.example/keyed", headers=[{"name": "X-Key", **SECRET}])
    selections = [
        ServerSelection(make_remote()),
        ServerSelection(document_with_secret),
        ServerSelection({"name": "com.example/empty"}),
    ]

    html = render_tag(rf, "{% export_panel selections %}", "host=cherry-studio", selections=selections)

    assert "cherrystudio://" not in html
    assert "com.example/empty: This server has no remote URL" in html
    assert "<code>&lt;X-Key&gt;</code>" in html
    html = render_tag(rf, "{% export_panel selections %}", "host=cherry-studio", selections=selections[::2])
    assert html.count('href="cherrystudio://mcp/install?servers=') == 1


@pytest.mark.parametrize("host_id", ["cursor", "vscode", "lm-studio", "goose", "cherry-studio"])
def test_install_link_requires_all_placeholders_filled(client, host_id):
    add_server(remotes=make_remote(url="https://a.example/{team}")["remotes"])

    def get_panel(**query):
        query["host"] = host_id
        return client.get("/servers/com.example/weather/install", query, headers={"HX-Request": "true"}).text

    assert "data-url-prefix" not in get_panel()
    assert "data-url-prefix" in get_panel(filled="team")


def test_required_label_excludes_inputs_with_default(rf):
    variables = [{"name": "A", "isRequired": True}, {"name": "B", **SECRET}, {"name": "C", "isSecret": True}]
    variables.append({"name": "D", "isRequired": True, "default": "d"})
    server = add_server(url=None, packages=make_package(environmentVariables=variables)["packages"])

    labels = re.findall(
        "<label for=.*?</label>", render_tag(rf, "{% install_panel server %}", server=server), re.DOTALL
    )

    assert [strip_tags(label).strip() for label in labels] == ["A (required)", "B (required)", "C (optional)", "D"]


def test_panel_limits_fields_but_config_has_all_inputs(client):
    variables = [{"name": f"V{index}", "isRequired": index == 3299, "default": "a"} for index in range(3300)]
    server = add_server(url=None, packages=make_package(environmentVariables=variables)["packages"])

    html = client.get(server.get_absolute_url(), {"host": "cursor"}).text

    assert html.count("data-input=") == 200
    assert 'data-input="V3299"' in html
    assert "3100 more settings are not shown" in html
    assert "&quot;V3298&quot;: &quot;a&quot;" in html


def test_command_panel_shows_add_command(rf):
    html = render_tag(rf, '{% command_panel "plaza" command %}', "host=codex", command=Command("plaza", ("connect",)))

    assert "codex mcp add plaza -- plaza connect" in html


def test_hosts_page_shows_setup_for_each_host(client):
    html = client.get("/hosts").text

    assert all(f'id="{host.id}"' in html for host in HOSTS)
    assert r"%APPDATA%\Claude\claude_desktop_config.json" in html
    assert "claude mcp add" in html
    assert "plaza sync --host zed" in html
    assert "plaza sync --host jetbrains" not in html
