from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from marketplace.accounts.permissions import get_authenticated_user
from marketplace.core.forms import require_form_methods
from marketplace.publishing.exceptions import PublishingError
from marketplace.publishing.forms import GitHubForm
from marketplace.publishing.models import VerificationMethod
from marketplace.publishing.permissions import SUBDOMAIN_METHODS
from marketplace.publishing.services import namespaces
from marketplace.publishing.verification import domains


@sensitive_post_parameters()
@login_required
@require_form_methods
def show_namespaces(request: HttpRequest) -> HttpResponse:
    user = get_authenticated_user(request)
    method, domain_text = request.POST.get("method"), request.GET.get("domain", "")
    context: dict[str, Any] = {"domain_text": domain_text, "subdomain_methods": SUBDOMAIN_METHODS}
    try:
        if domain_text:
            domain = domains.parse_domain(domain_text)
            context["file_url"] = domains.WELL_KNOWN_URL.format(domain=domain, file=domains.CHALLENGE_FILE)
            context["challenge"] = domains.derive_challenge(user, domain)
            context |= {"domain": domain, "namespace": domains.reverse_labels(domain)}
        grants = []
        if method == VerificationMethod.GITHUB:
            grants = namespaces.verify_github(user, request.POST.get("token", "").strip())
        elif domain_text and method in namespaces.DOMAIN_METHODS:
            grants = [namespaces.verify_domain(user, domain, str(method))]
        if grants:
            patterns = ", ".join(f"{grant.namespace}/*" for grant in grants)
            messages.success(request, _("You can now publish as %(namespaces)s.") % {"namespaces": patterns})
            return redirect("publishing:dashboard")
    except PublishingError as error:
        messages.error(request, str(error))
    logins = [login for account in namespaces.get_github_accounts(user) if (login := account.extra_data.get("login"))]
    verifications = user.namespace_verifications.order_by("namespace")
    context["verifications"] = [(row, domains.reverse_labels(row.namespace)) for row in verifications]
    context |= {"github_form": GitHubForm(bool(logins)), "logins": logins}
    return render(request, "publishing/namespaces.html", context)


@login_required
@require_POST
def remove_namespace(request: HttpRequest, verification_id: int) -> HttpResponse:
    user = get_authenticated_user(request)
    if verification := user.namespace_verifications.filter(pk=verification_id).first():
        namespaces.delete_verification(user, verification)
        messages.success(request, _("The namespace was removed from your account."))
    else:
        messages.info(request, _("The namespace is not on your account."))
    return redirect("publishing:namespaces")
