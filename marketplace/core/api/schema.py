from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import get_doc
from rest_framework.permissions import SAFE_METHODS


class OperationSchema(AutoSchema):
    """Takes an operation's summary from the first sentence of its docstring, and lists its token scopes."""

    def get_summary(self) -> str:
        return self._split_docstring()[0].removesuffix(".")

    def get_description(self) -> str:  # type: ignore[override]  # drf-spectacular overrides it the same way.
        return self._split_docstring()[2]

    def get_auth(self) -> list[Any]:
        # An empty requirement means that a token is optional.
        return [requirement for requirement in super().get_auth() if requirement or not self._get_scopes()]

    def get_extensions(self) -> dict[str, Any]:
        return {"x-token-scopes": self._get_scopes()} if self._get_scopes() else {}

    def _split_docstring(self) -> tuple[str, str, str]:
        return get_doc(getattr(self.view, self.method.lower())).partition(". ")

    def _get_scopes(self) -> list[str]:
        """Return the scopes of which a token needs at least one."""
        return list(map(str, getattr(self.view, "read_scopes" if self.method in SAFE_METHODS else "write_scopes", ())))
