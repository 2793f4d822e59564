"""Decides which input values the site may store. All others stay on the user's computer.

No list of secret names is complete, so a value is private unless both it and its input look harmless.
"""

import re

from registry.hosts.inputs import has_secret_suffix, split_name
from registry.hosts.launch_specs import Input
from registry.hosts.values import Value, split_value

_PATH_WORDS = "path|dir|directory|directories|folder|root|file|filename|home|vault"
# The last word in the name of a harmless setting.
_SETTING_SUFFIX = re.compile(
    rf"({_PATH_WORDS}|(base)?ur[il]|endpoint|host|hostname|domain|subdomain"
    r"|ip|address|fqdn|port|region|zone|location|instance|cluster|namespace|site|server|network|env|environment|stage"
    r"|id|name|slug|user|username|email|owner|org|organi[sz]ation|team|account|company|tenant|workspace|project|repo|repository|branch"
    r"|db|database|schema|table|bucket|collection|index|mode|type|level|format|provider|model|version|transport"
    r"|language|lang|locale|timezone|tz|currency|unit|timeout|limit|size|tool|toolset)s?"
)
_PATH_NAME = re.compile(rf"({_PATH_WORDS})s?")
# The patterns for values are also applied by the install panel, so they must be valid in JavaScript.
_COMMON_PATH_START = r"/(?:home|Users|root|tmp|var|opt|srv|mnt|media|data|Volumes)/|(?:~|\.\.?|[A-Za-z]:)[/\\]|\\\\"
_WORDS = r"(?:[A-Z]?[a-z]{2,}(?![a-z])|[A-Z]{2,}(?![a-z]|[A-Z](?![a-z])))*"
_CONSONANTS = r"(?:[b-df-hj-np-tv-xz]{6}|[B-DF-HJ-NP-TV-XZ]{6})"
_SECRET_VALUE = "|".join(
    (
        r"[=?{\n]",  # a query, or another list of settings
        r":(?://)?[^/\\:]*@",  # a password before a host
        r"[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-|[A-Za-z\d]{32}",
        r"(?<![A-Za-z\d])(?:[spr]k_(?:live|test)_|gh[opsur]_|github_pat_|glpat-|xox[abps]-|A[KS]IA[A-Z\d]{16})",
        # A long run of letters and digits, unless it reads as words and a number, such as john1990smith.
        r"(?<![A-Za-z\d])(?=[A-Za-z\d]{20}|(?=[A-Za-z\d]{12})[A-Za-z\d]*\d[A-Za-z])"
        rf"(?:(?=[A-Za-z\d]*{_CONSONANTS})|(?!{_WORDS}\d{{0,8}}{_WORDS}(?![A-Za-z\d])))",
    )
)
_SENSITIVE_WORD = re.compile(r"auth|credentials?|key|password|pin|secret|session|token|webhook")


def is_setting(item: Input) -> bool:
    """Return True if the site may show a form field for `item`."""
    if item.secret:
        return False
    if item.allowed_values or item.format == "filepath":
        return True
    words = split_name(item.name)
    is_sensitive = any(map(_SENSITIVE_WORD.fullmatch, words)) and words[-1] not in ("path", "file", "dir")
    if is_sensitive or has_secret_suffix(item.name):
        return False
    return item.format == "number" or bool(item.default or _SETTING_SUFFIX.fullmatch(words[-1]))


def get_private_value_pattern(item: Input) -> str:
    """Return a regular expression that matches each value of the setting `item` that may contain a secret."""
    words = split_name(item.name)
    has_path_name = _PATH_NAME.fullmatch(words[-1]) and not any(map(_SENSITIVE_WORD.fullmatch, words))
    # A base64 key can start with a slash. A path may contain anything else: a hash, a UUID, `year=2027`.
    path_start = f"/(?!/)|{_COMMON_PATH_START}" if has_path_name or item.format == "filepath" else _COMMON_PATH_START
    return rf"^(?!(?:{path_start})[^?\n]*$)[\s\S]*?(?:{_SECRET_VALUE})"


def can_store_value(item: Input, value: Value) -> bool:
    custom_values = set(split_value(value)) - {*item.allowed_values, item.default}
    pattern = get_private_value_pattern(item)
    return is_setting(item) and not any(re.search(pattern, text, re.ASCII) for text in custom_values)
