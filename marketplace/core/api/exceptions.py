from collections.abc import Iterator
from typing import Any

from rest_framework import serializers
from rest_framework.exceptions import ParseError
from rest_framework.response import Response
from rest_framework.views import exception_handler

from registry.search.query import InvalidQueryError


class ErrorSerializer(serializers.Serializer):
    error = serializers.CharField(help_text="A description of the error.")


def handle_api_exception(exception: Exception, context: dict[str, Any]) -> Response | None:
    """Format every error response as `{"error": message}`."""
    if isinstance(exception, InvalidQueryError):
        exception = ParseError(str(exception))
    if (response := exception_handler(exception, context)) is not None:
        response.data = {"error": " ".join(_iter_error_messages(response.data))}
    return response


def _iter_error_messages(detail: Any, prefix: str = "") -> Iterator[str]:
    if isinstance(detail, dict):
        for key, value in detail.items():
            yield from _iter_error_messages(
                value, prefix if key in ("detail", "non_field_errors") else f"{prefix}{key}: "
            )
    elif isinstance(detail, list):
        for value in detail:
            yield from _iter_error_messages(value, prefix)
    else:
        yield f"{prefix}{detail}"
