from django.conf import settings

from registry.protocol.http.ip_allowlist import IpAllowlist


def get_site_allowlist() -> IpAllowlist:
    """Return the addresses that probes, mirrors, webhooks and other requests of this site may connect to."""
    return IpAllowlist.parse(settings.PLAZA_ALLOWED_NETWORKS)
