import base64

import jwt
import pytest
from allauth.socialaccount.models import SocialAccount
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa, utils
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.utils import timezone

from marketplace.publishing.permissions import get_owners_and_maintainers
from marketplace.publishing.services.namespaces import derive_challenge
from marketplace.publishing.verification import domains, github
from tests.marketplace.accounts.support import make_token, make_user_client
from tests.marketplace.publishing.support import add_maintainer, call_api, create_publisher, post_release
from tests.support.catalog import add_server, build_document

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("stub_responses")]


def build_auth_headers(response):
    return {"Authorization": f"Bearer {response.json()['registry_token']}"}


@pytest.mark.parametrize(("method", "subdomain_status"), [("dns", 200), ("http", 403)])
def test_signed_timestamp_verifies_domain(stub_responses, settings, time_machine, method, subdomain_status):
    time_machine.move_to(timezone.now(), tick=False)
    key, now = Ed25519PrivateKey.generate(), f"{timezone.now():%Y-%m-%dT%H:%M:%SZ}"
    body = {"domain": "acme.example", "timestamp": now, "signed_timestamp": key.sign(now.encode()).hex()}
    for published_key, status in ((Ed25519PrivateKey.generate(), 401), (key, 200)):
        stub_responses[method] = (
            f"v=MCPv1; k=ed25519; p={base64.b64encode(published_key.public_key().public_bytes_raw()).decode()}"
        )
        assert (login := call_api("post", f"/v0/auth/{method}", body)).status_code == status
    assert post_release(build_auth_headers(login), build_document("example.acme/a")).status_code == 200
    assert post_release(build_auth_headers(login), build_document("example.acme.api/b")).status_code == subdomain_status
    assert post_release(build_auth_headers(login), build_document("example.acmes/c")).status_code == 403
    settings.PLAZA_PRIVATE = True
    assert call_api("post", f"/v0/auth/{method}", body).status_code == 401
    assert post_release(build_auth_headers(login), build_document("example.acme/d")).status_code == 401
    settings.PLAZA_PRIVATE = False
    time_machine.shift(301)
    assert call_api("post", f"/v0/auth/{method}", body).status_code == 401
    assert post_release(build_auth_headers(login), build_document("example.acme/d")).status_code == 401


@pytest.mark.parametrize("method", ["dns", "http"])
def test_domain_owner_can_claim_mirrored_server(stub_responses, client, method):
    server, (ada, _), (bob, _) = add_server("example.acme/a"), create_publisher(), create_publisher("bob")
    stub_responses[method] = derive_challenge(ada, "acme.example")
    for user, status in ((bob, 403), (ada, 302)):
        make_user_client(user).post("/namespaces?domain=https://Acme.example/", {"method": method})
        assert make_user_client(user).post(f"/servers/{server.name}/claim").status_code == status
    assert list(get_owners_and_maintainers(server)) == [ada]
    assert "verified control of this domain" in client.get(server.get_absolute_url()).text
    stub_responses[method] = derive_challenge(bob, "acme.example")
    make_user_client(bob).post("/namespaces?domain=acme.example", {"method": method})
    assert list(get_owners_and_maintainers(server)) == [bob]


def test_github_login_grants_user_and_owned_organizations():
    headers = build_auth_headers(call_api("post", "/v0/auth/github-at", {"github_token": "any"}))
    statuses = [
        post_release(headers, build_document(f"io.github.{name}/a")).status_code for name in ("Ada", "admin", "member")
    ]
    assert statuses == [200, 200, 403]


def test_github_login_accepts_account_token(settings):
    settings.PLAZA_PRIVATE, (ada, _) = True, create_publisher()
    assert call_api("post", "/v0/auth/github-at", {"github_token": make_token(ada, "read")}).status_code == 403
    login = call_api("post", "/v0/auth/github-at", {"github_token": make_token(ada, "publish")})
    assert post_release(build_auth_headers(login), build_document("user.ada/a")).status_code == 200


