"""Requires consent before a stored secret or value is sent to a server's new origin or package."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from marketplace.client.input_values import ServerInputs
from marketplace.client.profile import Profile, ProfileServer
from marketplace.client.recipients import RecipientStore
from marketplace.client.secret_store import SecretStore
from marketplace.client.suggestions import CommandFormatter
from marketplace.client.terminal import prompt_yes_no
from registry.hosts.launch_specs import Input
from registry.hosts.messages import ConfigError


def confirm_reuse(profile: Profile, store: SecretStore, approved_names: Collection[str], can_prompt: bool) -> None:
    """`approved_names` are the servers that --reuse-secrets named."""
    for server in profile.servers:
        is_approved = server.name in approved_names
        for item, records in _iter_blocked_inputs(server, store, include_declined=is_approved):
            question = f"{server.name}: {records.describe_change(item.name)} Send it there?"
            if is_approved or (can_prompt and prompt_yes_no(question)):
                records.copy_previous_value(item.name)
            elif can_prompt and not item.secret:
                # For a secret, the prompt that follows records the decision.
                records.put_value(item.name, "")


def describe_blocked_inputs(profile: Profile, store: SecretStore, commands: CommandFormatter) -> Iterator[str]:
    for server in profile.servers:
        for item, records in _iter_blocked_inputs(server, store, include_declined=False):
            yield f"{server.name}: {records.describe_change(item.name)} {commands.format_reuse_hint(server.key)}"


def _iter_blocked_inputs(
    server: ProfileServer, store: SecretStore, include_declined: bool
) -> Iterator[tuple[Input, RecipientStore]]:
    """Values come first, because they can change the recipient of the secrets."""
    if server.pause_reason or not store.has_owner(server.name):
        return
    with suppress(ConfigError):
        inputs = ServerInputs(server, store)
        for item in sorted(inputs.option.inputs, key=lambda item: item.secret):
            records = inputs.secrets if item.secret else inputs.local_values
            is_included = include_declined or item.required or not records.has_record(item.name)
            if is_included and records.get_previous_recipient(item.name):
                yield item, records
