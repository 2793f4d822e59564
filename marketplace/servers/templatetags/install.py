from collections.abc import Iterable

from django import template
from django.template import RequestContext

from marketplace.servers.presenters import install_panel as panels
from registry.catalog.models import Server
from registry.hosts.exports import ServerSelection
from registry.hosts.launch_specs import Command

register = template.Library()


@register.inclusion_tag("servers/install/panel.html", takes_context=True)
def install_panel(context: RequestContext, server: Server) -> panels.Context:
    return panels.build_server_panel(context.request, server)


@register.inclusion_tag("servers/install/export.html", takes_context=True)
def export_panel(context: RequestContext, selections: Iterable[ServerSelection]) -> panels.Context:
    return panels.build_export_panel(context.request, selections)


@register.inclusion_tag("servers/install/export.html", takes_context=True)
def command_panel(context: RequestContext, key: str, command: Command) -> panels.Context:
    return panels.build_command_panel(context.request, key, command)
