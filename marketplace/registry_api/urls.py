from django.urls import path, re_path

from marketplace.accounts.permissions import allow_anonymous
from marketplace.core.converters import ServerNameConverter
from marketplace.registry_api.views import auth, base_urls, read, write

PREFIX = r"v0(?:\.1)?"
BASE_URL = rf"r/(?P<key>[\w-]+)/{PREFIX}"
SERVER = f"servers/(?P<name>{ServerNameConverter.regex})"
VERSION = f"{SERVER}/versions/(?P<version>.+?)"
READ_ROUTES = {"servers": read.ServerListView, f"{SERVER}/versions": read.VersionView, VERSION: read.VersionView}
ROUTES = {
    f"{VERSION}/status": write.StatusView,  # First, because a version may contain a slash.
    **READ_ROUTES,
    VERSION: write.WritableVersionView,
    f"{SERVER}/status": write.StatusView,
    "publish": write.PublishView,
    "version": auth.BuildInfoView,
}
ANONYMOUS_ROUTES = {
    "auth/(?P<method>[a-z-]+)": auth.LoginView,
    "health": auth.HealthView,
    "ping": auth.PingView,
    "validate": write.ValidateView,  # `mcp-publisher validate` sends no token.
}

app_name = "registry_api"
# A trailing slash is accepted, because VS Code does not follow redirects.
urlpatterns = [
    *(re_path(f"^{PREFIX}/{route}/?$", view.as_view()) for route, view in ROUTES.items()),
    *(re_path(f"^{PREFIX}/{route}/?$", allow_anonymous(view.as_view())) for route, view in ANONYMOUS_ROUTES.items()),
    *(re_path(f"^{BASE_URL}/{route}/?$", allow_anonymous(view.as_view())) for route, view in READ_ROUTES.items()),
    path("account/registries", base_urls.show_base_urls, name="base_urls"),
    path("account/registries/<int:link_id>/revoke", base_urls.revoke_base_url, name="revoke"),
]
