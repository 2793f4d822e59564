"""Builds the command or URL of a profile's server, with that server's secrets and no others."""

import os
import shutil
from collections.abc import Mapping

from marketplace.client.data_directory import prepare_data_directory
from marketplace.client.environment import build_package_environment, restore_environment
from marketplace.client.exceptions import ClientError
from marketplace.client.input_values import ServerInputs, format_missing_values
from marketplace.client.profile import ProfileServer
from marketplace.client.recipients import RecipientStore
from marketplace.client.secret_store import SecretStore
from marketplace.client.secret_upgrade import bind_released_secrets
from marketplace.client.state_directory import StateDirectory
from marketplace.client.suggestions import CommandFormatter
from marketplace.client.terminal import print_notice
from registry.hosts.launch_specs import Command, Input, LaunchSpec
from registry.hosts.messages import ConfigError


def build_launch_spec(server: ProfileServer, store: SecretStore) -> LaunchSpec:
    """Return the approved command or URL. It contains the real secrets, so it must not be printed."""
    if server.pause_reason:
        raise ClientError(f"{server.name} is paused. {server.pause_reason}")
    commands = CommandFormatter(store.state_directory, store.site_url, server.profile)
    try:
        inputs = ServerInputs(server, store)
        option, values = inputs.option, inputs.get_values()
        values |= {item.name: _get_secret(item, inputs.secrets) for item in option.inputs if item.secret}
        for item in option.find_missing_inputs(values):
            records = inputs.secrets if item.secret else inputs.local_values
            if records.get_previous_recipient(item.name):
                hint = commands.format_reuse_hint(server.key)
                raise ClientError(f"{server.name} cannot be started. {records.describe_change(item.name)} {hint}")
            if item.secret:
                raise ClientError(
                    f"{server.name} requires the secret {item.name}. "
                    f"Run {commands.format_sync('--ask', server.key)} in a terminal, or set {item.variable}."
                )
        if names := option.find_missing_settings(values):
            raise ClientError(f"{server.name} cannot be started. {format_missing_values(server, names, commands)}")
        launch_spec = option.build_launch_spec(values)
    except ConfigError as error:
        raise ClientError(f"{server.name} cannot be started. {error}") from None
    for note in prepare_data_directory(store.state_directory, server.name, option, values):
        print_notice(note)
    return launch_spec


def _get_secret(secret: Input, secrets: RecipientStore) -> str:
    """`secret.variable` is not consent to a new recipient, because the host's environment predates the change."""
    if secrets.get_previous_recipient(secret.name):
        return ""
    return secrets.get_value(secret.name) or os.environ.get(secret.variable, "").strip()


def prepare_process(state_directory: StateDirectory) -> None:
    """Call this first in a process that a host starts, before it fetches a profile or opens a connection."""
    restore_environment(state_directory)
    bind_released_secrets(state_directory)


def resolve_command(command: Command, state_directory: StateDirectory) -> tuple[list[str], Mapping[str, str]]:
    """Return the argv, with the executable's full path, and the complete environment of a server process."""
    env = build_package_environment(state_directory, command.command)
    if executable := shutil.which(command.command, path=env["PATH"]):
        return [executable, *command.args], env | command.env
    raise ClientError(f"{command.command} is not installed or not on PATH. Install it, and sync again if PATH changed.")
