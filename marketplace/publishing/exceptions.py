"""The errors of publishing. Pages show the message, and the registry API also responds with `status_code`."""

from collections.abc import Mapping

from rest_framework.exceptions import APIException

from marketplace.publishing.validation.issues import Issue


class PublishingError(APIException):
    status_code = 400


class VerificationError(PublishingError):
    status_code = 401


class VerificationUnavailableError(VerificationError):
    """DNS, a website or GitHub gave no usable response, so ownership is neither confirmed nor refuted."""


class NotAuthorizedError(PublishingError):
    status_code = 403


class NotFoundError(PublishingError):
    status_code = 404


class NoChangeError(PublishingError):
    """The requested state already holds, as after a double click."""


class EditConflictError(PublishingError):
    status_code = 409

    def __init__(self, stored_texts: Mapping[str, str]) -> None:
        super().__init__(f"Changed concurrently: {', '.join(stored_texts)}.")
        self.stored_texts = stored_texts


class AmbiguousSourceError(PublishingError):
    """Pasted text has several meanings. `choices` maps each `kind` to the label of its button."""

    def __init__(self, question: str, choices: Mapping[str, str]) -> None:
        super().__init__(question)
        self.choices = choices


class DuplicateVersionError(PublishingError):
    def __init__(self, message: str) -> None:
        super().__init__(f"cannot publish duplicate version: {message}")  # Clients match this English prefix.
        self.message = message


class InvalidDocumentError(PublishingError):
    status_code = 422

    def __init__(self, *issues: Issue) -> None:
        super().__init__(" ".join(map(str, issues)))
        self.issues = issues
