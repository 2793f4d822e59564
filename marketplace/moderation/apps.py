from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class ModerationConfig(AppConfig):
    name = "marketplace.moderation"
    verbose_name = _("Moderation")

    def ready(self) -> None:
        from marketplace.moderation.services.bans import hide_banned_servers
        from registry.catalog.services.releases import servers_created

        servers_created.connect(hide_banned_servers)
