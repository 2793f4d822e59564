import re
from pathlib import Path

from django import forms
from django.contrib.staticfiles import finders
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from marketplace.core import labels
from marketplace.core.failure_help import NOT_PROBED_HELP, PROBE_ERROR_HELP
from registry.protocol.result import ErrorCode
from registry.search.query import Query
from registry.search.selectors import attach_servers, search_servers

# The example server should work without an installation or credentials.
EXAMPLE_QUERY = Query(filters={"status": ("up",), "where": ("remote",), "auth": ("none",), "has": ("tools",)}, limit=1)


@require_safe
def show_mcp_introduction(request: HttpRequest) -> HttpResponse:
    hits = search_servers(EXAMPLE_QUERY, with_facet_counts=False).hits
    hits = hits or search_servers(Query(limit=1), with_facet_counts=False).hits
    example = next((server for _, server in attach_servers(hits)), None)
    return render(request, "servers/mcp_introduction.html", {"example": example})


@require_safe
def show_troubleshooting(request: HttpRequest) -> HttpResponse:
    errors = [(code.value, code.status.value, PROBE_ERROR_HELP[code]) for code in ErrorCode]
    errors += [(code, "unknown", failure_help) for code, failure_help in NOT_PROBED_HELP.items()]
    return render(request, "servers/troubleshooting.html", {"statuses": labels.STATUS_DESCRIPTIONS, "errors": errors})


class SampleForm(forms.Form):
    name = forms.CharField(help_text="Help text appears below the field.")
    url = forms.URLField(assume_scheme="https")
    host = forms.ChoiceField(choices=[("cursor", "Cursor"), ("zed", "Zed")], required=False)
    scope = forms.ChoiceField(choices=[("read", "Read"), ("write", "Write")], widget=forms.RadioSelect)
    notify = forms.BooleanField(label="Notify me when it goes down", required=False)


def show_style_guide(request: HttpRequest) -> HttpResponse:
    """Show every component. The page is for developers, and is not translated."""
    sprite = Path(str(finders.find("site/icons.svg"))).read_text(encoding="utf-8")
    context = {
        "form": SampleForm({"name": "weather", "url": "not a URL", "scope": "read"}),
        "icons": re.findall(r'<symbol id="(.+?)"', sprite),
        "statuses": labels.STATUSES,
        "tones": ["neutral", "accent", "info", "success", "warning", "danger"],
        "page": Paginator(range(3), 1).get_page(request.GET.get("page", 2)),
    }
    return render(request, "servers/style_guide.html", context)
