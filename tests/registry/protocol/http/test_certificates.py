"""One set of certificate authorities, and one verification policy on every version of Python."""

import shutil
import ssl
from pathlib import Path

import certifi
import pytest

from registry.protocol.http import tls
from registry.protocol.http.client import send_request
from tests.registry.protocol.peers import LOOPBACK, probe_url, run_stub_server
from tests.support.proxy import CertificateAuthority

pytestmark = pytest.mark.one_database


def test_authority_without_key_usage_is_trusted_under_strict_defaults(monkeypatch, tmp_path):
    create_default_context = ssl.create_default_context

    def create_context_as_in_python_313(*arguments, **options):
        context = create_default_context(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_context_as_in_python_313)
    authority = CertificateAuthority(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", authority.cafile)
    with run_stub_server(tls=authority.create_server_context()) as server:
        assert probe_url(server.url).status == "up"


def test_private_authority_is_added_to_the_public_ones(authority):
    expected = ssl.create_default_context(cafile=certifi.where())
    expected.load_verify_locations(authority.cafile)
    assert set(expected.get_ca_certs(binary_form=True)) <= set(tls.get_tls_context().get_ca_certs(binary_form=True))


@pytest.mark.parametrize(
    "encode",
    [ssl.PEM_cert_to_DER_cert, lambda text: f"\ufeff{text}\n# 公司\n".replace("\n", "\r\n").encode()],
    ids=["der", "bom-crlf-comment"],
)
def test_certificate_file_in_windows_encoding_is_trusted(monkeypatch, tmp_path, authority, server_context, encode):
    (tmp_path / "ca.cer").write_bytes(encode(Path(authority.cafile).read_text()))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.cer"))
    with run_stub_server(tls=server_context) as server:
        assert probe_url(server.url).status == "up"


def test_certificate_directory_needs_no_rehash(monkeypatch, tmp_path, authority, server_context):
    monkeypatch.delenv("SSL_CERT_FILE")
    with run_stub_server(tls=server_context) as server:
        assert probe_url(server.url).error_code == "certificate"
        shutil.copy(authority.cafile, tmp_path)
        monkeypatch.setenv("SSL_CERT_DIR", f"{tmp_path / 'missing'}:{tmp_path}")
        assert probe_url(server.url).status == "up"


def test_missing_certificate_file_gives_unknown_status(monkeypatch, tmp_path, authority, server_context):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with run_stub_server(tls=server_context) as server:
        result = probe_url(server.url)
        assert send_request("GET", server.url, allowlist=LOOPBACK, cafile=authority.cafile).status_code == 202
    assert (result.status, result.error_message) == ("unknown", "SSL_CERT_FILE is not a readable certificate file.")
