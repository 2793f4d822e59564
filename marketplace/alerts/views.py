from datetime import timedelta

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import translation
from django.utils.translation import gettext as _
from django.views.decorators.cache import cache_control, never_cache
from django.views.decorators.http import require_POST, require_safe

from marketplace.accounts.permissions import allow_anonymous, get_authenticated_user
from marketplace.accounts.rate_limits import RateLimit, consume_rate_limit
from marketplace.alerts.feeds import AlertFeed
from marketplace.alerts.forms import AlertSettingsForm
from marketplace.alerts.models import Alert, AlertSettings
from marketplace.alerts.selectors import get_confirmed_address
from marketplace.alerts.services import creation, preferences
from marketplace.core.forms import get_post_data, require_form_methods

TEST_ALERT_LIMIT = RateLimit("test-alert", 10, timedelta(hours=1))
ICON_AND_TONE_BY_KIND: dict[str, tuple[str, str]] = {
    Alert.Kind.DOWN: ("circle-x", "danger"),
    Alert.Kind.RECOVERED: ("circle-check", "success"),
    Alert.Kind.CHANGED: ("file-diff", "warning"),
    Alert.Kind.DEPRECATED: ("archive", "warning"),
    Alert.Kind.WITHDRAWN: ("ban", "danger"),
    Alert.Kind.HIDDEN: ("eye-off", "danger"),
    Alert.Kind.RESTORED: ("circle-check", "success"),
    Alert.Kind.REPORTED: ("flag", "warning"),
    Alert.Kind.UNVERIFIED: ("triangle-alert", "warning"),
    Alert.Kind.REVOKED: ("ban", "danger"),
    Alert.Kind.INVITED: ("user", "neutral"),
    Alert.Kind.TEST: ("bell", "neutral"),
}


@never_cache
@login_required
@require_form_methods
def list_alerts(request: HttpRequest) -> HttpResponse:
    user = get_authenticated_user(request)
    alert_settings = preferences.save_active_language(user)
    form = AlertSettingsForm(get_post_data(request), instance=alert_settings)
    if form.is_valid():
        preferences.save_settings(form.instance, form.changed_data)
        messages.success(request, _("Delivery settings saved."))
        return redirect("alerts:list")
    alerts = user.alerts.sort_newest_first().prefetch_related("deliveries")
    page = Paginator(alerts, 20).get_page(request.GET.get("page"))
    if any(not alert.is_read for alert in page):
        preferences.mark_alerts_read(user, max_id=page[0].pk)
    context = {
        "form": form,
        "page": page,
        "rows": [(alert, *ICON_AND_TONE_BY_KIND[alert.kind]) for alert in page],
        "feed_url": settings.SITE_URL + reverse("alerts:feed", args=[alert_settings.feed_key]),
        "sends_mail": settings.PLAZA_SENDS_MAIL,
        "confirmed_address": get_confirmed_address(user),
    }
    return render(request, "alerts/list.html", context)


@allow_anonymous
@require_safe
@cache_control(private=True, no_cache=True)
def serve_feed(request: HttpRequest, key: str) -> HttpResponse:
    """Feed readers cannot sign in, so the secret `key` authenticates the request."""
    alert_settings = get_object_or_404(AlertSettings, feed_key=key, user__is_active=True)
    with translation.override(alert_settings.language):
        response = AlertFeed()(request, alert_settings.user)
    del response["Last-Modified"]  # A merged alert changes without a new timestamp, so only the ETag is reliable.
    return response


@login_required
@require_POST
def send_test_alert(request: HttpRequest) -> HttpResponse:
    user = get_authenticated_user(request)
    consume_rate_limit(TEST_ALERT_LIMIT, user)
    creation.create_test_alert(user)
    alert_settings = preferences.save_active_language(user)
    sends_email = alert_settings.by_email and settings.PLAZA_SENDS_MAIL and get_confirmed_address(user)
    if sends_email or alert_settings.webhook_url:
        messages.success(request, _("A test alert was queued for delivery."))
    else:
        messages.warning(request, _("A test alert was created, but no webhook or email address is set up."))
    return redirect("alerts:list")


@login_required
@require_POST
def rotate_secrets(request: HttpRequest) -> HttpResponse:
    preferences.rotate_secrets(get_authenticated_user(request))
    messages.success(request, _("The feed URL and signing secret were regenerated. The old ones no longer work."))
    return redirect("alerts:list")
