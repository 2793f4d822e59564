from datetime import datetime

from django.contrib.sitemaps import Sitemap
from django.db.models import QuerySet

from registry.catalog.categories import Category
from registry.catalog.models import Server
from registry.catalog.selectors import get_visible_servers

ID_RANGE_SIZE = 1000
STATIC_PATHS = ("/", "/servers", "/tools", "/hosts", "/statistics", "/what-is-mcp", "/troubleshooting")
CATEGORY_PATHS = [f"/servers?category={category}" for category in Category.values]


class PageSitemap(Sitemap):
    def items(self) -> list[str]:
        return [*STATIC_PATHS, *CATEGORY_PATHS]

    def location(self, item: str) -> str:
        return item


class ServerSitemap(Sitemap):
    """Covers a range of ids, because with offset pagination the last page would scan the whole table."""

    def __init__(self, range_index: int) -> None:
        self.first_id = range_index * ID_RANGE_SIZE

    def items(self) -> QuerySet[Server]:
        servers = get_visible_servers().filter(id__gte=self.first_id, id__lt=self.first_id + ID_RANGE_SIZE)
        return servers.only("name", "released_at").order_by("id")

    def lastmod(self, item: Server) -> datetime:
        return item.released_at

    def get_latest_lastmod(self) -> None:
        """The default would load every server to render the sitemap index."""


def build_sitemaps() -> dict[str, Sitemap]:
    ids = Server.objects.order_by("id").values_list("id", flat=True)
    first_id, last_id = ids.first(), ids.last()
    indexes = range(first_id // ID_RANGE_SIZE, last_id // ID_RANGE_SIZE + 1) if first_id and last_id else ()
    return {"pages": PageSitemap(), **{str(index): ServerSitemap(index) for index in indexes}}
