import pytest

from marketplace.publishing.models import Maintainer, NamespaceVerification
from marketplace.publishing.services import servers
from registry.catalog.models import Release, Server
from registry.catalog.services.metadata import update_metadata
from registry.monitor.models import Credential
from tests.marketplace.accounts.support import make_user, make_user_client
from tests.marketplace.publishing.support import add_maintainer, call_api, get_messages, post_release, read_form
from tests.support.catalog import build_document

NAME, SECRET = "user.ada/rain", "ghp_" + "aB3d" * 9
MANAGE_PATH = f"/servers/{NAME}/manage"


@pytest.fixture(autouse=True)
def releases(ada):
    for version in ("1.0.0", "2.0.0"):
        post_release(ada.auth_headers, build_document(NAME, version))


@pytest.fixture
def bob(ada):
    user = make_user("bob")
    add_maintainer(ada.user, NAME, user)
    return make_user_client(user)


def open_details(client):
    return read_form(client.get(MANAGE_PATH), "readme")


def get_statuses():
    return {release.version: (release.status, release.status_message) for release in Release.objects.all()}


def set_status(client, status, **fields):
    return client.post(MANAGE_PATH, {"action": "status", "status": status, **fields}, follow=True)


def test_saving_details_keeps_a_field_that_another_user_changed(ada, bob):
    stale_values = open_details(ada)
    bob.post(MANAGE_PATH, open_details(bob) | {"readme": "# By Bob"})
    ada.post(MANAGE_PATH, stale_values | {"tags": "rain"})
    assert Server.objects.values_list("readme", "tags").get() == ("# By Bob", ["rain"])


def test_conflicting_edit_shows_both_texts_and_a_second_save_overwrites(ada, bob):
    stale_values = open_details(ada)
    bob.post(MANAGE_PATH, open_details(bob) | {"readme": "Text by Bob", "category": "finance"})
    response = ada.post(MANAGE_PATH, stale_values | {"readme": "Text by Ada", "tags": "rain"})
    assert Server.objects.values_list("readme", "tags").get() == ("Text by Bob", [])
    assert "Text by Bob" in response.text
    ada.post(MANAGE_PATH, read_form(response, "readme"))
    assert Server.objects.values_list("readme", "tags", "category").get() == ("Text by Ada", ["rain"], "finance")


def test_submitting_details_twice_is_no_conflict(ada):
    values = open_details(ada) | {"readme": "\r\n# Rain\r\n", "tags": "Rain,  snow"}
    assert [ada.post(MANAGE_PATH, values).status_code for _ in range(2)] == [302, 302]


def test_unchanged_imported_details_are_neither_validated_nor_rewritten(ada):
    readme = f"\nOld Mac\rWindows\r\n{SECRET}"
    update_metadata(Server.objects.get(), readme=readme, tags=["a, b"])
    ada.post(MANAGE_PATH, open_details(ada) | {"category": "finance"})
    assert Server.objects.values_list("readme", "tags", "category").get() == (readme, ["a, b"], "finance")


@pytest.mark.parametrize(
    "example",
    [
        "neo4j://neo4j:neo4j@localhost",
        "postgres://app:s3cret@127.0.0.1:5432/app",
        "amqp://rabbit1:rabbit1@broker.acme.io",
        "mysql://root:hunter2@db.example.com/shop",
        "AKIA" + "IOSFODNN7EXAMPLE",
        "ghp_" + "1234567890abcdefghijklmnopqrstuvwxyz",
    ],
)
def test_readme_with_an_example_credential_is_saved_verbatim(ada, example):
    readme = f"# neo4j\n\nConnect neo4j with `{example}`."
    ada.post(MANAGE_PATH, open_details(ada) | {"readme": readme})
    assert Server.objects.get().readme == readme


def test_suspected_secret_is_named_by_line_and_saved_only_after_confirmation(ada):
    readme = f"# Rain\r\n\r\nUse {SECRET}"
    response = ada.post(MANAGE_PATH, open_details(ada) | {"readme": readme})
    values = read_form(response, "readme")
    assert (values["readme"], Server.objects.get().readme) == (readme, "")
    assert ("line 3" in response.text, response.text.count(SECRET)) == (True, 1)
    assert "no-store" in response["Cache-Control"]
    confirmation = {"confirmed_examples": response.context["details"].secrets_digest}
    other_key = SECRET.replace("aB3d", "zY7w")
    assert "line 4" in ada.post(MANAGE_PATH, values | confirmation | {"readme": f"{readme}\r\n{other_key}"}).text
    ada.post(MANAGE_PATH, values | confirmation)
    assert Server.objects.get().readme == f"# Rain\n\nUse {SECRET}"


def test_details_are_kept_in_the_form_when_rate_limited_or_hidden(ada, monkeypatch):
    values = open_details(ada) | {"readme": "An hour of work"}
    update_metadata(Server.objects.get(), hidden=True)
    response = ada.post(MANAGE_PATH, values)
    assert (response.status_code, "An hour of work" in response.text) == (403, True)
    update_metadata(Server.objects.get(), hidden=False)
    monkeypatch.setitem(vars(servers.CHANGE_LIMIT), "max_count", 0)
    response = ada.post(MANAGE_PATH, values)
    assert (response.status_code, "An hour of work" in response.text) == (429, True)


