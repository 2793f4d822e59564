from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured

TRUE_VALUES, FALSE_VALUES = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


class Environment(environ.Env):
    """Treats an empty variable as unset and names an invalid one. django-environ reads a mistyped "yes" as False."""

    def get_value(self, var: str, cast: Any = None, default: Any = environ.Env.NOTSET, **options: Any) -> Any:
        value = self.ENVIRON.get(var, "").strip()
        if not value:
            if default is self.NOTSET:
                raise ImproperlyConfigured(f"{var} must be set")
            return default
        if cast is bool:
            if value.lower() not in TRUE_VALUES + FALSE_VALUES:
                raise ImproperlyConfigured(f"{var} must be 1 or 0, not {value!r}")
            return value.lower() in TRUE_VALUES
        try:
            return cast(value) if cast else value
        except ValueError:
            raise ImproperlyConfigured(f"{var} must be a number, not {value!r}") from None

    def get_positive_number(self, name: str, default: float) -> float:
        if not 0 < (value := self.float(name, default)) <= 86_400:
            raise ImproperlyConfigured(f"{name} must be above 0 and at most 86400, not {value:g}")
        return value
