"""The TLS context of every outbound connection, on the site and on a user's computer."""

import os
import ssl
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import certifi


def get_tls_context(*extra_cafiles: str) -> ssl.SSLContext:
    """Return a shared context that trusts the public and system authorities, SSL_CERT_FILE and SSL_CERT_DIR."""
    cafiles = filter(None, [os.environ.get("SSL_CERT_FILE"), *extra_cafiles])
    capaths = filter(None, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep))
    return _create_tls_context(tuple(cafiles), tuple(capaths))


def has_unreadable_cafile() -> bool:
    """Return True if SSL_CERT_FILE is set and yields no certificate, which may explain a failed verification."""
    cafile = os.environ.get("SSL_CERT_FILE", "")
    return bool(cafile) and not _is_readable_cafile(cafile)


def get_certificate_hint() -> str:
    """Return advice for a user whose connection failed certificate verification."""
    if has_unreadable_cafile():
        return "SSL_CERT_FILE is not a readable certificate file"
    return "SSL_CERT_FILE adds a private certificate authority"


@lru_cache(maxsize=8)
def _is_readable_cafile(cafile: str) -> bool:
    return _load_cafile(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), Path(cafile))


@lru_cache(maxsize=8)
def _create_tls_context(cafiles: tuple[str, ...], capaths: tuple[str, ...]) -> ssl.SSLContext:
    if sys.platform == "darwin" and not (cafiles or capaths):
        import truststore  # OpenSSL cannot read the keychain.

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Not `create_default_context`, whose flags depend on the Python version: since 3.13, VERIFY_X509_STRICT rejects
    # an authority without a keyUsage extension, as `openssl req -x509` creates it.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if sys.platform == "win32":
        context.load_default_certs()
    # OpenSSL ignores its default locations when the variables are set, so they are loaded explicitly.
    defaults = ssl.get_default_verify_paths()
    for capath in (defaults.openssl_capath, *capaths):
        context.load_verify_locations(capath=capath)
    paths = [Path(cafile) for cafile in (defaults.openssl_cafile, certifi.where(), *cafiles)]
    for capath in capaths:
        paths += _list_unindexed_files(Path(capath))
    for path in {os.path.realpath(path) for path in paths}:
        _load_cafile(context, Path(path))
    return context


def _list_unindexed_files(directory: Path) -> list[Path]:
    """OpenSSL finds a directory's certificates only by the `HASH.0` links that `openssl rehash` creates."""
    with suppress(OSError):
        paths = list(directory.iterdir())
        if not any(path.suffix == ".0" for path in paths):
            return [path for path in paths if path.is_file()]
    return []


def _load_cafile(context: ssl.SSLContext, path: Path) -> bool:
    """Load a PEM or DER file. Return False if it is missing or malformed: the other authorities remain usable."""
    with suppress(OSError, ValueError):
        try:
            context.load_verify_locations(path)
        except ssl.SSLError:
            context.load_verify_locations(cadata=path.read_bytes())
        return True
    return False
