from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from marketplace.accounts.permissions import allow_anonymous
from marketplace.operations import client_wheel


@allow_anonymous
@require_safe
@cache_control(no_cache=True)
def download_wheel(request: HttpRequest) -> HttpResponse:
    """Public on a private site too: installers cannot authenticate, and the wheel contains only Plaza's code."""
    return HttpResponse(client_wheel.build_client_wheel(), content_type="application/zip")
