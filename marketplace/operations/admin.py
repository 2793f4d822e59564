from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from marketplace.core.concurrency import TooManyWaitingRequests, release_request_thread
from registry.mirror import client
from registry.mirror.models import Mirror
from registry.protocol.messages import to_message


class MirrorForm(forms.ModelForm):
    url = forms.CharField(
        label=_("Registry URL"),
        max_length=900,
        initial=client.OFFICIAL_REGISTRY_URL,
        widget=forms.TextInput({"autofocus": True}),
        help_text=_("The URL of the official registry or of another Plaza site. For a private site, a registry URL."),
    )

    class Meta:
        model = Mirror
        fields = ["url"]

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.POST or None)
        self.client_key = f"user:{request.user.pk}"

    def clean_url(self) -> str:
        try:
            with release_request_thread(self.client_key):
                return client.resolve_list_url(self.cleaned_data["url"])
        except TooManyWaitingRequests as error:
            raise forms.ValidationError(str(error.detail)) from error
        except client.RegistryError as error:
            raise forms.ValidationError(error.message.render(gettext)) from error


@admin.register(Mirror)
class MirrorAdmin(admin.ModelAdmin):
    change_list_template = "operations/admin/mirror_list.html"
    list_display = ("format_source", "format_status", "record_count", "skipped_count", "finished_at", "format_skips")
    list_display_links = None
    fields = readonly_fields = list_display
    actions = ("sync_now",)

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        return super().changelist_view(request, {"title": _("Mirrors")})

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        """Django's view runs in a transaction, which would hold SQLite's write lock during the registry request."""
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = MirrorForm(request)
        if form.is_valid():
            # Both requests of a double click can pass validation.
            mirror, is_created = Mirror.objects.get_or_create(url=form.cleaned_data["url"])
            if is_created:
                self.log_addition(request, mirror, [{"added": {}}])
            return redirect("admin:mirror_mirror_changelist")
        context = self.admin_site.each_context(request) | {"title": _("Mirror a registry"), "form": form}
        return render(request, "operations/admin/mirror_form.html", context)

    def has_change_permission(self, request: HttpRequest, obj: Mirror | None = None) -> bool:
        return obj is None and super().has_change_permission(request)  # The stored cursor is valid for one URL only.

    @admin.display(description=_("Registry"))
    def format_source(self, mirror: Mirror) -> str:
        return str(mirror)

    @admin.display(description=_("Status"))
    def format_status(self, mirror: Mirror) -> str:
        if mirror.error:
            return to_message(mirror.error).render(gettext)
        return gettext("Syncing") if mirror.cursor or not mirror.finished_at else gettext("Up to date")

    @admin.display(description=_("Recently skipped"))
    def format_skips(self, mirror: Mirror) -> str | None:
        if not mirror.skip_reasons:
            return None
        reasons = format_html_join("", "<p>{}</p>", ((reason,) for reason in reversed(mirror.skip_reasons)))
        return format_html("<details><summary>{}</summary>{}</details>", _("Show reasons"), reasons)

    @admin.action(description=_("Sync now"), permissions=["change"])
    def sync_now(self, request: HttpRequest, mirrors: QuerySet[Mirror]) -> None:
        mirrors.update(due_at=timezone.now())
        self.message_user(request, _("The sync will start in a few seconds."))
