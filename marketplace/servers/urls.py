from django.templatetags.static import static
from django.urls import include, path
from django.views.decorators.csrf import csrf_exempt
from django.views.generic import RedirectView, TemplateView
from django.views.i18n import set_language

from marketplace.accounts.permissions import allow_anonymous
from marketplace.servers.presenters.capabilities import KINDS
from marketplace.servers.presenters.labels import BADGE_KINDS
from marketplace.servers.views import badges, check, crawlers, detail, guides, install, search, statistics

app_name = "servers"

opensearch_view = TemplateView.as_view(
    template_name="servers/opensearch.xml", content_type="application/opensearchdescription+xml; charset=utf-8"
)

urlpatterns = [
    path("", search.search_catalog, {"page_type": "home"}, name="home"),
    path("servers", search.search_catalog, {"page_type": "servers"}, name="servers"),
    path("tools", search.search_catalog, {"page_type": "tools"}, name="tools"),
    path("servers/", RedirectView.as_view(pattern_name="servers:servers", query_string=True, permanent=True)),
    path("servers/<server:name>", detail.show_overview, name="server"),
    path("servers/<server:name>/", RedirectView.as_view(pattern_name="servers:server", permanent=True)),
    *(path(f"servers/<server:name>/{kind}", detail.list_capabilities, {"kind": kind}) for kind in KINDS),
    *(path(f"servers/<server:name>/badge/{kind}.svg", badges.serve_badge, {"kind": kind}) for kind in BADGE_KINDS),
    path("servers/<server:name>/history", detail.show_history, name="history"),
    path("servers/<server:name>/install", install.render_panel_body, name="install_panel"),
    path("servers/<server:name>/readme", detail.show_readme, name="server_readme"),
    path("servers/<server:name>/releases", detail.list_releases, name="server_releases"),
    path("check", check.check_server, name="check"),
    path("design", guides.show_style_guide, name="style_guide"),
    path("hosts", install.list_hosts, name="hosts"),
    path("statistics", statistics.show_statistics, name="statistics"),
    path("troubleshooting", guides.show_troubleshooting, name="troubleshooting"),
    path("what-is-mcp", guides.show_mcp_introduction, name="mcp_introduction"),
    path("favicon.ico", allow_anonymous(RedirectView.as_view(url=static("site/logo.svg")))),
    path("feed.atom", crawlers.serve_feed, name="feed"),
    path("opensearch.xml", opensearch_view, name="opensearch"),
    path("robots.txt", allow_anonymous(crawlers.serve_robots_txt)),
    path("sitemap.xml", crawlers.serve_sitemap_index),
    path("sitemap-<slug:section>.xml", crawlers.serve_sitemap, name="sitemap"),
    # A CSRF token would set a cookie on every page, only to protect the choice of language.
    path("language", allow_anonymous(csrf_exempt(set_language)), name="language"),
    path("api/v1/", include("marketplace.servers.api.urls")),
]
