from django.contrib import admin
from django.urls import include, path, register_converter

from marketplace.core import error_views
from marketplace.core.converters import ServerNameConverter
from marketplace.servers.views.errors import handle_not_found

register_converter(ServerNameConverter, "server")
admin.autodiscover()  # With SimpleAdminConfig: commands and workers skip the admin, a third of their start-up time.
admin.site.enable_nav_sidebar = False  # It duplicates the index page and narrows the change lists.

urlpatterns = [
    path("", include("marketplace.accounts.urls")),
    path("", include("marketplace.alerts.urls")),
    path("", include("marketplace.mcp_server.urls")),
    path("", include("marketplace.moderation.urls")),
    path("", include("marketplace.operations.urls")),
    path("", include("marketplace.servers.urls")),
    path("", include("marketplace.profiles.urls")),
    path("", include("marketplace.publishing.urls")),
    path("", include("marketplace.registry_api.urls")),
    path("accounts/", include("allauth.urls")),
    path("admin/", admin.site.urls),
]

handler400, handler403, handler404, handler500 = (
    error_views.handle_bad_request,
    error_views.handle_permission_denied,
    handle_not_found,
    error_views.handle_server_error,
)
