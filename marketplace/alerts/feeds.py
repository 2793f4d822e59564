from datetime import datetime

from django.conf import settings
from django.contrib.syndication.views import Feed
from django.http import HttpRequest
from django.urls import reverse
from django.utils.feedgenerator import Atom1Feed, SyndicationFeed
from django.utils.html import linebreaks
from django.utils.translation import gettext_lazy as _

from marketplace.accounts.models import User
from marketplace.alerts.models import Alert, AlertQuerySet
from registry.text import replace_control_characters


class AlertFeed(Feed):
    feed_type = Atom1Feed
    title = _("Plaza alerts")
    author_name = "Plaza"

    def get_object(self, request: HttpRequest, user: User) -> User:
        return user

    def get_feed(self, obj: User, request: HttpRequest) -> SyndicationFeed:
        feed = super().get_feed(obj, request)
        feed.feed["feed_url"] = None  # The URL is a secret, and a feed reader may republish the content.
        return feed

    @property
    def link(self) -> str:
        return settings.SITE_URL + reverse("alerts:list")

    def items(self, user: User) -> AlertQuerySet:
        return user.alerts.sort_newest_first()[:50]

    def item_title(self, alert: Alert) -> str:
        return alert.title

    def item_description(self, alert: Alert) -> str:
        return linebreaks(replace_control_characters("\n".join(alert.text_lines), ""), autoescape=True)

    def item_guid(self, alert: Alert) -> str:
        return alert.uuid.urn

    def item_updateddate(self, alert: Alert) -> datetime:
        return alert.occurred_at

    def item_categories(self, alert: Alert) -> list[str]:
        return [alert.kind]
