from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext as _

from marketplace.accounts.permissions import get_authenticated_user
from marketplace.moderation.services.bans import validate_publisher_namespace
from marketplace.publishing.models import NamespaceVerification, VerificationMethod
from marketplace.publishing.permissions import Grant, is_reserved
from marketplace.publishing.services import namespaces


class NamespaceVerificationForm(forms.ModelForm):
    def clean_namespace(self) -> str:
        namespace = validate_publisher_namespace(self.cleaned_data["namespace"])
        if is_reserved(namespace):
            raise forms.ValidationError(_("This namespace is reserved for this site."))
        return namespace


@admin.register(NamespaceVerification)
class NamespaceVerificationAdmin(admin.ModelAdmin):
    """Adding a row grants a namespace without verification, for example to a company's team."""

    form = NamespaceVerificationForm
    fields = ("user", "namespace")
    autocomplete_fields = ("user",)
    list_display = ("namespace", "user", "method", "verified_at")
    list_filter = ("method",)
    ordering = ("namespace",)
    search_fields = ("namespace", "user__username")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: NamespaceVerification, form: Any, change: bool) -> None:
        grant = Grant(obj.namespace, VerificationMethod.ADMIN)
        namespaces.save_verifications(get_authenticated_user(request), obj.user, [grant])
        obj.pk = obj.user.namespace_verifications.get(namespace=grant.namespace, method=grant.method).pk

    def delete_model(self, request: HttpRequest, obj: NamespaceVerification) -> None:
        namespaces.delete_verification(get_authenticated_user(request), obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[NamespaceVerification]) -> None:
        for verification in queryset:
            self.delete_model(request, verification)
