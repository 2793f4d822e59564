from django.apps import AppConfig


class MonitorConfig(AppConfig):
    name = "registry.monitor"
