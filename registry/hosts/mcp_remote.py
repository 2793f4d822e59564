"""The mcp-remote bridge, which exposes a remote server over stdio to hosts that lack its transport."""

from registry.hosts.launch_specs import HTTP, Command, Remote
from registry.hosts.messages import ConfigError
from registry.hosts.secret_markers import create_secret_marker, find_secret_variables, replace_secret_markers
from registry.protocol.messages import gettext_noop

PACKAGE = "mcp-remote"
_VERSION = "0.18.3"


def build_bridge_command(remote: Remote, *, forward_variables: bool = False) -> Command:
    """Set `forward_variables` for a host that can forward a variable but not interpolate it into a value."""
    args = ["-y", f"{PACKAGE}@{_VERSION}", remote.url]
    args += ["--transport", "http-only" if remote.transport == HTTP else "sse-only"]
    if remote.url.lower().startswith("http:"):
        args.append("--allow-http")
    env: dict[str, str] = {}
    for number, (name, value) in enumerate(remote.headers.items(), 1):
        # The bridge expands ${NAME} in a header from its own environment.
        if "${" in value:
            template = gettext_noop("The bridge would read the header %(name)s as one of your variables.")
            raise ConfigError(template, name=name)
        if forward_variables and find_secret_variables(value):
            env |= {variable: create_secret_marker(variable) for variable in find_secret_variables(value)}
            args += ["--header", f"{name}:" + replace_secret_markers(value, lambda variable: f"${{{variable}}}")]
        else:
            # Some hosts split an argument at spaces, so the value is passed in the environment.
            env[f"MCP_HEADER_{number}"] = value
            args += ["--header", f"{name}:${{MCP_HEADER_{number}}}"]
    return Command("npx", tuple(args), env)
