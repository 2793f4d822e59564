"""The page that probes any URL and stores nothing."""

from dataclasses import asdict
from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from marketplace.accounts.permissions import get_authenticated_user
from marketplace.core.failure_help import HELP_BY_ERROR_CODE
from marketplace.core.forms import get_post_data, require_form_methods
from marketplace.core.labels import CONNECTION_TYPES
from marketplace.servers import services
from marketplace.servers.forms import CheckForm
from marketplace.servers.presenters.capabilities import LISTS_BY_KIND
from marketplace.servers.presenters.findings import group_findings
from registry.analysis.items import get_objects, get_string
from registry.analysis.text import format_single_line
from registry.analysis.token_count import estimate_tool_tokens, sum_tool_tokens
from registry.protocol.result import ProbeResult

MAX_LISTED_TOOLS = 200


@login_required
@require_form_methods
def check_server(request: HttpRequest) -> HttpResponse:
    form = CheckForm(get_post_data(request), initial={"url": request.GET.get("url", "")})
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        url = form.cleaned_data["url"]
        context |= _build_result_context(url, services.check_url(get_authenticated_user(request), url))
    return render(request, "servers/check.html", context)


def _build_result_context(url: str, result: ProbeResult) -> dict[str, Any]:
    tools = get_objects(result.capabilities, "tools")
    return {
        "result": result,
        "failure_help": HELP_BY_ERROR_CODE.get(result.error_code or ""),
        "transcript": [asdict(step) for step in result.transcript],
        "has_capabilities": result.capabilities is not None,
        "transport": CONNECTION_TYPES.get(result.transport or ""),
        "resource_count": sum(len(get_objects(result.capabilities, key)) for key in LISTS_BY_KIND["resources"]),
        "token_cost": sum_tool_tokens(result.capabilities or {}),
        "tools": [_build_tool_row(tool) for tool in tools[:MAX_LISTED_TOOLS]],
        "omitted_tool_count": len(tools[MAX_LISTED_TOOLS:]),
        "groups": group_findings({"remotes": [{"url": url}]}, result.capabilities),
    }


def _build_tool_row(tool: dict) -> tuple[str, str, int]:
    description = " ".join(get_string(tool, "description").split())
    return format_single_line(tool["name"], 100), format_single_line(description, 200), estimate_tool_tokens(tool)
