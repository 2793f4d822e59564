from typing import Any

from allauth.account import forms as allauth
from allauth.account.models import EmailAddress
from allauth.core import context
from allauth.core.exceptions import ImmediateHttpResponse
from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.mail import get_connection
from django.http import HttpRequest
from django.shortcuts import redirect, render
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from marketplace.accounts.mail import try_mail_operation
from marketplace.accounts.models import Scope, User
from marketplace.accounts.services import emails, tokens


def _get_scope_choices() -> list[tuple[str, str]]:
    """Include each scope's identifier, since API errors refer to it."""
    return [(scope, format_html("<span>{} <code>{}</code></span>", label, scope)) for scope, label in Scope.choices]


class TokenForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=80, help_text=_("Where you will use it, such as “laptop”."))
    scopes = forms.MultipleChoiceField(
        label=_("Scopes"), choices=_get_scope_choices, initial=["read", "sync"], widget=forms.CheckboxSelectMultiple
    )
    days = forms.TypedChoiceField(
        label=_("Expires"),
        coerce=int,
        initial=365,
        choices=[(7, _("In a week")), (30, _("In 30 days")), (90, _("In 90 days")), (365, _("In a year"))],
    )


class LoginForm(allauth.LoginForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["login"].label = _("Username or email")
        for field in self.fields.values():
            field.widget.attrs.pop("placeholder", None)


class SignupForm(allauth.SignupForm):
    field_order = ("username", "email", "password1")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["username"].help_text = _("Letters, digits and hyphens. It is part of your servers’ names.")
        self.fields["password1"].help_text = _("At least 8 characters.")
        for field in self.fields.values():
            field.widget.attrs.pop("placeholder", None)


class AddEmailForm(allauth.AddEmailForm):
    def clean_email(self) -> str:
        email = super().clean_email()
        emails.validate_address_available(email, self.user.pk)
        return email

    def save(self, request: HttpRequest) -> EmailAddress:
        address = super().save(request)
        if emails.find_address_owner_id(address.email) != self.user.pk:  # A concurrent request added it first.
            address.delete()
            messages.error(request, emails.ADDRESS_TAKEN_MESSAGE)
            raise ImmediateHttpResponse(redirect("account_email"))
        return address


class ResetPasswordForm(allauth.ResetPasswordForm):
    """The response does not reveal whether the address has an account."""

    def clean_email(self) -> str:
        if not settings.PLAZA_SENDS_MAIL:
            raise ValidationError(_("This site does not send email."))
        email = super().clean_email()
        self.users = list(User.objects.filter(pk=emails.find_address_owner_id(email) or 0, is_active=True))
        return email

    def save(self, request: HttpRequest, **kwargs: Any) -> str:
        if not try_mail_operation(request, _check_mail_connection):
            self.add_error(None, _("The email could not be sent. Try again later, or contact an administrator."))
            raise ImmediateHttpResponse(render(request, "account/password_reset.html", {"form": self}))
        return super().save(request, **kwargs)


def _check_mail_connection() -> None:
    with get_connection():
        pass


class TokenRevocationMixin(forms.Form):
    """Tokens stay valid after a password change, so the form offers to revoke them."""

    user: User

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.user and (count := tokens.select_active_tokens(self.user).count()):
            self.fields["revoke_tokens"] = forms.BooleanField(
                label=ngettext("Revoke my %(count)d token", "Revoke my %(count)d tokens", count) % {"count": count},
                help_text=_("Do this if your password may be compromised. Programs that use them will stop working."),
                required=False,
            )

    def save(self) -> None:
        super().save()  # type: ignore[misc]
        if self.cleaned_data.get("revoke_tokens"):
            tokens.revoke_all_tokens(self.user)
            messages.success(context.request, _("Your tokens have been revoked."))


class ChangePasswordForm(TokenRevocationMixin, allauth.ChangePasswordForm):
    pass


class ResetPasswordKeyForm(TokenRevocationMixin, allauth.ResetPasswordKeyForm):
    pass
