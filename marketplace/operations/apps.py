import logging
from importlib import import_module

from django.apps import AppConfig

from marketplace.operations.log_formatters import rewrite_disallowed_host_record


class OperationsConfig(AppConfig):
    name = "marketplace.operations"

    def ready(self) -> None:
        import_module("marketplace.operations.checks")
        logging.getLogger("django.security.DisallowedHost").addFilter(rewrite_disallowed_host_record)
