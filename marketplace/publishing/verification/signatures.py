"""`mcp-publisher login dns` and `login http`: a domain publishes a public key, and the client signs a timestamp."""

import base64
import re
from datetime import datetime, timedelta

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from django.utils import timezone
from django.utils.translation import gettext as _

from marketplace.publishing.exceptions import VerificationError
from marketplace.publishing.permissions import Grant
from marketplace.publishing.verification import domains

KEY_FILE = "mcp-registry-auth"
KEY_RECORD = re.compile(r"v=MCPv1;\s*k=([a-z0-9]+);\s*p=([A-Za-z0-9+/=]+)")
MAX_CLOCK_SKEW = timedelta(seconds=15)


def verify_signed_timestamp(method: str, domain_text: str, timestamp: str, signature: str) -> Grant:
    domain = domains.parse_domain(domain_text)
    try:
        signature_bytes = bytes.fromhex(signature)
        clock_skew = abs(datetime.fromisoformat(timestamp) - timezone.now())
    except (ValueError, TypeError, OverflowError):
        raise VerificationError(_("Send an RFC 3339 timestamp, and its signature in hexadecimal.")) from None
    if clock_skew > MAX_CLOCK_SKEW:
        raise VerificationError(_("The timestamp is more than 15 seconds off. Check this computer's clock."))
    keys = KEY_RECORD.findall("\n".join(domains.fetch_records(domain, method, KEY_FILE)))
    if not keys:
        message = _("No public key was found for %(domain)s. Add one as “v=MCPv1; k=ed25519; p=…”.")
        raise VerificationError(message % {"domain": domain})
    if not any(_is_valid_signature(algorithm, key, timestamp.encode(), signature_bytes) for algorithm, key in keys):
        raise VerificationError(_("The signature matches no public key of %(domain)s.") % {"domain": domain})
    return Grant(domains.reverse_labels(domain), method)


def _is_valid_signature(algorithm: str, encoded_key: str, message: bytes, signature: bytes) -> bool:
    try:
        key = base64.b64decode(encoded_key)
        if algorithm == "ed25519":
            ed25519.Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
        elif algorithm == "ecdsap384" and len(signature) == 96:
            der_signature = encode_dss_signature(int.from_bytes(signature[:48]), int.from_bytes(signature[48:]))
            public_key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP384R1(), key)
            public_key.verify(der_signature, message, ec.ECDSA(hashes.SHA384()))
        else:
            return False
    except (InvalidSignature, ValueError):
        return False
    return True
