"""Derives the publisher and the product from a server name. Does not import Django."""

from registry.search.tokenizer import BOILERPLATE, split_identifier, split_words

_CODE_HOSTS = ("io.github.", "io.gitlab.", "user.")
# Second-level labels under which country domains are registered, as in `uk.co.acme`.
_SECOND_LEVEL_LABELS = frozenset({"ac", "co", "com", "edu", "gov", "net", "org"})
# Affixes that companies add when their name is already registered.
_PREFIXES = ("get", "try", "use", "make", "with")
_SUFFIXES = ("hq", "inc", "labs", "io", "ai", "app", "dev", "js", "com", "org", "oss", "db", "official", "mcp")
_OWN_SUBDOMAINS = frozenset({"ai", "api", "app", "cloud", "developer", "developers", "docs", "mcp", "www"})
_GENERIC_WORDS = BOILERPLATE | {"official", "remote", "the", "for"}


def get_account(name: str) -> str:
    """Return the verified part of the namespace: an account on a code host, or a registered domain."""
    namespace = name.partition("/")[0].lower()
    labels = namespace.split(".")
    if namespace.startswith(_CODE_HOSTS):
        return namespace
    return ".".join(labels[: 3 if len(labels) > 2 and len(labels[0]) == 2 and labels[1] in _SECOND_LEVEL_LABELS else 2])


def get_publisher(name: str) -> str:
    """Return `acme` for `com.acme.api/weather` and for `io.github.acme/weather`."""
    return get_account(name).rpartition(".")[2]


def is_tenant_subdomain(name: str) -> bool:
    """Return True if the namespace may belong to a customer of a hosting service, such as `app.vercel.my-demo`."""
    labels = name.partition("/")[0].lower().split(".")[get_account(name).count(".") + 1 :]
    return not set(labels) <= _OWN_SUBDOMAINS


def get_brand_variants(name: str) -> list[str]:
    """Return the publisher's name without a common affix: `acme` for `getacme` or `acme-labs`."""
    publisher = normalize_product_name(get_publisher(name))
    variants = [*map(publisher.removeprefix, _PREFIXES), *map(publisher.removesuffix, _SUFFIXES)]
    return [brand for brand in dict.fromkeys(variants) if len(brand) > 2 and brand != publisher]


def normalize_product_name(text: str) -> str:
    """Remove spaces and generic words: `googlemaps` for `Google Maps MCP Server`."""
    joined = "".join(word for word in split_words(text) if word not in _GENERIC_WORDS)
    return joined.removesuffix("mcpserver").removesuffix("mcp")


def get_display_name(name: str, title: str) -> str:
    short_name = name.partition("/")[2]
    candidates = (title if title != short_name else "", *map(split_identifier, (short_name, get_publisher(name))))
    return next(filter(None, map(remove_generic_words, candidates)), name)


def remove_generic_words(text: str) -> str:
    return " ".join(word for word in text.split() if word.lower() not in _GENERIC_WORDS)


def get_searchable_name(name: str) -> str:
    """Return `name` without the labels that thousands of names share, such as `io.github` and `com`."""
    namespace, _, short_name = name.partition("/")
    return " ".join([*namespace.split(".")[get_account(name).count(".") :], short_name])
