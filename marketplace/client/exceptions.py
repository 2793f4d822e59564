import click

from registry.text import escape_for_terminal


class ClientError(click.ClickException):
    """An error with a message for the user. The message may quote a site or a publisher, so it is escaped."""

    def __init__(self, message: str) -> None:
        super().__init__(escape_for_terminal(message))


class SiteUnavailableError(ClientError):
    """The site returned no usable response. The cached profile remains valid."""


class UnexpectedResponseError(ClientError):
    def __init__(self, site_url: str) -> None:
        super().__init__(f"Unexpected response from {site_url}. Check that it is a Plaza site.")


class RequestRejectedError(ClientError):
    """The site rejected the request with the 4xx code `status`."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class ConfigFileError(ClientError):
    """A host's config file cannot be edited without risking its content."""
