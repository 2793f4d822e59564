"""Changes to profiles and their entries. Approval of catalog changes is in `approvals`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
from django.db import IntegrityError, transaction
from django.utils import timezone
from django.utils.crypto import get_random_string
from django.utils.translation import gettext as _

from marketplace.accounts.models import User
from marketplace.profiles import validators
from marketplace.profiles.exceptions import NotFoundError, ProfileError
from marketplace.profiles.models import DEFAULT_PROFILE_NAME, Profile, ProfileServer, ProfileServerQuerySet
from marketplace.profiles.pinned_releases import find_same_target, get_options, get_stored_id, select_working_option
from marketplace.profiles.services import popularity
from registry.catalog import change_log
from registry.catalog.models import Server, Snapshot
from registry.catalog.selectors import get_visible_server
from registry.hosts.connection_options import ConnectionOption, select_connection_option
from registry.hosts.messages import ConfigError, format_excerpt
from registry.hosts.names import derive_entry_key
from registry.hosts.values import Values
from registry.monitor.endpoint_specs import get_option_specs
from registry.monitor.models import Endpoint
from registry.monitor.services.endpoints import get_or_create_endpoint

MAX_PROFILES = 100
MAX_SERVERS = 1000
MAX_DISABLED_BYTES = 500_000


def get_profile(user: User, name: str) -> Profile:
    """The default profile is created on first access."""
    normalized_name = validators.normalize_profile_name(name)
    if normalized_name.isprintable() and (profile := user.profiles.filter(name=normalized_name).first()):
        return profile
    if normalized_name == DEFAULT_PROFILE_NAME:
        return user.profiles.get_or_create(name=DEFAULT_PROFILE_NAME)[0]
    names = ", ".join(sorted({DEFAULT_PROFILE_NAME, *user.profiles.values_list("name", flat=True)}))
    message = _("You have no profile named “%(name)s”. Your profiles: %(names)s.")
    raise NotFoundError(message % {"name": format_excerpt(name), "names": names})


def get_or_create_profile(user: User, name: str) -> Profile:
    with change_log.acquire_write_lock():
        try:
            return get_profile(user, name)
        except NotFoundError:
            return create_profile(user, name)


def create_profile(user: User, name: str, description: str = "", pause_when_down: bool = False) -> Profile:
    name = validators.validate_profile_name(name)
    profile = Profile(owner=user, name=name, description=description, pause_when_down=pause_when_down)
    with change_log.acquire_write_lock():  # The count and the insert must not interleave with another request's.
        get_profile(user, DEFAULT_PROFILE_NAME)
        if user.profiles.count() >= MAX_PROFILES:
            raise ProfileError(_("An account can have at most %(limit)d profiles.") % {"limit": MAX_PROFILES})
        with _require_unique_name(profile):
            profile.save()
    return profile


def update_profile(
    profile: Profile, name: str | None = None, description: str | None = None, pause_when_down: bool | None = None
) -> None:
    """Write only the fields that are not None."""
    if name is not None:
        name = validators.validate_profile_name(name)
        if profile.is_default and name != DEFAULT_PROFILE_NAME:
            raise ProfileError(_("The default profile cannot be renamed."))
    fields = {"name": name, "description": description, "pause_when_down": pause_when_down}
    changes = {field: value for field, value in fields.items() if value is not None}
    for field, value in changes.items():
        setattr(profile, field, value)
    with lock_profile(profile), _require_unique_name(profile):
        profile.save(update_fields=changes)


def delete_profile(profile: Profile) -> None:
    if profile.is_default:
        raise ProfileError(_("The default profile cannot be deleted."))
    with lock_profile(profile):
        servers = list(profile.entries.values_list("server", flat=True))
        profile.delete()
    popularity.schedule_recount(servers)


def set_sharing(profile: Profile, is_shared: bool) -> None:
    """Sharing again generates a new `share_key`, so a revoked link stays invalid."""
    with lock_profile(profile):
        profile.refresh_from_db(fields=["share_key"])
        profile.share_key = (profile.share_key or get_random_string(32)) if is_shared else None
        profile.save(update_fields=["share_key"])


def get_server(name: str) -> Server:
    """Include hidden and withdrawn servers, which a profile may still contain."""
    server = get_visible_server(name, include_withdrawn=True, include_hidden=True)
    if server is None:
        raise _build_server_not_found_error(name)
    return server


def enable_server(
    profile: Profile,
    server: Server,
    connection_id: str | None = None,
    values: Values | None = None,
    disabled_tools: Iterable[str] | None = None,
) -> tuple[ProfileServer, bool]:
    """Return the entry, and whether this call enabled it. An existing one keeps its pins and the omitted settings."""
    with lock_profile(profile):
        entry = find_stored_entry(profile, server)
        was_enabled = entry is not None and entry.disabled_at is None
        if entry is None or not was_enabled:
            entry = _activate_entry(profile, server, entry, set(profile.entries.values_list("key", flat=True)))
        if connection_id is not None or values is not None:
            configure_entry(entry, connection_id, values)
        if disabled_tools is not None:
            set_disabled_tools(entry, set(disabled_tools))
        save_entry(entry)
    if not was_enabled:
        popularity.schedule_recount([server.pk])
    return entry, not was_enabled


def add_server(user: User, profile_name: str, server: Server, **settings: Any) -> tuple[ProfileServer, bool]:
    """Like `enable_server`, but create the profile if it is missing. An error rolls that back."""
    preload_options([server])
    with change_log.acquire_write_lock():
        return enable_server(get_or_create_profile(user, profile_name), server, **settings)


def enable_with_selection(
    profile: Profile, server: Server, selected: ConnectionOption | None, values: Values
) -> tuple[ProfileServer, bool]:
    """Enable `server` with an option of its latest release. Return the entry, and False if it had stored settings."""
    preload_options([server])
    with lock_profile(profile):
        if find_stored_entry(profile, server) is None:
            option_id = selected.id if selected and not selected.error_message else None
            return enable_server(profile, server, option_id, values)
        entry, _is_added = enable_server(profile, server)
        if values:  # The install panel always has a selection, so only `values` show an intent to replace the pin.
            configure_entry(entry, _find_pinned_option_id(entry, server, selected), None)
            configure_entry(entry, None, {**entry.values, **values})
            save_entry(entry)
    return entry, False


def _find_pinned_option_id(entry: ProfileServer, server: Server, selected: ConnectionOption | None) -> str | None:
    """Return the id that `selected`, an option of the latest release, has in the pinned one. None if it is pinned."""
    if server.latest is None or selected is None:
        return None
    option = find_same_target(server.latest.document, selected.id, entry.release.document)
    if option is None:
        message = _("Not added: your saved release %(version)s lacks %(target)s. Clear the values and try again.")
        version, target = format_excerpt(entry.release.version), format_excerpt(selected.target, 200)
        raise ProfileError(message % {"version": version, "target": target})
    return None if option == entry.option else option.id


def enable_servers(user: User, profile_name: str, option_ids: Mapping[Server, str]) -> Profile:
    """Add the servers atomically, creating the profile if needed. An empty option id selects a working option."""
    preload_options(option_ids)
    with change_log.acquire_write_lock():
        profile = get_or_create_profile(user, profile_name)
        stored = {entry.server_id: entry for entry in ProfileServer.including_disabled.filter(profile=profile)}
        keys = {entry.key for entry in stored.values() if entry.disabled_at is None}
        added = [
            _activate_entry(profile, server, stored.get(server.pk), keys, option_id)
            for server, option_id in option_ids.items()
            if server.pk not in stored or stored[server.pk].disabled_at
        ]
        _assign_endpoints(added)
        for restored in (entry for entry in added if entry.pk):
            restored.save()
        ProfileServer.objects.bulk_create([entry for entry in added if not entry.pk])
    popularity.schedule_recount([entry.server_id for entry in added])
    return profile


def disable_server(profile: Profile, server: Server) -> None:
    """Preserve the entry's pins and settings for `enable_server`."""
    now = timezone.now()
    with lock_profile(profile):
        if profile.entries.filter(server=server).update(disabled_at=now, changed_at=now, endpoint=None):
            oldest = get_disabled_entries(profile).order_by("-disabled_at").values_list("pk", flat=True)[MAX_SERVERS:]
            ProfileServer.including_disabled.filter(pk__in=list(oldest)).delete()
            popularity.schedule_recount([server.pk])


