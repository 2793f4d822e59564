from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class SandboxAdminConfig(AppConfig):
    name = "marketplace.sandbox_admin"
    label = "insight"  # Stored in migration, content type and permission rows.
    verbose_name = _("Sandbox")
