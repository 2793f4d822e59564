from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext_lazy as _

from marketplace.accounts.permissions import get_authenticated_user
from marketplace.core.forms import get_post_data, require_form_methods
from marketplace.moderation.forms import ReportForm
from marketplace.moderation.services import reports
from registry.catalog.selectors import get_visible_servers


@login_required
@require_form_methods
def report_server(request: HttpRequest, name: str) -> HttpResponse:
    server = get_object_or_404(get_visible_servers(include_withdrawn=True), name=name)
    form = ReportForm(get_post_data(request))
    if form.is_valid():
        reports.create_report(get_authenticated_user(request), server, **form.cleaned_data)
        messages.success(request, _("Thank you. A moderator will review your report."))
        return redirect(server)
    return render(request, "moderation/report.html", {"server": server, "form": form})
