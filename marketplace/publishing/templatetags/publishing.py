from typing import Any

from django import template

from marketplace.publishing.models import Claim
from marketplace.publishing.permissions import Publisher, is_reserved
from marketplace.publishing.verification.domains import reverse_labels
from registry.catalog.models import Origin, Server

register = template.Library()


@register.inclusion_tag("publishing/owner_panel.html", takes_context=True)
def owner_panel(context: template.Context, server: Server) -> dict[str, Any]:
    """Show how the publisher was verified, with a link to manage, claim or verify `server`."""
    if is_reserved(server.namespace):
        return {}
    claim = Claim.objects.filter(server=server.pk).first()
    panel: dict[str, Any] = {"server": server, "claim": claim, "is_claimed": claim or server.origin == Origin.PUBLISHED}
    if claim and not claim.is_expired:
        panel |= {"domain": reverse_labels(claim.namespace), "account": claim.namespace.rpartition(".")[2]}
    elif server.namespace.lower().startswith("io.github."):
        panel["verify_url_suffix"] = "#by-github"
    elif not server.namespace.startswith("user."):
        panel["verify_url_suffix"] = f"?domain={reverse_labels(server.namespace.lower())}#by-domain"
    if (request := context.get("request")) and request.user.is_authenticated:
        panel["can_manage"] = Publisher.from_user(request.user).can_manage(server)
    return panel
