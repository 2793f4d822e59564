"""Splits a command line that was copied from a terminal or a README."""

import re
import shlex

from django.utils.translation import gettext as _

from marketplace.publishing.exceptions import PublishingError
from registry.hosts.jsonc import strip_code_fence
from registry.protocol.json_types import Json

MAX_COMMAND_LENGTH = 32_767  # The limit of Windows. The time of `shlex.split` is quadratic in an argument's length.
COMMAND_START = re.compile(r"(\$ +)?([A-Z_][A-Z0-9_]*+=\S|\w++ [^=])")
COMMENT_LINE = re.compile(r"^[ \t]*#.*\n?", re.MULTILINE)
LINE_CONTINUATION = re.compile(r"[\\`^][ \t]*\r?\n")  # Of POSIX shells, PowerShell and cmd.exe.
WINDOWS_PATH = re.compile(r"\b[A-Za-z]:\\\w")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
SUBSTITUTION = re.compile(r"\$\([^()\n]*\)")
PREFIXES = ("$", "sudo", "env", "export")


def parse_command_line(text: str) -> Json | None:
    """Return `text` as a host config entry, or None if it is not a command line. Raises `PublishingError`."""
    text = COMMENT_LINE.sub("", strip_code_fence(text)).strip()
    if not COMMAND_START.match(text):
        return None
    if len(text) > MAX_COMMAND_LENGTH:
        raise PublishingError(_("A command can have at most %(limit)d characters.") % {"limit": MAX_COMMAND_LENGTH})
    # A substitution such as `$(id -u)` becomes an input, so it must stay one argument.
    line = SUBSTITUTION.sub("$VALUE", LINE_CONTINUATION.sub(" ", text))
    try:
        arguments = shlex.split(line.replace("\\", "/") if WINDOWS_PATH.search(line) else line)
    except ValueError:
        raise PublishingError(_("The command has an unclosed quote or a trailing backslash.")) from None
    env = {}
    for index, argument in enumerate(arguments):
        if assignment := ASSIGNMENT.fullmatch(argument):
            env[assignment[1]] = assignment[2]
        elif argument not in PREFIXES:
            return {"command": argument, "args": arguments[index + 1 :], "env": env}
    return None
