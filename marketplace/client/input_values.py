"""The values of a server's inputs. A value that may be a secret is stored locally and never sent to the site."""

import json
from collections.abc import Container
from dataclasses import replace

import click

from marketplace.client.api_client import SiteClient
from marketplace.client.data_directory import resolve_data_paths
from marketplace.client.exceptions import ClientError
from marketplace.client.profile import ProfileServer
from marketplace.client.recipients import RecipientStore, get_recipient
from marketplace.client.secret_store import SecretStore
from marketplace.client.suggestions import CommandFormatter
from marketplace.client.terminal import print_notice
from registry.hosts.connection_options import find_connection_option
from registry.hosts.launch_specs import Input
from registry.hosts.messages import ConfigError
from registry.hosts.secret_detection import can_store_value
from registry.hosts.values import Value, Values, join_values, split_value
from registry.text import escape_for_terminal

VALUE_PREFIX = "value/"


class ServerInputs:
    """The values and secrets of `server`. Raises ConfigError if its connection option does not exist."""

    def __init__(self, server: ProfileServer, store: SecretStore) -> None:
        self.server, self.store = server, store
        self.option = option = find_connection_option(server.document, server.connection_id)
        # Values belong to one profile, as on the site. Secrets are shared by all profiles.
        self.local_values = RecipientStore(
            store, server.name, _get_value_prefix(server), lambda: get_recipient(option, self.get_site_values())
        )
        self.secrets = RecipientStore(
            store, server.name, "", lambda: get_recipient(option, self.get_values() if option.remote_template else {})
        )

    def get_site_values(self) -> dict[str, Value]:
        names = (item.name for item in self.option.inputs if not item.secret)
        return {name: join_values(split_value(self.server.values.get(name))) for name in names}

    def list_local_inputs(self) -> list[Input]:
        return [item for item in self.option.inputs if not item.secret and self.local_values.has_value(item.name)]

    def get_values(self, *, mask_local: bool = False) -> dict[str, Value]:
        """With `mask_local`, placeholders replace the local values, so that the result can be printed or written."""
        values = self.get_site_values()
        for item in self.list_local_inputs():
            values[item.name] = item.placeholder_token if mask_local else self._read_local_value(item.name)
        return resolve_data_paths(self.store.state_directory, self.server.name, self.option, values)

    def _read_local_value(self, name: str) -> Value:
        text = self.local_values.get_value(name)
        return json.loads(text) if text and self.local_values.get_metadata(name).get("is_list") else text


def prompt_for_values(server: ProfileServer, store: SecretStore, excluded_names: Container[str] = ()) -> dict[str, str]:
    """Prompt for each required value that is missing and is not a secret."""
    try:
        inputs = ServerInputs(server, store)
    except ConfigError:
        return {}
    missing_inputs = inputs.option.find_missing_inputs(inputs.get_values(mask_local=True))
    items = [item for item in missing_inputs if not item.secret and item.name not in excluded_names]
    return {item.name: value for item in items if (value := _prompt_for_value(server, item))}


def set_values(site: SiteClient, store: SecretStore, server: ProfileServer, new_values: Values) -> list[str]:
    """Store each value on the site or locally, and return a note for each local one. An empty value unsets an input."""
    try:
        inputs = ServerInputs(server, store)
        new_values = _validate_values(inputs, new_values)
    except ConfigError as error:
        raise ClientError(str(error)) from None
    items = {item.name: item for item in inputs.option.inputs}
    # Plaza 0.1.0 stored some values on the site that `can_store_value` rejects. They move to the local store too.
    values = {name: value for name, value in (inputs.get_site_values() | new_values).items() if value}
    private_values = {name: value for name, value in values.items() if not can_store_value(items[name], value)}
    public_values = {name: value for name, value in values.items() if name not in private_values}
    local_values, notes = ServerInputs(replace(server, values=public_values), store).local_values, []
    # Before the site's copy is replaced, so that a keyring failure loses nothing.
    for name, value in private_values.items():
        is_list = isinstance(value, list)
        location = local_values.put_value(name, json.dumps(value) if is_list else str(value), is_list=is_list)
        notes.append(f"{server.name}: {name} may be a secret, so it was saved in {location} instead of on the site.")
    site.put_profile_server(server.profile, server.name, {"values": public_values})
    for name in new_values.keys() - private_values.keys():
        local_values.delete_values(name)
    return notes


def delete_local_values(server: ProfileServer, store: SecretStore) -> bool:
    """Return whether `server` had any."""
    prefix = _get_value_prefix(server)
    names = [name for owner, name in store.list_records() if owner == server.name and name.startswith(prefix)]
    for name in names:
        store.delete_record(server.name, name)
    return bool(names)


def format_missing_values(server: ProfileServer, names: list[str], commands: CommandFormatter) -> str:
    options = (argument for name in names for argument in ("--set", f"{name}=VALUE"))
    command = commands.format_command("add", *options, operand=server.name)
    return f"A required value is missing. Replace VALUE and run {command}."


def _prompt_for_value(server: ProfileServer, item: Input) -> str:
    example = item.placeholder and f"({item.placeholder[:100]})"
    print_notice(" ".join(filter(None, [f"{server.name} requires a value.", item.description[:300], example])))
    value_type = click.Choice([*item.allowed_values, ""]) if item.allowed_values else None
    prompt = escape_for_terminal(f"  {item.name} ({', '.join([*item.allowed_values, 'Enter to skip'])})")
    return click.prompt(prompt, "", type=value_type, show_default=False, show_choices=False, err=True).strip()


def _validate_values(inputs: ServerInputs, new_values: Values) -> dict[str, Value]:
    """Return `new_values` in their stored form."""
    items, values = {item.name: item for item in inputs.option.inputs}, {}
    for name, value in new_values.items():
        texts = [value] if isinstance(value, str) else value
        values[name] = join_values([text.strip() for text in texts])
        if name in items and len(texts) > 1 and not items[name].is_repeated:
            raise ClientError(f"{name} takes one value, but {len(texts)} were given.")
    inputs.option.build_partial_launch_spec(inputs.get_site_values() | values)
    for name in new_values:
        if name not in items:
            valid_names = ", ".join(inputs.get_site_values()) or "none"
            raise ClientError(f"{inputs.server.name} has no input named {name}. Available inputs: {valid_names}.")
        if items[name].secret:
            raise ClientError(f"{name} is a secret and cannot be set on the command line. Sync will prompt for it.")
    inputs.option.validate_values(values)
    return values


def _get_value_prefix(server: ProfileServer) -> str:
    return f"{VALUE_PREFIX}{server.profile}/"
