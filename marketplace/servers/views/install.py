from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_safe
from django.views.decorators.vary import vary_on_headers

from marketplace.core.http import HtmxHttpRequest
from marketplace.servers.presenters.install_panel import TRANSPORT_NAMES, build_host_context, build_server_panel
from registry.catalog.selectors import get_visible_server
from registry.hosts.base import FEATURES, Host
from registry.hosts.launch_specs import HTTP, Remote
from registry.hosts.loader import load_hosts

FEATURE_NAMES = {
    "tools": _("Tools"),
    "resources": _("Resources"),
    "prompts": _("Prompts"),
    "sampling": _("Sampling"),
    "roots": _("Roots"),
}


@require_safe
@vary_on_headers("Cookie", "HX-Request")
def render_panel_body(request: HtmxHttpRequest, name: str) -> HttpResponse:
    """Render the part of the install panel that depends on the selected host and connection option."""
    if not (server := get_visible_server(name)):
        raise Http404
    if not request.htmx:
        return redirect(f"/servers/{name}?{request.GET.urlencode()}#install")
    return render(request, "servers/install/panel_body.html", build_server_panel(request, server))


@require_safe
def list_hosts(request: HttpRequest) -> HttpResponse:
    context = {
        "rows": lambda: list(map(_build_host_row, load_hosts().values())),  # Not called if the fragment is cached.
        "transports": TRANSPORT_NAMES.values(),
        "features": [FEATURE_NAMES[feature] for feature in FEATURES],
    }
    return render(request, "servers/install/hosts.html", context)


def _build_host_row(host: Host) -> dict[str, object]:
    example = host.build_entry("example", Remote(HTTP, "https://mcp.example.com/mcp"))
    return build_host_context(host) | {
        "transports": [transport in host.transports for transport in TRANSPORT_NAMES],
        "features": [feature in host.features for feature in FEATURES],
        "has_link": host.build_link([example]) is not None,
        "add_command": host.format_add_command(example),
        "example": host.render_config([example]),
        "secret_reference": host.secret_reference_template and host.secret_reference_template % "NAME",
    }
