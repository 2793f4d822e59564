"""The publisher's dashboard, and the Manage page of one server."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST, require_safe

from marketplace.accounts.permissions import get_authenticated_user
from marketplace.core.exceptions import RateLimited
from marketplace.core.forms import require_form_methods
from marketplace.moderation.services.reports import get_hidden_message
from marketplace.publishing import selectors
from marketplace.publishing.exceptions import EditConflictError, NotAuthorizedError, PublishingError
from marketplace.publishing.forms import CredentialForm, DetailsForm, MaintainerForm, StatusForm
from marketplace.publishing.permissions import Publisher, get_claimable_servers, get_owners
from marketplace.publishing.services import servers
from marketplace.publishing.views.manage_actions import apply_action, get_subject, render_confirmation
from registry.catalog.models import Server
from registry.catalog.selectors import get_visible_servers
from registry.monitor.services import credentials

SERVERS_PAGE_SIZE = 25
MAX_LISTED_RELEASES = 10
MAX_POLLS = 30


@login_required
@require_safe
def show_dashboard(request: HttpRequest) -> HttpResponse:
    user = get_authenticated_user(request)
    page = Paginator(selectors.get_dashboard_servers(user), SERVERS_PAGE_SIZE).get_page(request.GET.get("page"))
    user_counts = selectors.count_users(list(page))
    rows = [(health, user_counts.get(health["server"].pk, 0)) for health in selectors.get_health(list(page))]
    claimable = Paginator(get_claimable_servers(user).only("name").order_by("name"), SERVERS_PAGE_SIZE).page(1)
    invitations = user.maintainer_roles.filter(is_pending=True).select_related("server", "added_by").order_by("-id")
    context = {"page": page, "rows": rows, "claimable": claimable, "invitations": invitations[:SERVERS_PAGE_SIZE]}
    return render(request, "publishing/dashboard.html", context)


@login_required
@require_POST
def handle_invitation(request: HttpRequest, name: str) -> HttpResponse:
    user = get_authenticated_user(request)
    if "accept" in request.POST:
        servers.accept_invitation(get_object_or_404(user.maintainer_roles, server__name=name))
        return redirect("publishing:manage", name)
    if servers.remove_own_role(user, name, is_pending=True):
        messages.success(request, _("The invitation was declined."))
    else:
        messages.info(request, _("You have no pending invitation for this server."))
    return redirect("publishing:dashboard")


@login_required
@require_POST
def claim_server(request: HttpRequest, name: str) -> HttpResponse:
    publisher, server = _get_managed_server(request, name)
    try:
        servers.claim_server(publisher, server)
    except NotAuthorizedError as error:
        raise PermissionDenied(str(error)) from None
    messages.success(request, _("You have claimed %(name)s.") % {"name": name})
    return redirect("publishing:manage", name)


@sensitive_post_parameters()
@login_required
@require_form_methods
def show_manage_page(request: HttpRequest, name: str) -> HttpResponse:
    user, action = get_authenticated_user(request), request.POST.get("action", "")
    if action == "remove-maintainer" and get_subject(request) == user.username:
        servers.remove_own_role(user, name, is_pending=False)
        messages.success(request, _("You are no longer a maintainer of %(name)s.") % {"name": name})
        return redirect("publishing:dashboard")
    publisher, server = _get_managed_server(request, name)
    data = {action: request.POST}  # Only the submitted form is bound.
    forms: dict[str, Any] = {
        "details": DetailsForm(data.get("details"), initial=DetailsForm.get_initial_values(server)),
        "status": StatusForm(server, data.get("status")),
        "maintainer": MaintainerForm(data.get("maintainer")),
        "credential": CredentialForm(server, data.get("credential")),
    }
    form: Any = forms.get(action)
    status = 200
    if request.method == "POST" and (form is None or form.is_valid()):
        next_url = build_polling_url(server) if action in ("probe", "credential") else request.path
        try:
            if confirmation := render_confirmation(request, publisher, server, form):
                return confirmation
            apply_action(request, publisher, server, form)
            return redirect(next_url)
        except EditConflictError as error:
            form.add_conflicts(error.stored_texts)
        except (NotAuthorizedError, RateLimited) as error:
            messages.error(request, str(error))
            status = error.status_code
        except PublishingError as error:
            if form is None:
                messages.error(request, str(error))
                return redirect(request.path)
            form.add_error(None, str(error))
    if form is not None and form.errors:
        messages.error(request, _("Nothing was saved. Correct the errors below."))
    context = {
        "server": server,
        "health": selectors.get_health([server])[0],
        "hidden_reason": server.hidden and get_hidden_message(server),
        "poll_url": _get_next_poll_url(request, server),
        "endpoints": server.endpoints.filter(is_current=True).order_by("position"),
        "releases": server.releases.defer("document").order_by("-published_at")[:MAX_LISTED_RELEASES],
        "is_owner": bool(publisher.find_owner_grant(server)),
        "owners": get_owners(server).order_by("username"),
        "maintainers": server.maintainers.select_related("user").order_by("user__username"),
        "credentials": credentials.list_credentials(server),
    }
    response = render(request, "publishing/manage.html", context | forms, status=status)
    if request.method == "POST":  # The page repeats the submitted text, which may contain a secret.
        add_never_cache_headers(response)
    return response


def build_polling_url(server: Server, poll_count: int = MAX_POLLS) -> str:
    """Return the Manage page's URL. The page polls up to `poll_count` times, until `server.checked_at` changes."""
    query = {"checked": _format_probe_time(server), "polls": str(poll_count)}
    return reverse("publishing:manage", args=[server.name], query=query)


def _get_next_poll_url(request: HttpRequest, server: Server) -> str:
    poll_count = {str(count): count for count in range(MAX_POLLS + 1)}.get(request.GET.get("polls", ""))
    is_unchanged = request.GET.get("checked") == _format_probe_time(server)
    return build_polling_url(server, poll_count - 1) if poll_count and is_unchanged else ""


def _format_probe_time(server: Server) -> str:
    return str(server.checked_at.timestamp()) if server.checked_at else ""


def _get_managed_server(request: HttpRequest, name: str) -> tuple[Publisher, Server]:
    publisher = Publisher.from_user(get_authenticated_user(request))
    server = get_object_or_404(get_visible_servers(include_hidden=True), name=name)
    if publisher.can_manage(server):
        return publisher, server
    raise Http404 if server.hidden else PermissionDenied(_("Only owners and maintainers can manage this server."))
