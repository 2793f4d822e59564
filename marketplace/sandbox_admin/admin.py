from datetime import datetime
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils import timezone
from django.utils.decorators import method_decorator
from django.utils.html import format_html
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from marketplace.sandbox_admin.models import Package
from registry.monitor import state_machine
from registry.monitor.models import RUNNABLE_FILTER
from registry.monitor.services import packages
from registry.monitor.services.probe_requests import request_full_probes
from registry.protocol.messages import to_message
from registry.protocol.result import Status
from registry.sandbox.selftest import run_self_test


class ResultFilter(admin.SimpleListFilter):
    title = _("Result")
    parameter_name = "result"
    statuses = {"starts": state_machine.AVAILABLE_STATUSES, "fails": [Status.DOWN], "unchecked": [Status.UNKNOWN]}

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("starts", _("Starts")), ("fails", _("Does not start")), ("unchecked", _("Not checked"))]

    def queryset(self, request: HttpRequest, rows: QuerySet[Package]) -> QuerySet[Package]:
        statuses = self.statuses.get(self.value() or "")
        return rows.filter(status__in=statuses) if statuses else rows


class OriginFilter(admin.ChoicesFieldListFilter):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.title = _("Source")


@admin.register(Package)
class PackageAdmin(admin.ModelAdmin):
    change_list_template = "sandbox_admin/packages.html"
    list_display = ("format_address", "format_result", "format_checked_at", "format_server_link", "format_owner_proof")
    list_display_links = None
    list_filter = ("is_approved", ResultFilter, ("server__origin", OriginFilter))
    search_fields = ("address", "server__name")
    ordering = ("-is_approved", "address", "id")
    show_facets = admin.ShowFacets.NEVER
    list_per_page = 50
    fields = readonly_fields = list_display
    actions = ("approve_packages", "revoke_approval", "probe_again")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Package]:
        return super().get_queryset(request).filter(RUNNABLE_FILTER).select_related("server")

    def has_change_permission(self, request: HttpRequest, obj: Package | None = None) -> bool:
        return obj is None and super().has_change_permission(request)  # Packages change only through list actions.

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Package | None = None) -> bool:
        return False

    @admin.display(description=_("Package"), ordering="address")
    def format_address(self, package: Package) -> str:
        return package.address

    @admin.display(description=_("Checked"), ordering="checked_at")
    def format_checked_at(self, package: Package) -> datetime | None:
        return package.checked_at

    @admin.display(description=_("Result"), ordering="is_approved")
    def format_result(self, package: Package) -> str:
        if package.error_code == "not_picked":
            return gettext("Not approved")
        if package.error_code == "new":
            return gettext("Queued")
        labels = {True: gettext("Starts"), False: gettext("Does not start"), None: gettext("Not checked")}
        return format_html(
            "<strong>{}</strong><br>{}", labels[package.starts], to_message(package.error_message).render(gettext)
        )

    @admin.display(description=_("Server"), ordering="server__name")
    def format_server_link(self, package: Package) -> str:
        return format_html('<a href="{}">{}</a>', package.server.get_absolute_url(), package.server.name)

    @admin.display(description=_("Declares the server name"))
    def format_owner_proof(self, package: Package) -> str | None:
        return {True: gettext("Yes"), False: gettext("No"), None: None}[package.declares_server_name]

    @admin.action(description=_("Approve these servers’ packages for the sandbox"), permissions=["change"])
    def approve_packages(self, request: HttpRequest, queryset: QuerySet[Package]) -> None:
        self._report_update_count(request, packages.approve_packages(queryset.values_list("server_id", flat=True)))

    @admin.action(description=_("Revoke the approval of these servers’ packages"), permissions=["change"])
    def revoke_approval(self, request: HttpRequest, queryset: QuerySet[Package]) -> None:
        self._report_update_count(
            request, packages.approve_packages(queryset.values_list("server_id", flat=True), is_approved=False)
        )

    @admin.action(description=_("Probe again now"), permissions=["change"])
    def probe_again(self, request: HttpRequest, queryset: QuerySet[Package]) -> None:
        runnable = packages.select_allowed_packages().filter(pk__in=queryset.values("pk"), due_at__isnull=False)
        request_full_probes(runnable, timezone.now())
        self._report_update_count(request, runnable.count())

    @method_decorator(require_POST)
    def approve_seed_packages(self, request: HttpRequest) -> HttpResponse:
        if not self.has_change_permission(request):
            raise PermissionDenied
        self._report_update_count(request, packages.approve_seed_packages())
        return redirect("admin:insight_package_changelist")

    def _report_update_count(self, request: HttpRequest, count: int) -> None:
        message = ngettext("%(count)d package was updated.", "%(count)d packages were updated.", count)
        self.message_user(request, message % {"count": count})

    def get_urls(self) -> list[URLPattern]:
        seed_url = path("approve-seed/", self.admin_site.admin_view(self.approve_seed_packages), name="approve_seed")
        return [seed_url, *super().get_urls()]

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        context = {
            "title": _("Sandbox packages"),
            "mode": settings.PLAZA_SANDBOX,
            "local_error": run_self_test,  # Passed uncalled, so that the self-test runs only if the template shows it.
            "worker_error": packages.get_sandbox_error(),
            "can_approve_seed": self.has_change_permission(request)
            and packages.select_unapproved_seed_packages().exists(),
        }
        return super().changelist_view(request, context)
