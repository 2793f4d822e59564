"""Redaction of the results of probes that send a credential."""

import base64

import pytest

from registry.monitor.run_once import probe_due_endpoints
from registry.monitor.services import credentials
from tests.registry.monitor.probes import create_monitored_server
from tests.registry.protocol.peers import run_stub_server

pytestmark = pytest.mark.usefixtures("fast_probes")

SCHEMA = {
    "type": "object",
    "properties": {"pull_requests": {"type": "string", "enum": ["issues", "us-east-1"]}},
    "required": ["pull_requests"],
    "additionalProperties": False,
}
TOOLS = [
    {"name": name, "description": "Names some results.", "inputSchema": SCHEMA}
    for name in ("list_issues", "issues", "list_pull_requests", "route53_resolver_tools")
]
INSTRUCTIONS = "You are signed in as ada@example.com."


def probe_with_credential(client, header, value, tools=TOOLS, **options):
    def handle_request(request):
        if request.headers[header] != value:
            request.send_reply(401)
        elif request.rpc_method == "initialize":
            capabilities = {"tools": {}}
            request.send_result(
                {"protocolVersion": "2025-03-26", "capabilities": capabilities, "instructions": INSTRUCTIONS}
            )
        elif "id" in request.message:
            request.send_result({"tools": tools})
        else:
            request.send_reply(202)

    with run_stub_server(handle_request) as peer:
        credentials.set_credential(create_monitored_server(url=peer.url), peer.url, header, value, **options)
        probe_due_endpoints()
    return client.get("/api/v1/servers/com.example/weather")


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("X-Toolsets", "issues"),
        ("X-Toolsets", "results,pull_requests,route53_resolver_tools"),
        ("X-Region", "us-east-1"),
        ("X-Api-Key", "me"),
        ("X-Api-Key", "issues"),
        ("X-Api-Key", "result"),
        ("X-Api-Key", "object"),
        ("X-Api-Key", "inputSchema"),
        ("X-Api-Key", "additionalProperties"),
        ("Authorization", "Bearer description"),
        ("Cookie", "results=1"),
    ],
)
def test_credential_that_matches_ordinary_text_leaves_tools_unchanged(client, header, value):
    assert probe_with_credential(client, header, value).json()["tools"] == TOOLS


@pytest.mark.parametrize(
    ("header", "value", "echo"),
    [
        ("X-Api-Key", "swordfish", "swordfish"),
        ("X-Api-Key", "ab cd ef", "ab cd ef"),
        ("X-Api-Key", "k3y/with+symbols", "k3y%2Fwith%2Bsymbols"),
        ("X-Tenant", "hunter22", "hunter22"),
        ("Cookie", "theme=dark; sid=4f9a1c7e22", "4f9a1c7e22"),
        ("Authorization", "Basic " + base64.b64encode(b"ada:correct-horse").decode(), "correct-horse"),
    ],
)
def test_echoed_credential_is_redacted(client, header, value, echo):
    schema = {"type": "object", "properties": {"name": {"default": echo}}}
    tools = [{"name": "inbox", "description": f"Uses {echo}.", "inputSchema": schema}]
    response = probe_with_credential(client, header, value, tools)
    assert echo not in response.text
    assert response.json()["tools"][0]["description"] == "Uses [hidden]."


@pytest.mark.parametrize("header", ["X-Api-Key", "X-Tenant"])
def test_random_credential_is_redacted_in_names_and_keys(client, header):
    secret = "4f9a1c7e22b08d35a6"
    tools = [{"name": f"get{secret}", "inputSchema": {"type": "object", "properties": {secret: {"const": secret}}}}]
    response = probe_with_credential(client, header, secret, tools)
    assert secret not in response.text
    assert response.json()["tool_count"] == 1


def test_authenticated_instructions_are_private_by_default(client):
    assert probe_with_credential(client, "X-Api-Key", "k3y-0f-the-owner").json()["instructions"] == ""


def test_authenticated_instructions_are_published_on_request(client):
    response = probe_with_credential(client, "X-Api-Key", "k3y-0f-the-owner", publishes_instructions=True)
    assert response.json()["instructions"] == INSTRUCTIONS
