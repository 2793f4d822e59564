from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_save, pre_delete
from django.utils.translation import gettext_lazy as _


class PublishingConfig(AppConfig):
    name = "marketplace.publishing"
    verbose_name = _("Publishing")

    def ready(self) -> None:
        from marketplace.publishing.services import credentials

        post_save.connect(credentials.on_user_saved, settings.AUTH_USER_MODEL)
        pre_delete.connect(credentials.on_user_deleted, settings.AUTH_USER_MODEL)
