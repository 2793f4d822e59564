from django.urls.converters import StringConverter

from registry.catalog import names


class ServerNameConverter(StringConverter):
    """`namespace/name`. Django routes on the decoded path, so `%2F` matches too."""

    regex = names.NAME_PATTERN.pattern
