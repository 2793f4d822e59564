"""Helpers for views that render a form and process its submission."""

from datetime import timedelta

from django.http import HttpRequest, QueryDict
from django.views.decorators.http import require_http_methods

# A repeated submission within this time is a double click, whose first response the browser has discarded.
DOUBLE_CLICK_WINDOW = timedelta(seconds=30)

require_form_methods = require_http_methods(["GET", "HEAD", "POST"])


def get_post_data(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None
