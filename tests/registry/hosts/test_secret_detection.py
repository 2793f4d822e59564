import pytest

from registry.hosts.launch_specs import Input
from registry.hosts.secret_detection import can_store_value, is_setting


@pytest.mark.parametrize(
    ("item", "value"),
    [
        (Input("ROOT"), "/home/ada/projects/site-2027"),
        (Input("ROOT"), "/home/john1990smith/notes"),
        (Input("DATA_DIR"), "/lake/year=2027/3f2b8c1e-5d4a-4b6f-9e7d-0a1b2c3d4e5f"),
        (Input("WORKSPACE"), r"C:\Users\x2y3z4abcdefg\QuarterlyReportsAndPlans"),
        (Input("USERNAME"), "john1990smith"),
        (Input("BASE_URL"), "https://internationalshipping.example/api"),
        (Input("allowed-directories"), r"C:\Users\Ada\My Documents"),
        (Input("JIRA_BASE_URL"), "https://acme.example:8443/jira"),
        (Input("userEmail"), "ada@example.com"),
        (Input("TOKEN_PATH"), "~/.config/acme/token.json"),
        (Input("AUTH", choices=("basic", "oauth2clientcredentials")), "oauth2clientcredentials"),
        (Input("RETRIES", format="number"), "3"),
        (Input("COLOUR", default="red"), "blue"),
    ],
)
def test_can_store_value_accepts_ordinary_setting(item, value):
    assert can_store_value(item, value)


@pytest.mark.parametrize(
    "item",
    [
        Input("ACME_PAT"),
        Input("MNEMONIC"),
        Input("argument"),
        Input("PIN", format="number"),
        Input("SESSION_ID"),
        Input("SLACK_WEBHOOK_URL"),
        Input("DB_PASSWORD", default="postgres"),
        Input("HOST", secret=True),
    ],
    ids=lambda item: item.name,
)
def test_input_with_sensitive_or_unknown_name_is_private(item):
    assert not is_setting(item)
    assert not can_store_value(item, "hunter2")


@pytest.mark.parametrize(
    "value",
    [
        "postgres://ada:hunter2@db.example/shop",
        "https://hunter2@acme.example",
        "ada:hunter2@tcp(db.example)/shop",
        "https://acme.example/mcp?k=hunter2",
        "https://acme.example/s/Zk3q9Lw0Pb7x/mcp",
        "Server=db;Pwd=hunter2",
        '{"k": "hunter2"}',
        "3f2b8c1e-5d4a-4b6f-9e7d-0a1b2c3d4e5f",
        "qwLkJhGfDsAzXcVbNmPoIu",
        "/wJalrXUtnFEMI/K7MDENG/bPxRfiCY2z9Qk",
        "sk_live_SECRET1",
    ],
)
def test_can_store_value_rejects_possible_secret_in_setting(value):
    assert not can_store_value(Input("URL"), value)