def test_p384_key_verifies_domain(stub_responses, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    key, now = ec.generate_private_key(ec.SECP384R1()), f"{timezone.now():%Y-%m-%dT%H:%M:%SZ}"
    point = key.public_key().public_bytes(serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint)
    stub_responses["dns"] = f"v=MCPv1; k=ecdsap384; p={base64.b64encode(point).decode()}"
    for message, status in ((now, 200), ("another time", 401)):
        components = utils.decode_dss_signature(key.sign(message.encode(), ec.ECDSA(hashes.SHA384())))
        body = {
            "domain": "acme.example",
            "timestamp": now,
            "signed_timestamp": "".join(f"{n:096x}" for n in components),
        }
        assert call_api("post", "/v0/auth/dns", body).status_code == status


def test_actions_token_requires_valid_signature_issuer_audience_and_expiry(stub_responses, settings):
    key, forged = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    public_jwk = jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)
    stub_responses["/.well-known/jwks"] = {"keys": [public_jwk | {"kid": "one"}]}
    claims = {"iss": github.ACTIONS_ISSUER, "aud": settings.SITE_URL, "exp": 2**32, "repository_owner": "Acme"}

    def request_login(key=key, kid="one", **overrides):
        token = jwt.encode(claims | overrides, key, "RS256", {"kid": kid})
        return call_api("post", "/v0/auth/github-oidc", {"oidc_token": token})

    rejected = [
        request_login(forged),
        request_login(kid="two"),
        request_login(aud="mcp-registry"),
        request_login(exp=1),
        request_login(iss="other"),
    ]
    rejected.append(call_api("post", "/v0/auth/github-oidc", {"oidc_token": "é\0"}))
    assert {response.status_code for response in rejected} == {401}
    assert post_release(build_auth_headers(request_login()), build_document("io.github.Acme/a")).status_code == 200
    assert post_release(build_auth_headers(request_login()), build_document("io.github.other/a")).status_code == 403


def get_namespaces(user):
    return set(user.namespace_verifications.values_list("namespace", flat=True))


def test_github_verification_revokes_only_former_organization_owners(stub_responses):
    users = [create_publisher(name)[0] for name in ("ada", "bob", "eve")]
    for number, (user, owners) in enumerate(zip(users, ([1], [1, 2], [2, 3]), strict=True), 1):
        stub_responses["/user"] = {"id": number, "login": user.username}
        stub_responses["/orgs/admin/members"] = [{"id": owner} for owner in owners]
        make_user_client(user).post("/namespaces", {"method": "github", "token": "any"})
    assert ["io.github.admin" in get_namespaces(user) for user in users] == [False, True, True]
    assert get_namespaces(users[0]) == {"io.github.ada"}


def test_reassigned_github_login_transfers_namespace(stub_responses):
    (ada, _), (bob, _) = create_publisher(), create_publisher("bob")
    SocialAccount.objects.create(user=ada, provider="github", uid="1", extra_data={"login": "Ada"})
    make_user_client(ada).post("/namespaces", {"method": "github", "token": "any"})
    stub_responses["/user"], stub_responses["/user/1"] = {"id": 2, "login": "ada"}, {"id": 1, "login": "lovelace"}
    stub_responses["/user/memberships/orgs"] = []
    make_user_client(bob).post("/namespaces", {"method": "github", "token": "any"})
    make_user_client(ada).post("/namespaces", {"method": "github"})
    assert (get_namespaces(ada), get_namespaces(bob)) == ({"io.github.lovelace", "io.github.admin"}, {"io.github.ada"})


@pytest.mark.parametrize(("method", "domain"), [("http", "acme.example"), ("dns", "api.acme.example")])
def test_domain_transfer_removes_former_owner_and_their_maintainers(stub_responses, method, domain):
    (ada, ada_headers), (bob, _), name = (
        create_publisher(),
        create_publisher("bob"),
        f"{domains.reverse_labels(domain)}/a",
    )
    stub_responses[method] = derive_challenge(ada, domain)
    make_user_client(ada).post(f"/namespaces?domain={domain}", {"method": method})
    assert post_release(ada_headers, build_document(name)).status_code == 200
    eve, eve_headers = create_publisher("eve")
    add_maintainer(ada, name, eve)
    stub_responses |= {"http": "nothing", "dns": derive_challenge(bob, "acme.example")}
    make_user_client(bob).post("/namespaces?domain=acme.example", {"method": "dns"})
    assert {
        post_release(headers, build_document(name, "2.0.0")).status_code for headers in (ada_headers, eve_headers)
    } == {403}
