"""Validation of profile names, and of the input values that the site stores for an entry."""

import re
import unicodedata

from django.utils.translation import gettext as _

from marketplace.profiles.exceptions import ProfileError
from registry.hosts.connection_options import ConnectionOption
from registry.hosts.launch_specs import Input
from registry.hosts.messages import ConfigError, format_excerpt
from registry.hosts.secret_detection import can_store_value
from registry.hosts.values import Value, Values, join_values, split_value

MAX_NAME_LENGTH = 40
MAX_VALUE_LENGTH = 4000
MAX_VALUE_COUNT = 100


def normalize_profile_name(text: str) -> str:
    """`My Work` is `my-work`. Only case, spacing and Unicode form change, so distinct names stay distinct."""
    return re.sub(r"[-\s]+", "-", unicodedata.normalize("NFKC", text).lower().strip())


def validate_profile_name(text: str) -> str:
    """Return the stored form of `text`, or raise `ProfileError`."""
    name = normalize_profile_name(text)
    if invalid := next((char for char in name if char not in "-_" and unicodedata.category(char)[0] not in "LMN"), ""):
        message = _("A profile’s name cannot contain “%(character)s”. Use letters, digits and hyphens.")
        raise ProfileError(message % {"character": format_excerpt(invalid)})
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ProfileError(_("A profile’s name must have 1 to %(limit)d characters.") % {"limit": MAX_NAME_LENGTH})
    if not name[0].isalnum() or name[-1] in "-_":
        raise ProfileError(_("A profile’s name must start and end with a letter or a digit."))
    return name


def get_applicable_values(option: ConnectionOption | None, values: Values) -> dict[str, Value]:
    """Return the `values` that `option` accepts and does not treat as secrets."""
    return {
        item.name: values[item.name]
        for item in (option.inputs if option else ())
        if (texts := split_value(values.get(item.name)))
        and not item.secret
        and (item.is_repeated or len(texts) == 1)
        and set(texts) <= set(item.choices or texts)
    }


def normalize_values(values: Values) -> dict[str, Value]:
    """Strip surrounding whitespace, and omit empty values."""
    stripped = {name: join_values([text.strip() for text in split_value(value)]) for name, value in values.items()}
    return {name: value for name, value in stripped.items() if value}


def validate_values(option: ConnectionOption, values: Values, stored: Values) -> None:
    """Raise `ProfileError` unless the site may store `values`. A value equal to the `stored` one stays allowed."""
    inputs = {item.name: item for item in option.inputs}
    for name, value in values.items():
        if stored.get(name) != value and (message := _get_value_error(inputs.get(name), value)):
            limits = {"length": MAX_VALUE_LENGTH, "count": MAX_VALUE_COUNT}
            raise ProfileError(message % {"name": format_excerpt(name), **limits})
    try:
        option.validate_values(values)
        option.build_partial_launch_spec(values)
    except ConfigError as error:
        raise ProfileError(error.message.translate(_)) from None


def _get_value_error(item: Input | None, value: Value) -> str:
    texts = split_value(value)
    if item is None:
        return _("This server has no input named “%(name)s”.")
    if item.secret:
        return _("%(name)s is a secret, which the site does not store. The CLI prompts for it when you sync.")
    if len(texts) > MAX_VALUE_COUNT:
        return _("%(name)s has more than %(count)d values.")
    if any(len(text) > MAX_VALUE_LENGTH for text in texts):
        return _("The value of %(name)s is longer than %(length)d characters.")
    if not can_store_value(item, value):
        return _("%(name)s may contain a secret, which the site does not store. Set it on your computer instead.")
    return ""