def remove_server(profile: Profile, server: Server) -> None:
    """Delete the entry of `server` with its pins and settings, whether it is enabled or not."""
    with lock_profile(profile):
        ProfileServer.including_disabled.filter(profile=profile, server=server).delete()
    popularity.schedule_recount([server.pk])


def find_stored_entry(profile: Profile, server: Server) -> ProfileServer | None:
    return ProfileServer.including_disabled.filter(profile=profile, server=server).select_related("release").first()


def get_disabled_entries(profile: Profile) -> ProfileServerQuerySet:
    return ProfileServer.including_disabled.filter(profile=profile, disabled_at__isnull=False)


def copy_profile(source: Profile, user: User, name: str) -> Profile:
    """Copy the pins and disabled tools. `values` are not copied: they contain the owner's paths and account names."""
    pin_fields = ("server_id", "key", "release_id", "connection_id", "endpoint_id", "snapshot_id", "is_imported")
    fields = (*pin_fields, "disabled_tools_json", "disables_new_tools")
    with change_log.acquire_write_lock():
        profile = create_profile(user, name, source.description, source.pause_when_down)
        rows = source.entries.exclude_blocked().values(*fields)
        copies = ProfileServer.objects.bulk_create(ProfileServer(profile=profile, **row) for row in rows)
    popularity.schedule_recount([entry.server_id for entry in copies])
    return profile


