"""The user's environment variables: those that sync stores, and those that a started package inherits."""

import os
import re
from pathlib import Path

from marketplace.client.secret_store import SecretStore
from marketplace.client.state_directory import StateDirectory
from marketplace.client.system_keyring import BACKEND_VARIABLE, BUS_VARIABLE

_CERTIFICATE_PATHS = r"SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|NPM_CONFIG_CAFILE|PIP_CERT"
_NETWORK_SETTINGS = (
    rf"(HTTPS?|ALL|NO)_PROXY|{_CERTIFICATE_PATHS}|NODE_USE_(ENV_PROXY|SYSTEM_CA)|UV_(NATIVE_TLS|SYSTEM_CERTS)"
    r"|NPM_CONFIG_(REGISTRY|PROXY|HTTPS_PROXY|NOPROXY)|UV_(INDEX|INDEX_URL|DEFAULT_INDEX|EXTRA_INDEX_URL)"
)
_CERTIFICATE_VARIABLE = re.compile(_CERTIFICATE_PATHS, re.IGNORECASE)
_STORED_VARIABLE = re.compile(f"{_NETWORK_SETTINGS}|{BACKEND_VARIABLE}|{BUS_VARIABLE}", re.IGNORECASE)
# An allowlist without wildcards: a prefix such as LC_ is also used to pass secrets through ssh.
_INHERITED_VARIABLE = re.compile(
    rf"{_NETWORK_SETTINGS}|PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|LANG|LANGUAGE|TMPDIR|TEMP|TMP"
    r"|LC_(ALL|ADDRESS|COLLATE|CTYPE|IDENTIFICATION|MEASUREMENT|MESSAGES|MONETARY|NAME|NUMERIC|PAPER|TELEPHONE|TIME)"
    r"|XDG_((BIN|CACHE|CONFIG|DATA|STATE)_HOME|(CONFIG|DATA)_DIRS|RUNTIME_DIR|CURRENT_DESKTOP|SESSION_TYPE)"
    r"|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DOTNET_ROOT|(VOLTA|PNPM)_HOME|NVM_DIR"
    r"|NPM_CONFIG_(CACHE|PREFIX|USERCONFIG|OFFLINE|PREFER_OFFLINE)"
    r"|UV_(FIND_LINKS|NO_INDEX|OFFLINE|CACHE_DIR|CONFIG_FILE|TOOL_DIR)"
    r"|UV_PYTHON(_(DOWNLOADS|PREFERENCE|(BIN|CACHE|INSTALL)_DIR|INSTALL_MIRROR|DOWNLOADS_JSON_URL))?"
    r"|DOCKER_(HOST|CONTEXT|CONFIG|CERT_PATH|TLS_VERIFY)"
    r"|(LOCAL)?APPDATA|USER(NAME|PROFILE)|HOME(DRIVE|PATH)|SYSTEM(DRIVE|ROOT)|WINDIR|COMSPEC|PATHEXT"
    r"|PROGRAM(DATA|FILES)|PROCESSOR_ARCHITECTURE",
    re.IGNORECASE,
)
_RUNNER_BY_PREFIX = {"NPM": "npx", "UV": "uvx"}
# Stored values with a password belong to this computer, not to a site or a server.
_NO_SITE, _SECRET_OWNER = "", "environment"
MAX_PATH_COUNT = 200


def save_environment(state_directory: StateDirectory, is_complete: bool) -> None:
    """Store PATH and the network settings, since a desktop host starts its servers with few variables.

    An unset variable is deleted only if `is_complete`, so that a sync from cron keeps what one from a terminal stored.
    """
    stored = state_directory.read_record("environment")
    paths = [path for path in os.get_exec_path() if Path(path).is_absolute()]
    if set(paths) <= set(stored.get("paths", [])):
        paths = []
    current = {name: value for name, value in os.environ.items() if _STORED_VARIABLE.fullmatch(name)}
    # None marks a value in the secret store.
    variables: dict[str, str | None] = {} if is_complete else _exclude_names(stored.get("variables", {}), current)
    store = SecretStore(state_directory, _NO_SITE)
    for name, value in current.items():
        if _is_sensitive(value):
            if store.get_value(_SECRET_OWNER, name) != value:
                store.put_value(_SECRET_OWNER, name, value)
            variables[name] = None
        elif value:
            variables[name] = _make_paths_absolute(value) if _CERTIFICATE_VARIABLE.fullmatch(name) else value
    record = {
        "paths": list(dict.fromkeys([*paths, *stored.get("paths", [])]))[:MAX_PATH_COUNT],
        "home": str(Path.home()),
        "variables": variables,
    }
    if record != stored:
        state_directory.write_record("environment", record)
    for owner, name in store.list_records():
        if variables.get(name, "") is not None:
            store.delete_record(owner, name)


def restore_environment(state_directory: StateDirectory) -> None:
    """Set in `os.environ` each stored variable that the host did not pass."""
    variables = _exclude_names(state_directory.read_record("environment").get("variables", {}), dict(os.environ))
    for name, value in variables.items():
        is_path = _CERTIFICATE_VARIABLE.fullmatch(name)
        if value and (not is_path or any(map(os.path.exists, value.split(os.pathsep)))):
            os.environ[name] = value
    # After the others, which locate the keyring.
    for name, value in variables.items():
        if value is None and (secret := SecretStore(state_directory, _NO_SITE).get_value(_SECRET_OWNER, name)):
            os.environ[name] = secret


def delete_stored_passwords(state_directory: StateDirectory) -> None:
    store = SecretStore(state_directory, _NO_SITE)
    for owner, name in store.list_records():
        store.delete_record(owner, name)


def build_package_environment(state_directory: StateDirectory, runner: str) -> dict[str, str]:
    """Return the variables that a package started by `runner` inherits from the user."""
    stored = state_directory.read_record("environment")
    paths = [*os.environ.get("PATH", "").split(os.pathsep), *stored.get("paths", []), *os.defpath.split(os.pathsep)]
    environment = {name: value for name, value in os.environ.items() if _is_inherited(name, value, runner)}
    environment["PATH"] = os.pathsep.join(dict.fromkeys(filter(None, paths)))
    environment.setdefault("HOME", stored.get("home") or str(Path.home()))
    return environment


def _is_inherited(name: str, value: str, runner: str) -> bool:
    """The password of a package index is passed only to the runner that installs from that index."""
    is_for_other_runner = _RUNNER_BY_PREFIX.get(name.upper().partition("_")[0], runner) != runner
    return bool(_INHERITED_VARIABLE.fullmatch(name)) and not (is_for_other_runner and _is_sensitive(value))


def _is_sensitive(value: str) -> bool:
    return "@" in value or "?" in value


def _exclude_names(variables: dict[str, str | None], overrides: dict[str, str]) -> dict[str, str | None]:
    """Letter case is ignored, because a stored `https_proxy` would take precedence over a given `HTTPS_PROXY`."""
    excluded_names = {name.upper() for name in overrides}
    return {name: value for name, value in variables.items() if name.upper() not in excluded_names}


def _make_paths_absolute(value: str) -> str:
    return os.pathsep.join(str(Path(path).absolute()) for path in value.split(os.pathsep) if path)
