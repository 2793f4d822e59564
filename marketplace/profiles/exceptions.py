from rest_framework.exceptions import APIException


class ProfileError(APIException):
    """A rejected change. The message is translated and shown to the user."""

    status_code = 400


class NotFoundError(ProfileError):
    status_code = 404


class ConflictError(ProfileError):
    """The stored state differs from the state that the request was based on."""

    status_code = 409
