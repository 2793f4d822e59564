from datetime import timedelta

from allauth.account import views as allauth_views
from allauth.account.decorators import reauthentication_required
from django.contrib import messages
from django.contrib.auth import logout
from django.contrib.auth.decorators import login_required
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from marketplace.accounts.adapters import INVITATION_SESSION_KEY
from marketplace.accounts.forms import TokenForm
from marketplace.accounts.permissions import allow_anonymous, get_authenticated_user
from marketplace.accounts.rate_limits import RateLimit, consume_rate_limit
from marketplace.accounts.services import emails, invitations, personal_data, tokens
from marketplace.core.forms import DOUBLE_CLICK_WINDOW, get_post_data, require_form_methods

TOKEN_CREATION_LIMIT = RateLimit("new token", 30, timedelta(hours=1))
DATA_EXPORT_LIMIT = RateLimit("data export", 10, timedelta(hours=1))


@never_cache
@login_required
@require_form_methods
def list_tokens(request: HttpRequest) -> HttpResponse:
    user = get_authenticated_user(request)
    form = TokenForm(get_post_data(request))
    secret = None
    if form.is_valid():
        consume_rate_limit(TOKEN_CREATION_LIMIT, user)
        # The secret is rendered in this response: a redirect would have to store it.
        data, random_part = form.cleaned_data, tokens.derive_form_secret(request)
        token, secret = tokens.create_token(
            user, data["name"], data["scopes"], timedelta(days=data["days"]), random_part
        )
        if token.revoked_at or abs(timezone.now() - token.created_at) > DOUBLE_CLICK_WINDOW:
            messages.info(request, _("This form was already submitted, so no new token was created."))
            return redirect("accounts:tokens")
        form = TokenForm()
    unrevoked_tokens = user.tokens.filter(revoked_at=None).order_by("-created_at")
    return render(request, "accounts/tokens.html", {"form": form, "secret": secret, "tokens": unrevoked_tokens})


@login_required
@require_POST
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(get_authenticated_user(request).tokens, pk=pk)
    tokens.revoke_token(token)
    messages.success(request, _("The token “%(name)s” was revoked.") % {"name": token.name})
    return redirect("accounts:tokens")


@login_required
def handle_email_page(request: HttpRequest) -> HttpResponse:
    """Wrap allauth's view, so that a stored duplicate of another account's address can only be removed."""
    if request.POST.keys() & {"action_primary", "action_send"}:
        try:
            emails.validate_address_available(request.POST.get("email", ""), request.user.pk)
        except ValidationError as error:
            messages.error(request, error.message)
            return redirect("account_email")
    return allauth_views.email(request)


@allow_anonymous
@never_cache
@require_form_methods
def accept_invitation(request: HttpRequest, secret: str) -> HttpResponse:
    """GET does not redeem the invitation, since chat clients and mail scanners also open links."""
    digest = tokens.hash_secret(secret)
    invitation = invitations.find_invitation(digest)
    if invitation is None:
        return render(request, "accounts/invitation.html", status=404)
    if not request.user.is_authenticated:
        request.session[INVITATION_SESSION_KEY] = digest
        return redirect("account_signup")
    if invitation.grants_admin and request.method == "POST":
        try:
            invitations.redeem_invitation(digest, get_authenticated_user(request))
        except invitations.InvalidInvitationError:
            return render(request, "accounts/invitation.html", status=404)
        return redirect("admin:index")
    return render(request, "accounts/invitation.html", {"invitation": invitation})


@login_required
@require_safe
def show_data_page(request: HttpRequest) -> HttpResponse:
    return render(request, "accounts/data.html")


@never_cache
@login_required
@require_safe
def export_data(request: HttpRequest) -> HttpResponse:
    user = get_authenticated_user(request)
    consume_rate_limit(DATA_EXPORT_LIMIT, user)
    headers = {"Content-Disposition": f'attachment; filename="plaza-{user.username}.json"'}
    return JsonResponse(personal_data.export_user_data(user), json_dumps_params={"indent": 2}, headers=headers)


@login_required
@require_POST
@reauthentication_required
def delete_account(request: HttpRequest) -> HttpResponse:
    user = get_authenticated_user(request)
    if request.POST.get("username", "").strip().lower() != user.username:
        messages.error(request, _("Type your username to delete the account."))
        return redirect("accounts:data")
    try:
        personal_data.delete_user(user)
    except personal_data.LastAdminError as error:
        messages.error(request, str(error))
        return redirect("accounts:data")
    logout(request)
    messages.success(request, _("Your account was deleted."))
    return redirect("/")
