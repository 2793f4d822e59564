"""The invariant for every exported command: it installs the record's package, at its version, from its index.

The check parses the finished command, so it does not depend on how `packages.py` assembled it.
"""

import re
from collections.abc import Container
from dataclasses import dataclass

from registry.hosts.command_parser import Invocation, parse_invocation
from registry.hosts.launch_specs import Command
from registry.hosts.messages import ConfigError, create_version_error, format_excerpt
from registry.hosts.package_names import normalize_name
from registry.hosts.runner_options import INDEX_OPTIONS, PACKAGE_OPTIONS, SWITCHES, VALUE_OPTIONS, Option
from registry.protocol.messages import gettext_noop

# npm reads anything else as a range or a tag, and uv as a path.
_EXACT_VERSIONS = {
    "npm": r"v?\d+\.\d+\.\d+(-?[a-z][a-z\d.-]*|-[a-z\d.-]+)?(\+[a-z\d.-]+)?",
    "pypi": r"v?(\d+!)?\d+(\.\d+)*([-_.]?(a|b|c|rc|alpha|beta|pre|preview)[-_.]?\d*)?"
    r"(-\d+|[-_.]?(post|rev|r)[-_.]?\d*)?([-_.]?dev[-_.]?\d*)?(\+[a-z\d]+([-_.][a-z\d]+)*)?",
    "nuget": r"\d+(\.\d+){0,3}(-[a-z\d.-]+)?(\+[a-z\d.-]+)?",
}
_FULL_VERSION = re.compile(r"v?(\d+\.\d+\.\d+)")
# uvx starts an interpreter for these names, and does not look for a package.
_INTERPRETER = re.compile(r"(pythonw?|cpython|pypy|graalpy|pyodide)([\d.]*|3[\d.]+t)", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(tbz|tlz|txz|tar|bz2|lz|lzma|xz|zst)$", re.IGNORECASE)
# Executables that download or evaluate whatever their arguments name.
_LAUNCHER = re.compile(
    r"(npx|npm|pnpm|pnpx|yarn|bunx?|deno|node|corepack|uvx?|pipx?|ensurepip|python|pypy|docker|podman|dnx|dotnet|env"
    r"|(ba|da|z|k|c|fi|a|pw)?sh|cmd|powershell|busybox|curl|wget|git|sudo|xargs|eval|exec|perl|ruby)[\d.]*(exe|cmd)?",
    re.IGNORECASE,
)

_ANY_VALUE = r"(?s).*"
_NODE_OPTIONS = (
    r"(--(max[-_](old|semi)[-_]space[-_]size=\d+|dns-result-order=\w+|no-warnings|no-deprecation|enable-source-maps"
    r"|openssl-legacy-provider|use-(system|openssl)-ca|(no-)?experimental-(?!loader|config|default-config)[a-z-]+)"
    r"( +|$))+"
)
_PYTHON_VERSION = r"((c?python|pypy)[@-]?)?[<>=~!]{0,2}3[\d.,<>=!~t]*"
# The options that take a value and cannot change what is installed, with the values that a publisher may set.
_ALLOWED_OPTIONS = {
    "npm": {"--loglevel": _ANY_VALUE, "--node-options": _NODE_OPTIONS},
    "pypi": dict.fromkeys(("--python", "-p"), _PYTHON_VERSION)
    | dict.fromkeys(("--prerelease", "--index-strategy"), _ANY_VALUE),
    "nuget": {"--verbosity": _ANY_VALUE},
    "oci": dict.fromkeys(VALUE_OPTIONS["oci"] - {"--entrypoint"}, _ANY_VALUE),
}

# Variables that configure the runner itself. No value is accepted, not even the user's.
_RUNNER_VARIABLES = {
    "npm": r"npm_config_(?!(loglevel|yes|fund|audit|progress|update[_-]notifier)$).*",
    "pypi": r"UV_(?!(PYTHON|HTTP_TIMEOUT|NO_PROGRESS|NO_CACHE|LINK_MODE|NATIVE_TLS|SYSTEM_CERTS|PRERELEASE"
    r"|COMPILE_BYTECODE|INDEX_\w+_(USERNAME|PASSWORD))$).*|PIP_(\w*INDEX\w*|FIND_LINKS|CONFIG_FILE)",
    "nuget": r"NUGET_(?!API_?KEY$).*|Restore\w*(Sources|ConfigFile)",
    "oci": r"DOCKER_.*",
}
# Variables that select the runner's binary, config file or proxy, or load code into it. Only the user may set them.
_SYSTEM_VARIABLES = (
    r"PATH|PATHEXT|HOME|USERPROFILE|(LOCAL)?APPDATA|PROGRAMDATA|XDG_(CONFIG|CACHE|DATA)_\w+|COMSPEC|BASH_ENV"
    r"|(LD|DYLD)_(PRELOAD|AUDIT|INSERT_LIBRARIES|\w*PATH)|(HTTPS?|ALL)_PROXY"
)
_USER_ONLY_VARIABLES = {
    "npm": rf"{_SYSTEM_VARIABLES}|NODE_OPTIONS|NODE_PATH|PREFIX|DESTDIR|PROXY",
    "pypi": rf"{_SYSTEM_VARIABLES}|UV_PYTHON|PYTHON(PATH|HOME|USERBASE)",
    "nuget": rf"{_SYSTEM_VARIABLES}|DOTNET_(STARTUP_HOOKS|ROOT\w*|CLI_HOME|ADDITIONAL_DEPS)|CORECLR_\w+",
    "oci": _SYSTEM_VARIABLES,
}
_ALLOWED_VARIABLE_VALUES = {"NODE_OPTIONS": _NODE_OPTIONS, "UV_PYTHON": _PYTHON_VERSION}


@dataclass(frozen=True)
class PackageReference:
    kind: str
    name: str  # for an image, with its registry
    version: str  # "" if the record names none; for an image, its tag or digest
    index_url: str = ""  # "" for the public index, and for an image
    declared_version: str = ""  # of an image: the record's `version`, which may disagree with the tag


def is_own_executable(executable: str, package_name: str) -> bool:
    """Return True if `executable` is named after the package or after MCP, and is no general-purpose launcher."""
    if not re.fullmatch(r"\w[\w.-]*", executable, re.ASCII) or _LAUNCHER.fullmatch(executable):
        return False
    package_words = {*re.findall("[a-z0-9]+", package_name.lower()), "mcp", "server"}
    return not package_words.isdisjoint(re.findall("[a-z0-9]+", executable.lower()))


def check_command(command: Command, package: PackageReference, user_values: Container[str] = ()) -> None:
    """Raise `ConfigError` unless `command` runs `package`. `user_values` were not chosen by the publisher."""
    _check_version(package)
    invocation = parse_invocation(command)
    if invocation is None or not _is_same_package(invocation, package):
        raise ConfigError(gettext_noop("Its runtime arguments do not install the package %(name)s."), name=package.name)
    _check_executable(invocation, package)
    _check_options(invocation, package, user_values)
    for name, value in command.env.items():
        if not _is_allowed_variable(package.kind, name, value, user_values):
            raise _create_redirect_error(name, package)


def _check_version(package: PackageReference) -> None:
    if package.kind == "oci":
        tag, version = (_FULL_VERSION.match(text) for text in (package.version, package.declared_version))
        if tag and version and tag[1] != version[1]:
            template = gettext_noop("The image tag %(tag)s does not match the package version %(version)s.")
            raise ConfigError(
                template, tag=format_excerpt(package.version), version=format_excerpt(package.declared_version)
            )
    elif package.version and not re.fullmatch(_EXACT_VERSIONS[package.kind], package.version, re.IGNORECASE):
        raise create_version_error(package.version)


def _is_same_package(invocation: Invocation, package: PackageReference) -> bool:
    kind, (name, _, version) = package.kind, invocation.requirement
    if kind == "pypi" and (_INTERPRETER.fullmatch(name) or _ARCHIVE.search(name)):
        return False
    # Without a version, npx prefers any local or global executable of that name.
    expected_version = package.version or ("latest" if kind == "npm" else "")
    expected = (kind, normalize_name(kind, package.name), expected_version)
    return (invocation.kind, normalize_name(kind, name), version) == expected


def _check_executable(invocation: Invocation, package: PackageReference) -> None:
    executable = invocation.executable
    if executable == "python" and invocation.args[:1] == ("-m",):
        executable = "".join(invocation.args[1:2]).partition(".")[0] or executable
    if executable and not is_own_executable(executable, package.name):
        raise _create_redirect_error(executable, package)


def _check_options(invocation: Invocation, package: PackageReference, user_values: Container[str]) -> None:
    kind = package.kind
    index_urls = [value for flag, value in invocation.options if flag in INDEX_OPTIONS[kind]]
    if index_urls != ([package.index_url] if package.index_url else []):
        raise _create_redirect_error(INDEX_OPTIONS[kind][0], package)
    # The first one is `invocation.requirement`.
    if extra_sources := [flag for flag, _ in invocation.options if flag in PACKAGE_OPTIONS[kind]][1:]:
        raise _create_redirect_error(extra_sources[0], package)
    for option in invocation.options:
        if not _is_allowed_option(option, package, user_values):
            raise _create_redirect_error(option.flag, package)


def _is_allowed_option(option: Option, package: PackageReference, user_values: Container[str]) -> bool:
    kind, flag, value = package.kind, option.flag, option.value or ""
    if flag in SWITCHES[kind] or flag in INDEX_OPTIONS[kind] or flag in PACKAGE_OPTIONS[kind]:
        return True
    if flag == "--entrypoint":
        return is_own_executable(value.rpartition("/")[2], package.name)
    pattern = _ALLOWED_OPTIONS[kind].get(flag)
    return pattern is not None and (value in user_values or bool(re.fullmatch(pattern, value)))


def _is_allowed_variable(kind: str, name: str, value: str, user_values: Container[str]) -> bool:
    # npm on every system, and every program on Windows, ignores the case of a variable's name.
    if re.fullmatch(_RUNNER_VARIABLES[kind], name, re.IGNORECASE):
        return False
    if value in user_values or not re.fullmatch(_USER_ONLY_VARIABLES[kind], name, re.IGNORECASE):
        return True
    return bool(re.fullmatch(_ALLOWED_VARIABLE_VALUES.get(name, ""), value))


def _create_redirect_error(setting: str, package: PackageReference) -> ConfigError:
    template = gettext_noop("Its record uses “%(setting)s”, which could install or run code other than %(name)s.")
    return ConfigError(template, setting=format_excerpt(setting), name=package.name)


def is_docker_client_variable(name: str) -> bool:
    """Return True if `name` would affect the docker client when set in its environment."""
    return not _is_allowed_variable("oci", name, "value", ()) or bool(re.match("(?i)LD_|DYLD_|XDG_", name))
