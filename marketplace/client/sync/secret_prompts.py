"""Collects each secret once for all hosts: from a prompt in a terminal, and otherwise from the environment.

A publisher can name a secret after any of the user's environment variables, so such a variable requires consent.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator

import click

from marketplace.client.recipients import RecipientStore
from marketplace.client.suggestions import CommandFormatter
from marketplace.client.sync.entries import BLOCKED_VARIABLE_RECORD, ResolvedServer
from marketplace.client.sync.report import format_names
from marketplace.client.terminal import print_notice, prompt_yes_no
from registry.hosts.launch_specs import Command, Input
from registry.hosts.secret_markers import find_secret_variables
from registry.text import escape_for_terminal

NO_VALUE_INPUT = "-"
MAX_OPTIONAL_PROMPTS = 2


def collect_secrets(
    servers: Iterable[ResolvedServer], can_prompt: bool, reprompt_names: Collection[str], is_repeat: bool
) -> list[str]:
    """Store the available secrets, and return notes. The secrets of the servers in `reprompt_names` are replaced."""
    notes = []
    for resolved in servers:
        name, records = resolved.server.name, resolved.secrets
        secrets = [item for item in resolved.option.inputs if item.secret]
        unset_secrets = [secret for secret in secrets if name in reprompt_names or not _is_set(secret, records)]
        declined = _prompt_to_skip_optional(name, unset_secrets) if can_prompt and name not in reprompt_names else []
        for secret in secrets:
            if secret in declined:
                records.put_value(secret.name, "", typed=bool(_read_variable(secret.variable)))
            elif can_prompt and secret in unset_secrets:
                notes += _prompt_for_secret(resolved, secret)
            # The environment of --watch was set before the recipient changed, so it is not consent.
            elif not (is_repeat and records.get_previous_recipient(secret.name)):
                notes += _import_from_environment(resolved, secret, replace_typed=secret in unset_secrets)
        has_blocked_variable = resolved.option.package and any(
            _find_declared_variable(secret) and not records.has_value(secret.name) for secret in secrets
        )
        if has_blocked_variable and not resolved.store.has_record(name, BLOCKED_VARIABLE_RECORD):
            resolved.store.put_value(name, BLOCKED_VARIABLE_RECORD, "")
    return notes


def describe_missing_secrets(servers: Iterable[ResolvedServer], commands: CommandFormatter) -> Iterator[str]:
    """Yield the command to run for each secret that is missing, or whose source variable has changed."""
    for resolved, secret in [(server, item) for server in servers for item in server.option.inputs if item.secret]:
        name, records, variable = resolved.server.name, resolved.secrets, _find_declared_variable(secret)
        if _read_variable(secret.variable) or records.get_previous_recipient(secret.name):
            continue
        if variable and (not _is_set(secret, records) or _is_outdated(secret, records, variable)):
            yield (
                f"{name} uses the secret {secret.name}. {variable} is set, but was ignored because it may belong to "
                f"another program. To send it to {records.recipient}, run "
                f"{commands.format_sync(variables={secret.variable: variable})}."
            )
        elif secret.required and not _is_set(secret, records):
            yield (
                f"{name} requires the secret {secret.name}. "
                f"Run {commands.format_sync()} in a terminal, or with {secret.variable} set."
            )


def _is_set(secret: Input, records: RecipientStore) -> bool:
    """An optional secret that the user left empty counts as set."""
    return records.has_value(secret.name) if secret.required else records.has_record(secret.name)


def _is_outdated(secret: Input, records: RecipientStore, variable: str) -> bool:
    """Whether the stored value came from `variable`, which has changed since."""
    is_source = records.get_metadata(secret.name).get("source") == variable
    return is_source and records.get_value(secret.name) != _read_variable(variable)


def _read_variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _find_declared_variable(secret: Input) -> str:
    """Return the set variable that has the publisher's name for `secret`, or "". `X-Api-Key` is also `X_API_KEY`."""
    shell_name = re.sub("[.-]", "_", secret.name).upper()
    names = [] if shell_name.startswith("PLAZA_") else [secret.name, shell_name]
    return next((name for name in names if name.isidentifier() and _read_variable(name)), "")


def _import_from_environment(resolved: ResolvedServer, secret: Input, replace_typed: bool) -> list[str]:
    """A secret from a variable is updated when the variable changes. A typed one is kept unless `replace_typed`."""
    metadata = resolved.secrets.get_metadata(secret.name)
    approved_variable = metadata.get("approved_variable", "")
    variable = secret.variable if _read_variable(secret.variable) else approved_variable
    value = _read_variable(variable)
    if not value or (metadata.get("typed") and not replace_typed) or value == resolved.secrets.get_value(secret.name):
        return []
    location = resolved.secrets.put_value(secret.name, value, approved_variable=approved_variable)
    return [f"{resolved.server.name}: read {secret.name} from {variable} and saved it in {location}."]


def _prompt_to_skip_optional(server_name: str, secrets: list[Input]) -> list[Input]:
    """Return the secrets to skip. Some servers have dozens of optional ones, so one prompt covers them all."""
    optional = [secret for secret in secrets if not secret.required]
    if len(optional) <= MAX_OPTIONAL_PROMPTS:
        return []
    names = format_names([secret.name for secret in optional])
    return [] if prompt_yes_no(f"{server_name} has optional secrets: {names}. Set any of them?") else optional


def _prompt_for_secret(resolved: ResolvedServer, secret: Input) -> list[str]:
    records, default_value = resolved.secrets, _read_variable(secret.variable)
    _print_description(resolved, secret)
    variable = "" if default_value else _find_declared_variable(secret)
    if variable and prompt_yes_no(f"  ${variable} is set. Send its value to {records.recipient}?"):
        value = _read_variable(variable)
        location = records.put_value(secret.name, value, approved_variable=variable)
    else:
        has_value = records.has_value(secret.name)
        action = f"use ${secret.variable}" if default_value else "keep the saved value" if has_value else "skip"
        unset_hint = f"; {NO_VALUE_INPUT} for none" if default_value or has_value else ""
        prompt = escape_for_terminal(f"  {secret.name} (Enter to {action}{unset_hint})")
        user_input = click.prompt(prompt, default="", show_default=False, hide_input=True, err=True).strip()
        if has_value and not (user_input or default_value):
            return []
        value = "" if user_input == NO_VALUE_INPUT else user_input or default_value
        location = records.put_value(secret.name, value, typed=bool(user_input))
    return [f"{resolved.server.name}: saved {secret.name} in {location}."] if value else []


def _print_description(resolved: ResolvedServer, secret: Input) -> None:
    requirement, spec = "requires a secret" if secret.required else "has an optional secret", resolved.launch_spec
    print_notice(f"{resolved.server.name} {requirement} for {resolved.secrets.recipient}.")
    if secret.description:
        print_notice(f"  Publisher's description: {secret.description[:300]}")
    if isinstance(spec, Command) and any(secret.variable in find_secret_variables(argument) for argument in spec.args):
        print_notice("  It is passed as a command-line argument, which other users of this computer can see.")
