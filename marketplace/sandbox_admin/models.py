from django.utils.translation import gettext_lazy as _

from registry.monitor.models import Endpoint


class Package(Endpoint):
    """Gives package endpoints their own admin page and permissions."""

    class Meta:
        proxy = True
        default_permissions = ("view", "change")
        verbose_name = _("package")
        verbose_name_plural = _("packages")

    def __str__(self) -> str:
        return self.address
