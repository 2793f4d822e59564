import json

import click

from marketplace.cli.options import json_option
from marketplace.cli.output import get_terminal_width
from marketplace.client.terminal import is_interactive
from registry.text import escape_for_terminal


def parse_headers(context: click.Context, parameter: click.Parameter, lines: tuple[str, ...]) -> dict[str, str]:
    from registry.protocol.http.session import HEADER_NAME, HEADER_VALUE

    headers: dict[str, str] = {}
    for name, _, value in (map(str.strip, line.partition(":")) for line in lines):
        if name.lower() in map(str.lower, headers):
            raise click.BadParameter(f"{escape_for_terminal(name)} was given more than once. Combine its values.")
        if not (HEADER_NAME.fullmatch(name) and value and HEADER_VALUE.fullmatch(value)):
            raise click.BadParameter('expected "Name: value" in ASCII.')
        headers[name] = value
    return headers


@click.command("probe")
@click.argument("target", nargs=-1, required=True, metavar="URL | -- COMMAND...")
@json_option
@click.option("-v", "--verbose", is_flag=True, help="Show each request and response.")
@click.option("-H", "--header", "headers", multiple=True, callback=parse_headers, help='Send "Name: value" to the URL.')
@click.option("--era", "variant", type=click.Choice(["modern", "legacy", "sse"]), help="Protocol variant to try first.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    envvar="PLAZA_PROBE_TIMEOUT",
    help="The timeout in seconds. The default is 30 for a URL and 60 for a command.",
)
def command(
    target: tuple[str, ...],
    as_json: bool,
    verbose: bool,
    headers: dict[str, str],
    variant: str | None,
    timeout: float | None,
) -> None:
    """Probe an MCP server, and show its status and capabilities.

    It calls no tool and requires no site. A command runs with your permissions, without a sandbox.
    The exit status is 1 if the server is down.

    \b
    Examples:
      plaza probe http://localhost:3000/mcp
      plaza probe https://mcp.example.com/mcp -H "Authorization: Bearer $TOKEN" --json
      plaza probe -- npx -y @modelcontextprotocol/server-everything
    """
    import asyncio

    from registry.protocol import formatting
    from registry.protocol.http.ip_allowlist import ALLOW_ALL
    from registry.protocol.prober import Prober, ProbeTarget
    from registry.protocol.result import Status
    from registry.protocol.stdio import probe_command

    if "://" in target[0]:
        if len(target) > 1:
            raise click.UsageError("Only one URL can be probed at a time.")
        transport = "sse" if variant == "sse" else "streamable-http"
        probe = Prober(ALLOW_ALL, timeout or 30).probe_capabilities(ProbeTarget(target[0], transport, variant, headers))
    elif headers or variant:
        raise click.UsageError("--header and --era require a URL that starts with http:// or https://.")
    else:
        probe = probe_command(target, timeout=timeout or 60)
    if is_interactive():
        click.echo("Waiting for the server…", err=True)
    result = asyncio.run(probe)
    if as_json:
        click.echo(json.dumps(formatting.serialize_result(result)))
    else:
        click.echo("\n".join(formatting.format_result(result, get_terminal_width(), verbose)))
        if result.error_code == "cannot_start" and len(target) == 1:
            click.echo("\nIf you meant a URL, start it with http:// or https://.")
    raise SystemExit(1 if result.status is Status.DOWN else 0)
