"""Reads a domain's verification records from DNS or from a well-known file."""

import re

import dns.exception
import dns.resolver
from django.conf import settings
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _
from yarl import URL

from marketplace.accounts.models import User
from marketplace.publishing.exceptions import PublishingError, VerificationError, VerificationUnavailableError
from marketplace.publishing.models import VerificationMethod
from registry.monitor.allowlist import get_site_allowlist
from registry.protocol.http.client import send_request
from registry.protocol.result import ErrorCode, RequestError

WELL_KNOWN_URL = "https://{domain}/.well-known/{file}"
CHALLENGE_FILE = "plaza-verification"
TIMEOUT_SECONDS = 10
MAX_FILE_BYTES = 4096
DOMAIN = re.compile(r"([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)+[a-z][a-z0-9-]{0,61}[a-z0-9]")
# These would map to the namespaces of local accounts, of GitHub users, and of the site itself.
RESERVED_SUFFIXES = (".user", ".github.io", ".plaza.local")


def parse_domain(text: str) -> str:
    """Return the lowercase IDNA form of a domain, ignoring a scheme and a trailing slash or dot."""
    hostname = re.sub(r"^https?://", "", text.strip().lower()).rstrip("/.")
    try:
        domain = hostname.encode("idna").decode() if len(hostname) < 190 else ""
    except UnicodeError:
        domain = ""
    if not DOMAIN.fullmatch(domain) or len(domain) > 190:
        raise PublishingError(_("Enter a domain name such as example.com, without a port or path."))
    if f".{domain}".endswith(RESERVED_SUFFIXES):
        raise PublishingError(_("This namespace belongs to a local or GitHub account, so a domain cannot verify it."))
    return domain


def reverse_labels(name: str) -> str:
    """Convert a domain to its namespace, or a namespace to its domain."""
    return ".".join(reversed(name.split(".")))


def derive_challenge(user: User, domain: str) -> str:
    code = salted_hmac("namespace proof", f"{user.pk} {user.username} {domain}", algorithm="sha256").hexdigest()
    return f"{CHALLENGE_FILE}={code[:32]}"


def fetch_records(domain: str, method: str, file_name: str) -> list[str]:
    """Return the TXT records of `domain`, or the lines of its well-known file."""
    if method != VerificationMethod.DNS:
        return _fetch_file_lines(WELL_KNOWN_URL.format(domain=domain, file=file_name))
    response = query_dns(domain, "TXT")
    # A CNAME leads to the records of a third party, such as a hosting provider, that does not control this zone.
    if response is None or response.canonical_name != response.qname:
        return []
    return [b"".join(record.strings).decode(errors="replace").strip() for record in response]


def query_dns(domain: str, record_type: str) -> dns.resolver.Answer | None:
    """Return None if there is no such record. Raises `VerificationUnavailableError` if the query fails."""
    try:
        return _create_resolver(domain).resolve(f"{domain}.", record_type, lifetime=TIMEOUT_SECONDS)
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
        return None
    except dns.exception.DNSException as error:
        message = _("The DNS query for %(domain)s failed. Try again later.")
        raise VerificationUnavailableError(message % {"domain": domain}) from error


def _create_resolver(domain: str) -> dns.resolver.Resolver:
    if settings.PLAZA_DNS_SERVER:
        server = URL(f"//{settings.PLAZA_DNS_SERVER}")
        resolver = dns.resolver.Resolver(configure=False)
        resolver.port, resolver.nameservers = server.explicit_port or 53, [server.host or ""]
        return resolver
    if not get_site_allowlist().can_resolve(domain):
        raise VerificationUnavailableError(_("DNS lookups are disabled on this site. Ask an admin to enable them."))
    return dns.resolver.Resolver()


def _fetch_file_lines(url: str) -> list[str]:
    allowlist = get_site_allowlist()
    try:
        response = send_request(
            "GET", url, allowlist=allowlist, timeout=TIMEOUT_SECONDS, max_bytes=MAX_FILE_BYTES, follow_redirects=False
        )
    except RequestError as error:
        message = _("%(url)s could not be read: %(cause)s")
        error_class = VerificationError if error.code == ErrorCode.TOO_LARGE else VerificationUnavailableError
        raise error_class(message % {"url": url, "cause": error.message.render(_)}) from error
    if response.status_code != 200:
        message = _("%(url)s returned HTTP %(status)d. It must return 200 without a redirect.")
        is_absent = response.is_redirect or response.status_code in (404, 410)
        error_class = VerificationError if is_absent else VerificationUnavailableError
        raise error_class(message % {"url": url, "status": response.status_code})
    return [line.strip() for line in response.content.decode("utf-8-sig", "replace").splitlines()]
