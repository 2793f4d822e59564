from typing import Any

import allauth.mfa.admin
import allauth.socialaccount.admin  # noqa: F401 (these register the models that are unregistered below)
from allauth.account.decorators import secure_admin_login
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount, SocialApp, SocialToken
from django import forms
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.admin import GroupAdmin as DjangoGroupAdmin
from django.contrib.auth.admin import UserAdmin as DjangoUserAdmin
from django.contrib.auth.forms import UserChangeForm
from django.contrib.auth.models import Group, Permission
from django.contrib.contenttypes.models import ContentType
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from marketplace.accounts.models import Invitation, Token, User
from marketplace.accounts.permissions import get_authenticated_user
from marketplace.accounts.services import emails, invitations, personal_data, tokens
from marketplace.accounts.services.users import build_reset_path

# The admin's login form would bypass two-factor authentication and the rate limits.
admin.site.login = secure_admin_login(admin.site.login)  # type: ignore[method-assign]
# Providers are configured in the environment, and allauth's admin pages would show secrets. Group is replaced below.
for model in (Group, Authenticator, SocialAccount, SocialApp, SocialToken):
    admin.site.unregister(model)


class UserForm(UserChangeForm):
    def clean_email(self) -> str:
        email = self.cleaned_data["email"].lower()
        if "email" in self.changed_data:
            emails.validate_address_available(email, self.instance.pk)
        return email


@admin.register(User)
class UserAdmin(DjangoUserAdmin):
    form = UserForm
    list_display = ("username", "email", "is_active", "is_superuser", "date_joined", "last_login")
    actions = ("show_reset_link", "remove_second_factor")
    fieldsets = (
        (None, {"fields": ("username", "email", "password", "date_joined", "last_login")}),
        (_("Permissions"), {"fields": ("is_active", "is_staff", "is_superuser", "groups")}),
    )
    filter_horizontal = ()
    search_fields = ("username", "email")

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> tuple[str, ...]:
        # The username is part of the names of published servers.
        return ("username", "date_joined", "last_login") if obj else ()

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if "email" in form.changed_data:
            emails.replace_primary_address(obj.pk, obj.email)

    @transaction.atomic
    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Return a summary. Django would list every related row, and require a permission for each model."""
        names = [user.username for user in objs]
        protected = [personal_data.LAST_ADMIN_MESSAGE] if personal_data.contains_all_admins(objs) else []
        related = [_("Their profiles, tokens, alerts and namespaces. Servers that they published are kept.")]
        return [*names, related], {User._meta.verbose_name_plural: len(names)}, set(), protected

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        personal_data.delete_user(obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[User]) -> None:
        for user in queryset:
            personal_data.delete_user(user)

    @admin.action(description=_("Show a password reset link"), permissions=["change"])
    def show_reset_link(self, request: HttpRequest, users: QuerySet[User]) -> HttpResponse:
        paths = {user.username: build_reset_path(user) for user in users}
        instructions = _("Send each user their own link. It can be used once, and expires in three days.")
        return _render_links(request, _("Password reset links"), instructions, paths, request.path)

    @admin.action(description=_("Disable two-factor authentication"), permissions=["change"])
    def remove_second_factor(self, request: HttpRequest, users: QuerySet[User]) -> None:
        Authenticator.objects.filter(user__in=users).delete()
        for user in users:
            self.log_change(request, user, str(_("Disable two-factor authentication")))
        self.message_user(request, _("Two-factor authentication is disabled for the selected users."))


class PermissionsField(forms.ModelMultipleChoiceField):
    """Lists only the permissions of models in the admin, with translated labels: Django stores them in English."""

    ACTIONS = {"view": _("View"), "add": _("Add"), "change": _("Change"), "delete": _("Delete")}
    widget = forms.CheckboxSelectMultiple

    def __init__(self) -> None:
        models = filter(admin.site.is_registered, apps.get_models())
        content_types = ContentType.objects.get_for_models(*models, for_concrete_models=False)
        permissions = Permission.objects.filter(content_type__in=content_types.values()).select_related("content_type")
        super().__init__(permissions, label=_("Permissions"), required=False)

    def label_from_instance(self, permission: Any) -> str:
        name = permission.content_type.model_class()._meta.verbose_name_plural
        return f"{capfirst(name)}: {self.ACTIONS.get(permission.codename.partition('_')[0], permission.name)}"


@admin.register(Group)
class GroupAdmin(DjangoGroupAdmin):
    def formfield_for_manytomany(self, *args: Any, **kwargs: Any) -> PermissionsField:
        return PermissionsField()


def _render_links(request: HttpRequest, title: Any, help_text: Any, paths: dict[str, str], back: str) -> HttpResponse:
    """Render the links in the response: a message would store the secret in a cookie, and has no copy button."""
    links = [(label, request.build_absolute_uri(path)) for label, path in paths.items()]
    context = {"title": title, "help_text": help_text, "links": links, "back_url": back}
    return render(request, "accounts/links.html", context)


@admin.register(Token)
class TokenAdmin(admin.ModelAdmin):
    list_display = ("name", "user", "scopes", "last_used_at", "expires_at", "revoked_at")
    list_select_related = ("user",)
    search_fields = ("name", "user__username")
    readonly_fields = ("user", "name", "scopes", "created_at", "last_used_at", "expires_at", "revoked_at")
    actions = ("revoke_tokens",)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    @admin.action(description=_("Revoke"), permissions=["change"])
    def revoke_tokens(self, request: HttpRequest, queryset: QuerySet[Token]) -> None:
        for token in queryset:
            tokens.revoke_token(token)


@admin.register(Invitation)
class InvitationAdmin(admin.ModelAdmin):
    list_display = ("note", "invited_by", "expires_at")
    list_select_related = ("invited_by",)
    list_display_links = None

    def has_change_permission(self, request: HttpRequest, obj: Invitation | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Invitation, form: Any, change: bool) -> None:
        obj.invited_by = get_authenticated_user(request)
        request.META["plaza.invitation"] = invitations.issue_invitation(obj)

    def response_add(self, request: HttpRequest, obj: Invitation, post_url_continue: Any = None) -> HttpResponse:
        instructions = _("Send this link. It can be used once, expires in a week, and is not shown again.")
        paths = {obj.note or str(_("Link")): request.META["plaza.invitation"]}
        back_url = reverse("admin:accounts_invitation_changelist")
        return _render_links(request, _("Invitation"), instructions, paths, back_url)
