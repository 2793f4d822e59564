"""Parses a command line as its package runner does."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from registry.hosts.launch_specs import Command
from registry.hosts.package_names import Requirement, parse_requirement
from registry.hosts.runner_options import PACKAGE_OPTIONS, VALUE_OPTIONS, Option, split_options

_RUNNERS = {
    "npm": [["npx"], ["bunx"], ["pnpx"], ["pnpm", "dlx"], ["yarn", "dlx"], ["bun", "x"], ["npm", "exec"]],
    "pypi": [["uvx"], ["pipx", "run"], ["uv", "tool", "run"]],
    "oci": [["docker", "run"], ["podman", "run"], ["docker", "container", "run"]],
    "nuget": [["dnx"], ["dotnet", "dnx"], ["dotnet", "tool", "exec"]],
}


@dataclass(frozen=True)
class ParsedPackage:
    kind: str  # a registryType
    name: str  # without version, tag or extras
    version: str = ""
    args: tuple[str, ...] = ()  # for the program


@dataclass(frozen=True)
class Invocation:
    kind: str  # a registryType
    options: tuple[Option, ...]  # for the runner
    requirement: Requirement
    executable: str  # "" where the runner selects the package's default
    args: tuple[str, ...]  # for the program


def _get_executable_name(argument: str) -> str:
    return re.sub(r"\.(cmd|exe|bat)$", "", argument.replace("\\", "/").rpartition("/")[2].lower())


def strip_cmd_wrapper(argv: list[str]) -> list[str]:
    """Remove the `cmd /c` prefix that configs for Windows use."""
    if len(argv) > 2 and _get_executable_name(argv[0]) == "cmd" and argv[1].lower() == "/c":
        return argv[2:] if len(argv) > 3 else argv[2].split() or argv
    return argv


def parse_package(command: Command) -> ParsedPackage | None:
    if not (invocation := parse_invocation(command)):
        return None
    args = invocation.args[1:] if invocation.args[:1] == ("--",) else invocation.args
    return ParsedPackage(invocation.kind, invocation.requirement.name, invocation.requirement.version, args)


def parse_invocation(command: Command) -> Invocation | None:
    """Return None unless `command` unambiguously runs a package from an index."""
    argv = [_get_executable_name(command.command), *command.args]
    for kind, prefixes in _RUNNERS.items():
        for prefix in prefixes:
            if argv[: len(prefix)] == prefix:
                return _parse_arguments(kind, argv[len(prefix) :])
    return None


def _parse_arguments(kind: str, argv: Sequence[str]) -> Invocation | None:
    options: list[Option] = []
    positionals: list[str] = []
    remaining = iter(argv)
    for argument in remaining:
        if argument == "--":
            break
        if argument.startswith("-") and (parsed := split_options(kind, argument)):
            flag, value = parsed.pop()
            if value is None and flag in VALUE_OPTIONS[kind]:
                value = next(remaining, "")
                # Only Docker consumes a value that starts with a dash.
                if value.startswith("-") and kind != "oci":
                    return None
            options += [*parsed, Option(flag, value)]
        elif argument.startswith("-") and not positionals:
            flag, equals, value = argument.partition("=")
            # The next argument may be this option's value or the package, and a wrong guess can expose a secret.
            if not equals:
                return None
            options.append(Option(flag, value))
        else:
            positionals.append(argument)
            # Only dnx accepts its own options after the package.
            if kind != "nuget":
                break
    positionals += remaining
    # With --call the command is a shell script, and a positional argument is not a package.
    if not positionals or (kind == "npm" and any(flag in ("-c", "--call") for flag, _ in options)):
        return None
    first, *args = positionals
    source = next((value for flag, value in options if flag in PACKAGE_OPTIONS[kind]), None)
    requirement = parse_requirement(kind, first if source is None else source)
    return requirement and Invocation(kind, tuple(options), requirement, "" if source is None else first, tuple(args))
