import time

import click

from marketplace.cli.options import SECONDS, add_site_options, json_option, profile_option
from marketplace.cli.output import print_result
from marketplace.client.exceptions import ClientError
from marketplace.client.state_directory import StateDirectory
from marketplace.client.suggestions import CommandFormatter


@click.command("connect")
@profile_option
@click.option("--lazy", is_flag=True, help="Expose only find_tools, describe_tool and call_tool.")
@click.option("--timeout", type=SECONDS, default=600, show_default=True, help="The idle timeout of a call.")
@click.option("--interval", type=SECONDS, default=5, show_default=True, help="How often to poll the site.")
@click.option("--check", is_flag=True, help="Start every server, authenticate if required, print its status and exit.")
@click.option("--review", is_flag=True, help="Show the changes that the gateway blocks, and prompt for approval.")
@click.option("--yes", is_flag=True, help="With --review, approve without prompting.")
@json_option
@add_site_options
def command(
    profile: str,
    lazy: bool,
    timeout: float,
    interval: float,
    check: bool,
    review: bool,
    yes: bool,
    as_json: bool,
    url: str | None,
    state_directory: StateDirectory,
) -> None:
    """Serve a profile as a single MCP server over stdio.

    `plaza sync --gateway` writes this command to your hosts. The gateway polls the site for profile changes, starts
    each server on first use, hides disabled tools, and blocks whatever has changed since you approved it.

    \b
    Examples:
      plaza connect
      plaza connect --profile research --lazy
      plaza connect --check
      plaza connect --review
    """
    started_at = time.monotonic()
    if (yes and not review) or (as_json and check == review):
        raise click.UsageError("--yes requires --review, and --json requires exactly one of --check and --review.")

    from marketplace.client.process_environment import prepare_process
    from marketplace.gateway.profile_poller import ProfilePoller

    prepare_process(state_directory)
    poller = ProfilePoller(state_directory, url, profile, interval)
    if not (check or review):
        from marketplace.gateway.connect_command import serve_profile

        serve_profile(poller, started_at, lazy, timeout)
        return

    from marketplace.gateway.review import check_servers, confirm_changes

    poller.poll_once()
    current_profile = poller.wait_for_profile()
    if current_profile.token_error:
        raise ClientError(current_profile.token_error)
    site_url = current_profile.site_url
    results = check_servers(state_directory, current_profile, as_json) if check else []
    if check and (as_json or not results):
        print_result(as_json, results, f"The profile {current_profile.name} has no servers. Add some at {site_url}")
    if review:
        changes = confirm_changes(state_directory, current_profile, yes, as_json)
        if as_json or not changes:
            check_command = CommandFormatter(state_directory, site_url, profile).format_command("connect", "--check")
            print_result(as_json, changes, f"No changes to review. Run {check_command} to check every server.")
    elif any(result["state"] not in ("ready", "paused") for result in results):
        raise SystemExit(1)
