"""Messages as templates with parameters. The CLI prints them in English, and the site translates the template."""

from collections.abc import Callable

from registry.protocol.messages import gettext_noop
from registry.text import replace_unprintable


class Message:
    def __init__(self, template: str, **parameters: str) -> None:
        self.template, self.parameters = template, parameters

    def translate(self, gettext: Callable[[str], str]) -> str:
        return gettext(self.template) % self.parameters

    def __str__(self) -> str:
        return self.template % self.parameters


class ConfigError(Exception):
    """A server cannot be run or exported as requested."""

    def __init__(self, template: str, **parameters: str) -> None:
        self.message = Message(template, **parameters)
        super().__init__(str(self.message))


def format_excerpt(text: str, max_length: int = 60) -> str:
    """Truncate untrusted `text` and make it safe to quote in a message."""
    return replace_unprintable(text[:max_length], "?")


def create_url_error(url: str) -> ConfigError:
    return ConfigError(gettext_noop("“%(url)s” is not a valid URL."), url=format_excerpt(url))


def create_version_error(version: str) -> ConfigError:
    return ConfigError(gettext_noop("“%(version)s” is not an exact version."), version=format_excerpt(version))
