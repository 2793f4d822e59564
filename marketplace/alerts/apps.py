from django.apps import AppConfig


class AlertsConfig(AppConfig):
    name = "marketplace.alerts"

    def ready(self) -> None:
        from marketplace.alerts import receivers  # noqa: F401
