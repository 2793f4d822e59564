"""`plaza connect --check` and `--review`: test every server, and accept changes that only this computer has seen."""

import asyncio
import json
from dataclasses import asdict

import click

from marketplace.client.exceptions import ClientError
from marketplace.client.profile import Profile
from marketplace.client.state_directory import StateDirectory
from marketplace.client.terminal import format_count
from marketplace.gateway.approval import Approval
from marketplace.gateway.log import disable_library_logging, log_warning
from marketplace.gateway.normalization import LISTS, get_valid_items
from marketplace.gateway.router import Router
from marketplace.gateway.upstream import GatewayContext, Upstream
from registry.analysis.diffs import Difference, format_differences
from registry.protocol.json_types import Json
from registry.text import escape_for_terminal


def check_servers(state_directory: StateDirectory, profile: Profile, quiet: bool) -> list[Json]:
    """Start and list every server. Unless `quiet`, print each state as soon as it is known."""
    disable_library_logging()
    if profile.servers and not quiet:
        server_count = format_count(len(profile.servers), "server")
        click.echo(f"Starting {server_count}. Packages may need to be downloaded first.", err=True)
    return asyncio.run(_collect_states(state_directory, profile, quiet))


async def _collect_states(state_directory: StateDirectory, profile: Profile, quiet: bool) -> list[Json]:
    def log_authorization_url(message: str) -> None:
        urls = (upstream.oauth_flow.authorization_url for upstream in router.upstreams.values())
        if any(url and url in message for url in urls):
            log_warning(message)

    def report_state(name: str, key: str, state: str, tool_count: int, notes: list[str]) -> Json:
        if not quiet:
            click.echo(f"{key:24} {state:11} {format_count(tool_count, 'tool')}")
            for note in notes:
                click.echo(f"  {escape_for_terminal(note)}")
        return {"name": name, "key": key, "state": state, "tools": tool_count, "notes": notes}

    async def check_upstream(upstream: Upstream) -> Json:
        state = "paused"
        if not upstream.server.pause_reason:
            await router.schedule_check(upstream)
            state = "unavailable" if upstream.error_message else "changed" if upstream.notes else "ready"
        server = upstream.server
        return report_state(server.name, server.key, state, len(upstream.get_items("tools")), upstream.notes)

    router = Router(GatewayContext(state_directory, call_timeout_seconds=0, log_warning=lambda message: None), profile)
    router.context.log_warning = log_authorization_url
    keys = {server.name: server.key for server in profile.servers}
    skipped_states = [
        report_state(name, keys.get(name, "?"), "unavailable", 0, [reason])
        for name, reason in router.skip_reasons.items()
    ]
    try:
        return [*skipped_states, *await asyncio.gather(*map(check_upstream, router.upstreams.values()))]
    finally:
        await router.close()


def confirm_changes(state_directory: StateDirectory, profile: Profile, accept_all: bool, quiet: bool) -> list[Json]:
    """Prompt to accept each server's changes. With `quiet`, print nothing and let `accept_all` decide."""
    results = []
    for server in profile.servers:
        approval = Approval(state_directory, profile, server)
        if differences := approval.get_differences():
            if accepted := accept_all if quiet else _prompt_for_review(approval, differences, accept_all):
                approval.accept_changes()
            results.append({"name": server.name, "changes": list(map(asdict, differences)), "accepted": accepted})
    return results


def _prompt_for_review(approval: Approval, differences: list[Difference], accept_all: bool) -> bool:
    click.echo(f"{approval.server.name} differs from what you approved:")
    listing = approval.observed_listing
    observed_items = {spec.noun.split()[-1]: get_valid_items(listing, kind) for kind, spec in LISTS.items()}
    for difference in differences:
        is_new_item = difference.change == "added" and not (difference.part or difference.field)
        item = observed_items.get(difference.kind, {}).get(difference.name) if is_new_item else None
        (line,) = format_differences([difference])
        click.echo(f"  {line}")
        # The model will read the whole text, so the user must see all of it.
        if (full_text := json.dumps(item, ensure_ascii=False) if item else difference.after) not in line:
            click.echo(f"      In full: {escape_for_terminal(full_text)}")
    try:
        accepted = accept_all or click.confirm("Accept?")
    except click.Abort:
        raise ClientError("No input was received, so the change stays blocked. Use --yes to accept it.") from None
    click.echo("Accepted. Running gateways apply it within seconds." if accepted else "The change stays blocked.")
    return accepted
