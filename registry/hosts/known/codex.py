from pathlib import PurePath

from registry.hosts.base import Host, HostConfigEntry, build_flags, drop_empty, partition_env
from registry.hosts.launch_specs import HTTP, STDIO, Command, Remote
from registry.hosts.platforms import Platform
from registry.hosts.secret_markers import match_secret_marker
from registry.protocol.json_types import Json


class Codex(Host):
    id = "codex"
    name = "Codex CLI"
    website = "https://developers.openai.com/codex"
    features = ("tools", "resources")
    transports = (STDIO, HTTP)
    format = "toml"
    key_path = ("mcp_servers",)
    project_config_path = ".codex/config.toml"
    executable = "codex"
    forwards_variables = True
    denylist_field = "disabled_tools"

    def get_config_path(self, platform: Platform) -> PurePath:
        return (platform.get_env_path("CODEX_HOME") or platform.home / ".codex") / "config.toml"

    def build_stdio_fields(self, key: str, command: Command) -> Json:
        names, env = partition_env(command)
        return {"command": command.command, "args": list(command.args)} | drop_empty(env=env, env_vars=names)

    def build_remote_fields(self, key: str, remote: Remote) -> Json:
        bearer, variables, literals = "", {}, {}
        for name, value in remote.headers.items():
            if name.lower() == "authorization" and (variable := match_secret_marker(value, "Bearer ")):
                bearer = variable
            elif variable := match_secret_marker(value):
                variables[name] = variable
            else:
                literals[name] = value
        return drop_empty(
            url=remote.url, bearer_token_env_var=bearer, env_http_headers=variables, http_headers=literals
        )

    def get_forwarded_variables(self, fields: Json) -> list[str]:
        headers = fields.get("env_http_headers", {}).values()
        return [*fields.get("env_vars", []), *headers, *filter(None, [fields.get("bearer_token_env_var")])]

    def build_add_argv(self, entry: HostConfigEntry) -> list[str]:
        fields, argv = entry.fields, ["codex", "mcp", "add", entry.key]
        if fields.keys() <= {"command", "args", "env"}:
            return [*argv, *build_flags("--env", fields.get("env", {}), "="), "--", fields["command"], *fields["args"]]
        if fields.keys() <= {"url", "bearer_token_env_var"}:
            token = fields.get("bearer_token_env_var")
            return [*argv, "--url", fields["url"], *(["--bearer-token-env-var", token] if token else [])]
        return []  # `codex mcp add` has no options for the other fields.
