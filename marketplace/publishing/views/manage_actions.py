"""The POST actions of the Manage page."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from marketplace.accounts.permissions import get_authenticated_user
from marketplace.publishing.exceptions import NoChangeError
from marketplace.publishing.permissions import Publisher, require_owner
from marketplace.publishing.services import servers
from registry.catalog.models import Lifecycle, Server

MAX_LISTED_VERSIONS = 10


def get_subject(request: HttpRequest) -> str:
    """Return the username or the credential's origin that the action applies to."""
    return request.POST.get("which", "").replace("\0", "")


def render_confirmation(request: HttpRequest, publisher: Publisher, server: Server, form: Any) -> HttpResponse | None:
    """Return a confirmation page if the action is destructive and not yet confirmed."""
    action = request.POST.get("action")
    if request.POST.get("confirmed"):
        return None
    if action == "remove-maintainer" and server.maintainers.filter(user__username=get_subject(request)).exists():
        require_owner(publisher, server)
        values = {"which": get_subject(request)}
        title = _("Remove %(username)s as a maintainer?") % {"username": values["which"]}
        description = _("They will lose access to this server, and their probe credentials will be deleted.")
        button_label = _("Remove maintainer")
    elif action == "status" and form.cleaned_data["status"] == Lifecycle.DELETED and not form.cleaned_data["version"]:
        values = form.cleaned_data
        title = _("Withdraw all versions?")
        description = _("The server is removed from the catalog, and its users are notified. You can restore it later.")
        button_label = _("Withdraw all versions")
    else:
        return None
    context = {"server": server, "title": title, "description": description, "button_label": button_label}
    return render(request, "publishing/confirm.html", context | {"values": values | {"action": action}})


def apply_action(request: HttpRequest, publisher: Publisher, server: Server, form: Any) -> None:
    """Run the action, and add a message with its result. `form` is valid, or None if the action has none."""
    try:
        messages.success(request, _run_action(request, publisher, server, form))
    except NoChangeError as error:
        messages.info(request, str(error))
    if request.POST["action"] == "status" and not form.cleaned_data["version"] and server.is_visible:
        withdrawn = server.releases.filter(status=Lifecycle.DELETED).order_by("-published_at")
        if versions := list(withdrawn.values_list("version", flat=True)[: MAX_LISTED_VERSIONS + 1]):
            versions[MAX_LISTED_VERSIONS:] = ["…"] * len(versions[MAX_LISTED_VERSIONS:])
            message = _("Still withdrawn: %(versions)s. To restore a version, select it.")
            messages.info(request, message % {"versions": ", ".join(versions)})


def _run_action(request: HttpRequest, publisher: Publisher, server: Server, form: Any) -> str:
    values = form.cleaned_data if form is not None else {}
    match request.POST.get("action"):
        case "details":
            servers.edit_details(publisher, server, form.details)
        case "status":
            change = {"status": values["status"], "statusMessage": values["message"]}
            changed = servers.set_status(publisher, server, change, values["version"] or None, restores_withdrawn=False)
            message = ngettext("%(count)d version was updated.", "%(count)d versions were updated.", len(changed))
            return message % {"count": len(changed)}
        case "maintainer":
            servers.invite_maintainer(publisher, server, values["username"])
            return _("The invitation was sent. They can accept it under “Your servers”.")
        case "remove-maintainer":
            servers.remove_maintainer(publisher, server, get_subject(request))
            return _("%(username)s was removed.") % {"username": get_subject(request)}
        case "credential":
            servers.store_credential(get_authenticated_user(request), server, **values)
        case "remove-credential":
            servers.remove_credential(publisher, server, get_subject(request))
            return _("The probe credential was deleted.")
        case "probe":
            servers.request_probe(publisher, server)
            return _("A probe was requested.")
        case _:
            raise BadRequest
    return _("Saved.")
