from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ActionForm
from django.core.exceptions import ValidationError
from django.db.models import Case, QuerySet, When
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext_lazy

from marketplace.accounts.permissions import get_authenticated_user
from marketplace.moderation.models import MAX_MESSAGE_LENGTH, MESSAGE_LABEL, AuditEntry, Ban, ModeratedServer, Report
from marketplace.moderation.services import bans, reports
from registry.catalog.models import Server


class ReadOnlyAdmin(admin.ModelAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class DecisionForm(ActionForm):
    message = forms.CharField(
        label="",
        max_length=MAX_MESSAGE_LENGTH,
        required=False,
        widget=forms.TextInput({"placeholder": MESSAGE_LABEL, "aria-label": MESSAGE_LABEL, "size": 34}),
    )


class ModerationAdmin(ReadOnlyAdmin):
    """A list whose rows refer to servers. The model's change permission allows the moderation actions."""

    actions: Any = ("hide_servers", "restore_servers", "ban_namespaces")
    action_form = DecisionForm
    server_field = "pk"

    def get_servers(self, queryset: QuerySet[Any]) -> QuerySet[Server]:
        return Server.objects.filter(pk__in=queryset.values(self.server_field))

    def has_moderate_permission(self, request: HttpRequest) -> bool:
        return admin.ModelAdmin.has_change_permission(self, request)

    def apply_action(self, request: HttpRequest, action: Callable, subjects: Iterable[Any], summary: Any) -> None:
        """Call `action(moderator, subject)` for each subject, and show `summary` with the number that succeeded."""
        count = 0
        for subject in subjects:
            try:
                action(get_authenticated_user(request), subject)
                count += 1
            except ValidationError as error:
                self.message_user(request, f"{subject}: {error.message}", messages.ERROR)
        if count:
            self.message_user(request, summary % count, messages.SUCCESS)

    def apply_with_message(self, request: HttpRequest, action: Callable, subjects: Iterable[Any], summary: Any) -> None:
        if message := request.POST.get("message", "").strip():
            self.apply_action(request, partial(action, message=message), subjects, summary)
        else:
            self.message_user(request, _("Nothing was hidden. Enter a message to owners and users."), messages.ERROR)

    @admin.action(description=_("Hide the server"), permissions=["moderate"])
    def hide_servers(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        summary = ngettext_lazy("%d server hidden.", "%d servers hidden.")
        self.apply_with_message(request, reports.hide_server, self.get_servers(queryset), summary)

    @admin.action(description=_("Restore the server"), permissions=["moderate"])
    def restore_servers(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        summary = ngettext_lazy("%d server restored.", "%d servers restored.")
        self.apply_action(request, reports.restore_server, self.get_servers(queryset), summary)

    @admin.action(description=_("Ban the server's namespace"), permissions=["moderate"])
    def ban_namespaces(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        namespaces = set(self.get_servers(queryset).values_list("namespace", flat=True))
        summary = ngettext_lazy("%d namespace banned.", "%d namespaces banned.")
        self.apply_with_message(request, bans.ban_namespace, namespaces, summary)

    @admin.display(description=_("server"), ordering="name")
    def server_link(self, server: Server) -> str:
        return format_html('<a href="{}">{}</a>', server.get_absolute_url(), server.name)


@admin.register(Report)
class ReportAdmin(ModerationAdmin):
    actions = (*ModerationAdmin.actions, "dismiss_reports")
    server_field = "server"
    change_form_template = "moderation/admin_report.html"
    list_display = ("created_at", "reported_server", "reason", "excerpt", "reporter", "state", "is_hidden")
    list_filter = ("state", "reason")
    list_select_related = ("server", "reporter")
    fields = ("reported_server", "reason", "details", "reporter", "created_at", "state")
    search_fields = ("server__name",)

    def get_ordering(self, request: HttpRequest) -> Any:
        return [Case(When(state=Report.State.OPEN, then=0), default=1), "-id"]

    @admin.display(description=_("server"), ordering="server__name")
    def reported_server(self, report: Report) -> str:
        return self.server_link(report.server)

    @admin.display(description=_("details"))
    def excerpt(self, report: Report) -> str:
        return Truncator(report.details).chars(160)

    @admin.display(description=_("hidden"), boolean=True)
    def is_hidden(self, report: Report) -> bool:
        return report.server.hidden

    @admin.action(description=_("Dismiss the report"), permissions=["moderate"])
    def dismiss_reports(self, request: HttpRequest, queryset: QuerySet[Report]) -> None:
        summary = ngettext_lazy("%d report dismissed.", "%d reports dismissed.")
        self.apply_action(request, reports.dismiss_report, queryset, summary)


@admin.register(ModeratedServer)
class ServerAdmin(ModerationAdmin):
    list_display = ("server_link", "title", "origin", "lifecycle", "hidden")
    list_display_links = None
    list_filter = ("hidden", "origin")
    fields = ("server_link", "title", "description", "hidden")
    ordering = ("name",)
    search_fields = ("name",)
    show_full_result_count = False


class BanForm(forms.ModelForm):
    def clean_namespace(self) -> str:
        return bans.validate_publisher_namespace(self.cleaned_data["namespace"])


@admin.register(Ban)
class BanAdmin(admin.ModelAdmin):
    form = BanForm
    fields = ("namespace", "message", "reason")
    list_display = ("namespace", "message", "reason", "created_at")
    ordering = search_fields = ("namespace",)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Ban, form: Any, change: bool) -> None:
        obj.pk = bans.ban_namespace(get_authenticated_user(request), obj.namespace, obj.message, obj.reason).pk

    def delete_model(self, request: HttpRequest, obj: Ban) -> None:
        bans.lift_ban(get_authenticated_user(request), obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Ban]) -> None:
        for ban in queryset:
            self.delete_model(request, ban)


@admin.register(AuditEntry)
class AuditAdmin(ReadOnlyAdmin):
    list_display = fields = ("created_at", "actor_name", "action", "subject", "detail")
    list_filter = ("action",)
    list_select_related = ("user",)
    ordering = ("-id",)
    search_fields = ("subject", "user__username", "actor")

    @admin.display(description=_("actor"))
    def actor_name(self, entry: AuditEntry) -> str:
        return str(entry.user or entry.actor or _("Deleted account"))
