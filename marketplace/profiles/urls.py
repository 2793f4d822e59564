from django.urls import path

from marketplace.profiles.api import views as api
from marketplace.profiles.views import config_import, entries, entry_actions, profiles

ENTRY_ROUTE = "profiles/<str:profile>/servers/<server:name>"

app_name = "profiles"
urlpatterns = [
    path("setup", profiles.show_cli_setup, name="setup"),
    path("import", config_import.import_config, name="import"),
    path("import/match", config_import.match_servers, name="match"),
    path("import/parse", config_import.parse_config, name="parse"),
    path("shared/<slug:key>", profiles.show_shared_profile, name="shared"),
    path("profiles", profiles.list_profiles, name="list"),
    path("profiles/<str:profile>", profiles.show_profile, name="detail"),
    path("profiles/<str:profile>/export", profiles.export_config, name="export"),
    path("profiles/<str:profile>/gateway", profiles.show_gateway_config, name="gateway"),
    path("profiles/<str:profile>/settings", profiles.edit_settings, name="settings"),
    path("profiles/<str:profile>/share", profiles.set_sharing, name="share"),
    path("profiles/<str:profile>/delete", profiles.delete_profile, name="delete"),
    path(ENTRY_ROUTE, entries.edit_entry, name="entry"),
    path(f"{ENTRY_ROUTE}/enable", entry_actions.enable_server, name="enable"),
    path(f"{ENTRY_ROUTE}/disable", entry_actions.disable_server, name="disable"),
    path(f"{ENTRY_ROUTE}/remove", entry_actions.remove_server, name="remove"),
    path(f"{ENTRY_ROUTE}/approve", entries.approve_change, name="approve"),
    path("api/v1/sync", api.SyncView.as_view(), name="api_sync"),
    path("api/v1/profiles", api.ProfileListView.as_view(), name="api_list"),
    path("api/v1/profiles/<str:profile>", api.ProfileDetailView.as_view(), name="api_detail"),
    path(f"api/v1/{ENTRY_ROUTE}", api.ProfileServerView.as_view(), name="api_entry"),
    path(f"api/v1/{ENTRY_ROUTE}/approve", api.ApprovalView.as_view(), name="api_approve"),
]
