from django.apps import AppConfig


class SchedulerConfig(AppConfig):
    name = "registry.scheduler"
    label = "schedule"  # Stored in table names and migration rows.
