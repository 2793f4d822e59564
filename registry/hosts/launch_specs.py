"""Host-independent descriptions of how to start or connect to a server."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

from registry.hosts.data_files import DATA_DIRECTORY_INPUT
from registry.hosts.messages import ConfigError
from registry.protocol.messages import gettext_noop

STDIO, HTTP, SSE = "stdio", "streamable-http", "sse"


@dataclass(frozen=True)
class ValueSyntax:
    """What an input accepts. The install panel applies `pattern` too, so it must be valid in JavaScript."""

    pattern: str  # matches a whole value, ignoring case; group 1 is the text to use
    error_template: str  # may use %(name)s and %(url)s
    url_template: str = ""  # the URL in which the value is used
    is_url: bool = False  # group 1 starts with http:// or https://

    def extract_value(self, text: str) -> str | None:
        match = re.fullmatch(self.pattern, text, re.IGNORECASE)
        return match[1] if match else None

    def create_error(self, name: str) -> ConfigError:
        return ConfigError(self.error_template, name=name, url=self.url_template)


ABSOLUTE_PATH = ValueSyntax(r"((?:/|[a-z]:[\\/]|\\\\).*)", gettext_noop("%(name)s must be an absolute path."))


@dataclass(frozen=True)
class Input:
    """A value that the user supplies. `name` is its key in `Values`."""

    name: str
    description: str = ""
    required: bool = False
    secret: bool = False
    default: str = ""
    choices: tuple[str, ...] = ()
    format: str = "string"  # or number, boolean, filepath
    placeholder: str = ""
    # The environment variable that the host reads. It is specific to the server, so that a publisher cannot obtain
    # another secret by naming an input after it.
    variable: str = ""
    # Text that already precedes the value. It is stripped if the user types it too.
    prefix: str = ""
    is_repeated: bool = False  # accepts a list of values
    syntax: ValueSyntax | None = None

    @property
    def is_data_directory(self) -> bool:
        """Whether the CLI supplies a persistent directory when the user gives no value."""
        return self.name == DATA_DIRECTORY_INPUT and not self.secret

    @property
    def allowed_values(self) -> tuple[str, ...]:
        return self.choices or (("true", "false") if self.format == "boolean" and not self.secret else ())

    @property
    def placeholder_token(self) -> str:
        return f"<{self.name}>"


@dataclass(frozen=True)
class Command:
    command: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)

    @property
    def transport(self) -> str:
        return STDIO

    @property
    def argv(self) -> list[str]:
        return [self.command, *self.args]

    def get_strings(self) -> list[str]:
        return [*self.argv, *self.env.values()]

    def map_strings(self, transform: Callable[[str], str]) -> "Command":
        env = {name: transform(value) for name, value in self.env.items()}
        return Command(transform(self.command), tuple(map(transform, self.args)), env)

    def to_shell_command(self) -> str:
        """Return the command line for a POSIX shell."""
        assignments = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        prefix = [] if all(map(str.isidentifier, self.env)) else ["env"]
        return " ".join([*prefix, *assignments, shlex.join(self.argv)])


@dataclass(frozen=True)
class Remote:
    transport: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    # A package that listens at `url`. No host starts it.
    start_command: Command | None = None

    def get_strings(self) -> list[str]:
        return [self.url, *self.headers.values()]

    def map_strings(self, transform: Callable[[str], str]) -> "Remote":
        headers = {name: transform(value) for name, value in self.headers.items()}
        start_command = self.start_command and self.start_command.map_strings(transform)
        return Remote(self.transport, transform(self.url), headers, start_command)


LaunchSpec = Command | Remote
