from collections.abc import Iterable
from datetime import datetime

from django.contrib.syndication.views import Feed
from django.utils.feedgenerator import Atom1Feed
from django.utils.html import escape
from django.utils.translation import gettext_lazy as _

from registry.catalog.models import Server
from registry.catalog.selectors import get_visible_servers
from registry.text import replace_control_characters

FEED_LENGTH = 50


class NewServersFeed(Feed):
    feed_type = Atom1Feed
    title = _("New servers on Plaza")
    link = "/"
    author_name = "Plaza"

    def items(self) -> Iterable[Server]:
        servers = get_visible_servers().only("name", "namespace", "title", "description", "category", "created_at")
        return servers.order_by("-created_at")[:FEED_LENGTH]

    def item_title(self, item: Server) -> str:
        return replace_control_characters(item.title or item.name, " ")

    def item_description(self, item: Server) -> str:
        return escape(replace_control_characters(item.description, " "))  # Feed readers render a summary as HTML.

    def item_author_name(self, item: Server) -> str:
        return item.namespace

    def item_categories(self, item: Server) -> list[str]:
        return [item.category]

    def item_pubdate(self, item: Server) -> datetime:
        return item.created_at

    item_updateddate = item_pubdate
