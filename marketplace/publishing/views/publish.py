"""The web flow for publishing: paste a source, review the form and its preview, publish."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from marketplace.accounts.models import User
from marketplace.accounts.permissions import get_authenticated_user
from marketplace.core.exceptions import RateLimited
from marketplace.core.forms import get_post_data, require_form_methods
from marketplace.publishing import exceptions
from marketplace.publishing.drafts import builder, preview_probe
from marketplace.publishing.drafts.builder import Draft
from marketplace.publishing.drafts.preview import build_preview
from marketplace.publishing.drafts.release_form import ReleaseForm
from marketplace.publishing.forms import PasteForm
from marketplace.publishing.permissions import Publisher, get_managed_servers
from marketplace.publishing.services import releases
from marketplace.publishing.validation.issues import Issue
from marketplace.publishing.views.manage import build_polling_url


@never_cache
@sensitive_post_parameters()
@login_required
@require_form_methods
def publish_server(request: HttpRequest) -> HttpResponse:
    user = get_authenticated_user(request)
    if "rest" in request.POST:
        return _render_review(request, ReleaseForm(request.POST), None)
    if name := request.GET.get("after"):
        server = get_object_or_404(get_managed_servers(user), name=name.replace("\0", ""))
        draft = builder.build_release_draft(server)
        return _render_review(request, ReleaseForm.create_from_draft(draft), draft)
    form = PasteForm(get_post_data(request), initial={"source": request.GET.get("url")})
    context: dict[str, Any] = {"form": form}
    status = 200
    if form.is_valid():
        try:
            draft = builder.build_draft(user, form.cleaned_data["source"], request.POST.get("kind", ""))
            return _render_review(request, ReleaseForm.create_from_draft(draft), draft)
        except exceptions.AmbiguousSourceError as question:
            context["question"] = question
        except exceptions.PublishingError as error:
            form.add_error("source", str(error))
        except RateLimited as error:
            form.add_error(None, str(error))
            status = error.status_code
    return render(request, "publishing/paste.html", context, status=status)


def _render_review(request: HttpRequest, form: ReleaseForm, draft: Draft | None) -> HttpResponse:
    """`draft` is None once the user has submitted `form`."""
    user = get_authenticated_user(request)
    publisher = Publisher.from_user(user)
    context: dict[str, Any] = {"form": form, "draft": draft, "grants": publisher.grants}
    status = 200
    if form.is_valid():
        allow_identical = form.cleaned_data["version"] != form.cleaned_data["base_version"]
        try:
            if draft is None and "publish" in request.POST:
                return _publish_form(request, publisher, form, allow_identical)
            probe = None
            try:
                probe = _probe_remote(user, form)
            except RateLimited as error:
                context["probe_error"] = str(error)
            if described_form := _replace_default_description(form, probe):
                return _render_review(request, described_form, draft)
            context |= build_preview(publisher, form, probe)
            warnings = releases.check_publication(publisher, form.document, allow_identical=allow_identical)
            context["version_warnings"] = warnings
        except exceptions.InvalidDocumentError as error:
            form.add_issues(error.issues)
        except exceptions.DuplicateVersionError as error:
            form.add_error("version", error.message)
        except exceptions.EditConflictError as error:
            form.add_conflicts(error.stored_texts)
        except (exceptions.PublishingError, RateLimited) as error:
            form.add_error(None, str(error))
            status = error.status_code if isinstance(error, RateLimited) else 200
    return render(request, "publishing/review.html", context, status=status)


def _publish_form(request: HttpRequest, publisher: Publisher, form: ReleaseForm, allow_identical: bool) -> HttpResponse:
    user = get_authenticated_user(request)
    if form.needs_transport_detection:
        try:
            _probe_remote(user, form)
        except RateLimited as error:
            message = _("The URL could not be probed. Select its transport.")
            raise exceptions.InvalidDocumentError(Issue("remotes[0].type", f"{message} {error}")) from None
    release, is_new = releases.publish_release(publisher, form.document, form.details, allow_identical=allow_identical)
    server = release.server
    published_message = _("Version %(version)s is published.") % {"version": release.version}
    messages.success(request, published_message if is_new else releases.format_already_published(release.version))
    if server.latest_id != release.pk:
        messages.warning(request, releases.format_not_latest(release.version, server.version))
        return redirect("publishing:manage", server.name)
    return redirect(server if preview_probe.record_initial_status(user, server) else build_polling_url(server))


def _probe_remote(user: User, form: ReleaseForm) -> preview_probe.PreviewProbe | None:
    """Probe the first remote of `form`, and set its transport if that is automatic. Raises `RateLimited`."""
    url = preview_probe.get_probe_url(form.document)
    probe = preview_probe.get_or_run_probe(user, url) if url else None
    if probe and probe.transport and form.needs_transport_detection and url == form.cleaned_data.get("url"):
        form.set_detected_transport(probe.transport)
    return probe


def _replace_default_description(form: ReleaseForm, probe: preview_probe.PreviewProbe | None) -> ReleaseForm | None:
    """Once the server responds, its own description replaces a generated one, but never one that the user entered."""
    values = form.cleaned_data
    if not probe or probe.is_failing or values["description"] != values["guess"]:
        return None
    reported_values = builder.build_text_fields(probe, preview_probe.get_probe_url(form.document))
    entered_values = {"title": values["title"]} if values["title"] else {}
    return ReleaseForm(dict(form.data.items()) | reported_values | entered_values | {"guess": ""})