@contextmanager
def lock_profile(profile: Profile) -> Iterator[None]:
    """Serialize changes to `profile`. This is the monitor's lock, so no endpoint is deleted while being pinned."""
    with change_log.acquire_write_lock():
        if not Profile.objects.filter(pk=profile.pk).exists():
            raise NotFoundError(_("This profile was deleted."))
        yield


def preload_options(servers: Iterable[Server]) -> None:
    """Parse the latest releases before the write lock is acquired. A large one takes most of a second."""
    for server in servers:
        if server.latest:
            get_options(server.latest.document)


def save_entry(entry: ProfileServer) -> None:
    """Save `entry` with the endpoint of its release and option. Call it inside `lock_profile`."""
    _assign_endpoints([entry])
    entry.save()


def _assign_endpoints(entries: Sequence[ProfileServer]) -> None:
    rows = Endpoint.objects.filter(server__in=[entry.server_id for entry in entries])
    stored = {(endpoint.server_id, endpoint.key): endpoint for endpoint in rows}
    for entry in entries:
        entry.endpoint = None
        if entry.disabled_at is None and (option := entry.option):
            key = get_option_specs(entry.release.data, [option])[option.id].key
            entry.endpoint = stored.get((entry.server_id, key)) or get_or_create_endpoint(entry.release, option)


def pin_snapshot(entry: ProfileServer, snapshot: Snapshot | None) -> None:
    """Set `entry.snapshot`, and disable the tools that it adds if `entry.disables_new_tools`. The caller saves."""
    known_names = entry.tool_names if entry.disables_new_tools else None
    entry.snapshot = snapshot
    if known_names is not None:
        entry.disabled_tools_json = _serialize_tool_names({*entry.disabled_tools, *(entry.tool_names - known_names)})


def _activate_entry(
    profile: Profile, server: Server, disabled: ProfileServer | None, keys: set[str], option_id: str = ""
) -> ProfileServer:
    """Return `disabled` restored, or else a new entry, unsaved. Its key is added to `keys`."""
    if not server.is_visible or server.latest is None:
        raise _build_server_not_found_error(server.name)
    if len(keys) >= MAX_SERVERS:
        raise ProfileError(_("A profile can have at most %(limit)d servers.") % {"limit": MAX_SERVERS})
    entry = disabled or ProfileServer(profile=profile, server=server, release=server.latest)
    if not disabled:
        entry.snapshot_id, entry.is_imported = server.snapshot_id, bool(server.snapshot_source)
        entry.connection_id = option_id or _select_default_id(entry)
    if not entry.key or entry.key in keys:
        entry.key = derive_entry_key(server.name, keys)
    keys.add(entry.key)
    entry.enabled_at, entry.disabled_at = timezone.now(), None
    return entry


def _select_default_id(entry: ProfileServer) -> str:
    return get_stored_id(entry.release.document, select_working_option(entry.server, entry.release))


def configure_entry(entry: ProfileServer, option_id: str | None, values: Values | None) -> None:
    """Set the option and the values, unsaved. None keeps the option, or the values that apply to it."""
    if option_id is not None and option_id != entry.connection_id:
        entry.connection_id = option_id or _select_default_id(entry)
    stored = validators.get_applicable_values(entry.option, entry.values)
    entry.values = stored if values is None else validators.normalize_values(values)
    if option_id or entry.values:
        try:
            option = select_connection_option(get_options(entry.release.document), entry.connection_id)
        except ConfigError as error:
            raise ProfileError(error.message.translate(_)) from None
        validators.validate_values(option, entry.values, stored)


def set_disabled_tools(entry: ProfileServer, names: set[str]) -> None:
    """Disabling every tool also disables future ones, until every tool is enabled again."""
    text = _serialize_tool_names(names)
    if len(text) > max(MAX_DISABLED_BYTES, len(entry.disabled_tools_json)):  # `pin_snapshot` may exceed the limit.
        raise ProfileError(_("The names of the disabled tools exceed %(limit)d bytes.") % {"limit": MAX_DISABLED_BYTES})
    tool_names = entry.tool_names if text != entry.disabled_tools_json else set()
    if tool_names & names != tool_names & set(entry.disabled_tools):
        entry.disables_new_tools = tool_names <= names or (entry.disables_new_tools and bool(tool_names & names))
    entry.disabled_tools_json = text


def _serialize_tool_names(names: Collection[str]) -> str:
    return orjson.dumps(sorted(names)).decode()


def _build_server_not_found_error(name: str) -> NotFoundError:
    return NotFoundError(_("The catalog has no server named “%(name)s”.") % {"name": name[:200]})


@contextmanager
def _require_unique_name(profile: Profile) -> Iterator[None]:
    try:
        with transaction.atomic():
            yield
    except IntegrityError:
        raise ProfileError(_("You already have a profile named “%(name)s”.") % {"name": profile.name}) from None