@pytest.mark.parametrize("interface", ["page", "api"])
def test_deprecating_all_versions_leaves_a_withdrawn_version_withdrawn(ada, interface):
    set_status(ada, "deleted", version="2.0.0", message="Leaks data.")
    if interface == "page":
        assert "2.0.0" in get_messages(set_status(ada, "deprecated", message="Use snow."))
    else:
        call_api(
            "patch",
            f"/v0.1/servers/{NAME}/status",
            {"status": "deprecated", "statusMessage": "Use snow."},
            ada.auth_headers,
        )
    assert get_statuses() == {"1.0.0": ("deprecated", "Use snow."), "2.0.0": ("deleted", "Leaks data.")}
    assert Server.objects.get().version == "1.0.0"


def test_ending_a_deprecation_or_withdrawing_the_rest_leaves_a_withdrawn_version_unchanged(ada):
    set_status(ada, "deprecated")
    set_status(ada, "deleted", version="2.0.0", message="Leaks data.")
    set_status(ada, "active")
    assert get_statuses() == {"1.0.0": ("active", ""), "2.0.0": ("deleted", "Leaks data.")}
    set_status(ada, "deleted", message="Closed.", confirmed="1")
    set_status(ada, "deprecated")
    assert get_statuses() == {"1.0.0": ("deleted", "Closed."), "2.0.0": ("deleted", "Leaks data.")}


def test_repeating_the_withdrawal_of_all_versions_keeps_an_earlier_withdrawal_message(ada):
    set_status(ada, "deleted", version="2.0.0", message="Leaks data.")
    for _click in range(2):
        set_status(ada, "deleted", message="Closed.", confirmed="1")
    assert get_statuses() == {"1.0.0": ("deleted", "Closed."), "2.0.0": ("deleted", "Leaks data.")}


def test_health_shows_the_endpoint_of_the_new_latest_version_after_a_withdrawal(ada):
    url = "https://withdrawn.example.com/mcp"
    post_release(
        ada.auth_headers, build_document(NAME, "3.0.0") | {"remotes": [{"type": "streamable-http", "url": url}]}
    )
    assert url in ada.get(MANAGE_PATH).text
    assert url not in set_status(ada, "deleted", version="3.0.0").text


def test_stale_form_does_not_deprecate_a_version_that_was_withdrawn_since(ada):
    set_status(ada, "deleted", version="2.0.0", message="Leaks data.")
    assert "is withdrawn" in set_status(ada, "deprecated", version="2.0.0").text
    assert get_statuses()["2.0.0"] == ("deleted", "Leaks data.")


def test_credential_publishes_instructions_only_if_selected(ada):
    for changes in ({}, {"publishes_instructions": "on"}):
        ada.post(MANAGE_PATH, read_form(ada.get(MANAGE_PATH), "header") | {"value": "Bearer sesame"} | changes)
        assert Credential.objects.get().publishes_instructions == bool(changes)


def test_readme_beyond_a_rendering_limit_is_rejected_and_kept_in_the_form(ada):
    readme = "|a" * 250 + "\r\n" + "|-" * 250 + "\r\n" + "b\r\n" * 250
    response = ada.post(MANAGE_PATH, open_details(ada) | {"readme": readme})
    assert (Server.objects.get().readme, "too complex" in response.text) == ("", True)
    assert read_form(response, "readme")["readme"] == readme


def test_withdrawing_all_versions_requires_confirmation(ada):
    response = set_status(ada, "deleted", message="Closed.")
    assert Server.objects.get().is_visible
    ada.post(MANAGE_PATH, read_form(response, "confirmed"))
    assert set(get_statuses().values()) == {("deleted", "Closed.")}


def test_removing_a_maintainer_requires_confirmation(ada, bob):
    response = ada.post(MANAGE_PATH, {"action": "remove-maintainer", "which": "bob"})
    assert Maintainer.objects.exists()
    values = read_form(response, "confirmed")
    assert "was removed" in get_messages(ada.post(MANAGE_PATH, values, follow=True))
    assert not Maintainer.objects.exists()
    assert "not a maintainer" in get_messages(ada.post(MANAGE_PATH, values, follow=True))


def test_owner_cannot_be_invited(ada):
    NamespaceVerification.objects.create(user=make_user("eve"), namespace="user.ada")
    for username in ("@Ada", "eve"):
        response = ada.post(MANAGE_PATH, {"action": "maintainer", "username": username})
        assert (Maintainer.objects.count(), "already an owner" in response.text) == (0, True)


def test_inviting_a_maintainer_again_reports_no_invitation(ada, bob):
    response = ada.post(MANAGE_PATH, {"action": "maintainer", "username": "bob"}, follow=True)
    assert "already a maintainer" in get_messages(response)


def test_repeated_submissions_report_no_error(ada, bob):
    verification = NamespaceVerification.objects.create(user=ada.user, namespace="com.acme")
    for client, path, values in (
        (ada, MANAGE_PATH, {"action": "status", "status": "deprecated"}),
        (ada, f"/namespaces/{verification.pk}/remove", {}),
        (bob, f"/servers/{NAME}/invitation", {"accept": ""}),
        (bob, MANAGE_PATH, {"action": "remove-maintainer", "which": "bob"}),
    ):
        responses = [client.post(path, values, follow=True) for _ in range(2)]
        assert [(response.status_code, len(response.redirect_chain)) for response in responses] == [(200, 1)] * 2
        assert not [message for message in responses[1].context["messages"] if message.level_tag == "error"]
