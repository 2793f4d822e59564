"""Server names, such as `io.github.acme/weather`."""

import re

NAME_PATTERN = re.compile(r"[a-zA-Z0-9.-]+/[a-zA-Z0-9._-]+")
MAX_LENGTH = 200
CONFUSABLE_CHARACTERS = str.maketrans("il0", "11o", "._-")
GENERIC_WORDS = {"mcp", "server", "servers", "remote", "official"}  # These do not distinguish one server from another.
HOSTING_LABELS = {"io", "com", "github", "gitlab", "user"}


def is_valid_name(name: str) -> bool:
    # A browser resolves the path segments `.` and `..`, so a server with such a name would have no page.
    has_dot_segment = not all(segment.strip(".") for segment in name.split("/"))
    return len(name) <= MAX_LENGTH and bool(NAME_PATTERN.fullmatch(name)) and not has_dot_segment


def get_namespace(name: str) -> str:
    return name.partition("/")[0]


def get_enclosing_namespaces(namespace: str) -> list[str]:
    """Return the parents of `namespace` and then itself, in lowercase: `com`, `com.example`, `com.example.api`."""
    labels = namespace.lower().split(".")
    return [".".join(labels[: count + 1]) for count in range(len(labels))]


def normalize_confusables(name: str) -> str:
    """Return the same string for names that are visually confusable."""
    return name.lower().translate(CONFUSABLE_CHARACTERS).replace("rn", "m").replace("vv", "w")


def derive_title(name: str) -> str:
    """Return the short name, or the publisher if the short name is generic, such as `mcp-server`."""
    namespace, _, short_name = name.partition("/")
    if set(re.split(r"[._-]+", short_name.lower())) - GENERIC_WORDS:
        return short_name
    return next((label for label in namespace.split(".")[1:] if label and label not in HOSTING_LABELS), namespace)
