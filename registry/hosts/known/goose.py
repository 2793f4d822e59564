from pathlib import PurePath
from urllib.parse import quote, urlencode

from registry.hosts.base import BRACED_VARIABLE_PATTERN, Host, HostConfigEntry, InstallLink, drop_empty, partition_env
from registry.hosts.launch_specs import HTTP, STDIO, Command, Remote
from registry.hosts.platforms import WINDOWS, Platform
from registry.hosts.secret_markers import find_secret_variables, replace_secret_markers
from registry.protocol.json_types import Json

_LINK_COMMANDS = {"npx", "uvx", "docker"}


class Goose(Host):
    id = "goose"
    name = "Goose"
    website = "https://github.com/aaif-goose/goose"
    features = ("tools", "resources", "prompts", "sampling", "roots")
    transports = (STDIO, HTTP)
    format = "yaml"
    key_path = ("extensions",)
    forwards_variables = True
    expansion_pattern = BRACED_VARIABLE_PATTERN + r"|\$[A-Za-z_]\w*"
    allowlist_field = "available_tools"

    def get_config_path(self, platform: Platform) -> PurePath:
        if root := platform.get_env_path("GOOSE_PATH_ROOT"):
            return root / "config" / "config.yaml"
        if platform.system == WINDOWS:
            return platform.app_data / "Block" / "goose" / "config" / "config.yaml"
        return platform.xdg_config / "goose" / "config.yaml"

    def build_stdio_fields(self, key: str, command: Command) -> Json:
        names, env = partition_env(command)
        fields = {"type": "stdio", "name": key, "enabled": True, "cmd": command.command, "args": list(command.args)}
        return fields | {"envs": env, "env_keys": names, "timeout": 300}

    def build_remote_fields(self, key: str, remote: Remote) -> Json:
        names = list(dict.fromkeys(find_secret_variables(" ".join(remote.get_strings()))))
        remote = remote.map_strings(lambda text: replace_secret_markers(text, lambda variable: f"${{{variable}}}"))
        fields = {"type": "streamable_http", "name": key, "enabled": True, "uri": remote.url}
        return fields | drop_empty(headers=remote.headers, env_keys=names) | {"timeout": 300}

    def get_forwarded_variables(self, fields: Json) -> list[str]:
        return fields.get("env_keys", [])

    def set_tool_allowlist(self, fields: Json, tools: list[str]) -> None:
        # An empty list would mean every tool.
        fields |= {"available_tools": tools} if tools else {"enabled": False}

    def build_entry_link(self, entry: HostConfigEntry) -> InstallLink | None:
        fields = entry.fields
        query = [("name", entry.key)]
        if "uri" in fields:
            query.append(("url", fields["uri"]))
            for name, value in fields.get("headers", {}).items():
                query.append(("header", f"{name}={quote(value, safe='')}"))  # Goose decodes the value twice.
        elif fields["cmd"] in _LINK_COMMANDS and not fields["envs"]:
            query += [("cmd", fields["cmd"]), *(("arg", argument) for argument in fields["args"])]
        else:
            return None  # Goose rejects other commands in a link, and discards the values of variables.
        query += [("env", f"{name}={item.name}") for name, item in entry.references.items()]
        return InstallLink("goose://extension?" + urlencode(query, quote_via=quote))
