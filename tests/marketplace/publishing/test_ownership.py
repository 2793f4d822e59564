import pytest
from django.core.exceptions import ValidationError

from marketplace.accounts.models import User
from marketplace.accounts.services.users import get_or_create_user
from marketplace.moderation.services import reports
from marketplace.publishing.models import NamespaceVerification, VerificationMethod
from marketplace.publishing.permissions import get_managed_servers, get_owners_and_maintainers
from registry.catalog.models import Server
from registry.monitor.models import Credential
from tests.marketplace.accounts.support import make_user, make_user_client
from tests.marketplace.publishing.support import add_maintainer, call_api, create_publisher, post_release
from tests.support.catalog import add_server, build_document

pytestmark = pytest.mark.django_db


def grant_namespace(user, namespace):
    admin = make_user_client(make_user(f"for-{user}", is_staff=True, is_superuser=True))
    return admin.post("/admin/publishing/namespaceverification/add/", {"user": user.pk, "namespace": namespace})


def test_local_account_does_not_own_imported_server_with_same_username():
    (ada, headers), name = create_publisher(), add_server("user.ada/weather").name
    user_client = make_user_client(ada)
    assert "another site" in post_release(headers, build_document(name, "2.0.0")).json()["error"]
    assert call_api("patch", f"/v0/servers/{name}/status", {"status": "deleted"}, headers).status_code == 403
    assert user_client.post(f"/servers/{name}/claim").status_code == 403
    assert name not in user_client.get("/dashboard").text
    grant_namespace(ada, "user.ada")
    assert post_release(headers, build_document(name, "2.0.0")).status_code == 200


@pytest.mark.parametrize("username", ["ada", "A-da"])
def test_username_of_deleted_publisher_cannot_be_reused(username):
    ada, headers = create_publisher()
    post_release(headers, build_document("user.ada/weather"))
    ada.delete()
    with pytest.raises(ValidationError, match="Servers were published"):
        get_or_create_user(username)


def test_hidden_server_cannot_be_republished_under_confusable_name():
    ada, headers = create_publisher()
    post_release(headers, build_document("user.ada/weather"))
    reports.hide_server(ada, Server.objects.get(name="user.ada/weather"), "Spam.")
    statuses = [
        post_release(headers, build_document(name)).status_code for name in ("user.ada/Weather", "user.Ada/weather")
    ]
    assert statuses == [400, 403]


def test_confusable_namespace_requires_admin_grant(client):
    ada, headers = create_publisher()
    add_server("com.paypal/pay")
    NamespaceVerification.objects.create(user=ada, namespace="com.paypa1", method=VerificationMethod.DNS)
    assert "com.paypal" in post_release(headers, build_document("com.paypa1/refunds")).json()["error"]
    assert grant_namespace(ada, "com.Paypa1/*").status_code == 302
    assert post_release(headers, build_document("com.paypa1/refunds")).status_code == 200
    assert "An admin of this site granted" in client.get("/servers/com.paypa1/refunds").text


@pytest.mark.parametrize("namespace", ["com", "io.github", "local.plaza"])
def test_admin_cannot_grant_shared_or_reserved_namespace(namespace):
    assert (grant_namespace(make_user(), namespace).status_code, NamespaceVerification.objects.count()) == (200, 0)


def test_pending_maintainer_has_no_permissions_and_one_alert():
    (ada, headers), (bob, bob_headers), name = create_publisher(), create_publisher("bob"), "user.ada/a"
    post_release(headers, build_document(name))
    user_client, invitation_path = make_user_client(bob), f"/servers/{name}/invitation"
    for action in ("decline", "accept"):
        assert user_client.post(invitation_path, {"accept": ""}).status_code == 404
        make_user_client(ada).post(f"/servers/{name}/manage", {"action": "maintainer", "username": "@Bob"})
        assert (invitation_path in user_client.get("/dashboard").text, bob.alerts.get().kind) == (True, "invited")
        assert (list(get_owners_and_maintainers(Server.objects.get(name=name))), list(get_managed_servers(bob))) == (
            [ada],
            [],
        )
        assert post_release(bob_headers, build_document(name, "2.0.0")).status_code == 403
        user_client.post(invitation_path, {action: ""})
    assert post_release(bob_headers, build_document(name, "2.0.0")).status_code == 200
    assert "bob" not in make_user_client(make_user("eve")).get(f"/servers/{name}").text


def remove_verification(user):
    make_user_client(user).post(f"/namespaces/{user.namespace_verifications.get().pk}/remove")


def remove_maintainer_role(user):
    make_user_client(user).post("/servers/com.acme/a/manage", {"action": "remove-maintainer", "which": user.username})


def deactivate_user(user):
    user.is_active = False
    user.save()


@pytest.mark.parametrize(
    ("credential_owner", "revoke_access"),
    [("ada", remove_verification), ("bob", remove_maintainer_role), ("ada", deactivate_user), ("bob", User.delete)],
)
def test_credential_is_deleted_only_when_its_owner_loses_access(credential_owner, revoke_access):
    (ada, headers), bob, eve = create_publisher(), make_user("bob"), make_user("eve")
    manage, users = "/servers/com.acme/a/manage", {"ada": ada, "bob": bob}
    NamespaceVerification.objects.bulk_create(
        NamespaceVerification(user=user, namespace="com.acme") for user in (ada, eve)
    )
    post_release(headers, build_document("com.acme/a"))
    add_maintainer(ada, "com.acme/a", bob)
    credential = {"action": "credential", "url": "http://127.0.0.1:9/mcp", "header": "X-Key", "value": "sesame"}
    for user in (eve, users[credential_owner]):
        make_user_client(user).post(manage, credential)
    remove_verification(eve)
    assert Credential.objects.exists()
    revoke_access(users[credential_owner])
    assert not Credential.objects.exists()


def test_username_gains_no_rights_over_an_imported_server_even_after_its_owner_publishes():
    (ada, headers), (bob, bob_headers), name = (
        create_publisher(),
        create_publisher("bob"),
        add_server("user.ada/weather").name,
    )
    grant_namespace(bob, "user.ada")
    assert post_release(headers, build_document("user.ada/other")).status_code == 200
    user_client = make_user_client(ada)
    for version in ("2.0.0", "3.0.0", "4.0.0"):
        assert "another site" in post_release(headers, build_document(name, version)).json().get("error", "")
        assert call_api("delete", f"/v0.1/servers/{name}/versions/1.0.0", headers=headers).status_code == 403
        assert {user_client.post(f"/servers/{name}/{page}").status_code for page in ("manage", "claim")} == {403}
        assert user_client.get(f"/publish?after={name}").status_code == 404
        assert ada not in get_owners_and_maintainers(Server.objects.get(name=name))
        assert post_release(bob_headers, build_document(name, version)).status_code == 200
