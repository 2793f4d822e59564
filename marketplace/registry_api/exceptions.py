from http import HTTPStatus
from typing import Any

from rest_framework.exceptions import MethodNotAllowed, ValidationError
from rest_framework.response import Response
from rest_framework.views import exception_handler

from marketplace.accounts.authentication import BEARER_CHALLENGE
from marketplace.publishing.exceptions import InvalidDocumentError, PublishingError


class BodyTooLargeError(PublishingError):
    status_code = 413


class ImmutableReleaseError(PublishingError):
    status_code = 501
    default_detail = "A release cannot be changed. Publish a new version, or change this version's status."


class InvalidLoginError(PublishingError):
    status_code = 422


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    """Respond with both the generic specification's `error` and the official registry's RFC 9457 fields."""
    if (response := exception_handler(error, context)) is None:
        return None
    message, status = str(error), response.status_code
    if isinstance(error, ValidationError):
        message = next(iter(response.data.values()))[0]
    elif isinstance(error, MethodNotAllowed):
        message = f"{context['request'].method} is not allowed here."
        response["Allow"] = ", ".join(context["view"].allowed_methods)
    if status == HTTPStatus.UNAUTHORIZED:
        response["WWW-Authenticate"] = BEARER_CHALLENGE
    response.data = {"error": message, "title": HTTPStatus(status).phrase, "status": status, "detail": message}
    if isinstance(error, InvalidDocumentError):
        response.data["errors"] = [
            {"message": issue.message, "location": f"body.{issue.path}".rstrip(".")} for issue in error.issues
        ]
    return response
