from typing import Any

from django import template
from django.db.models import Exists, OuterRef
from django.http import HttpRequest

from marketplace.profiles.models import DEFAULT_PROFILE_NAME, ProfileServer
from registry.catalog.models import Server

register = template.Library()


@register.inclusion_tag("profiles/add_button.html")
def add_to_profile_button(request: HttpRequest, server: Server) -> dict[str, Any]:
    context = {"request": request, "server": server, "release_id": server.latest_id, "default": DEFAULT_PROFILE_NAME}
    if request.user.is_authenticated:
        is_enabled = Exists(ProfileServer.objects.filter(profile=OuterRef("pk"), server=server))
        states = dict(request.user.profiles.order_by("name").values_list("name", is_enabled))
        context |= {"is_enabled": states.pop(DEFAULT_PROFILE_NAME, False), "other_profiles": states}
    return context
