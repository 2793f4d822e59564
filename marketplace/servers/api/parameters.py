"""OpenAPI descriptions of the query parameters and response headers that no serializer declares."""

from functools import partial

from drf_spectacular.utils import OpenApiParameter

from registry.hosts.loader import load_hosts
from registry.search.query import FILTERS, MAX_PAGE_SIZE, SORTS

_FILTER_DESCRIPTIONS = {
    "category": "Like every filter, it can be repeated or list several values separated by commas.",
    "status": "With `q` and no status, servers that have been down for a day or have no endpoint are excluded.",
    "where": "Where the server runs.",
    "auth": "Whether the server requires credentials.",
    "package": "The package type.",
    "has": "The server must have all of these capabilities.",
}
SEARCH_PARAMETERS = [
    OpenApiParameter("q", description="A name, a keyword or a task description. There is no query syntax."),
    *(
        OpenApiParameter(name, many=True, enum=[*values, "all"], description=_FILTER_DESCRIPTIONS[name])
        for name, values in FILTERS.items()
    ),
    OpenApiParameter("namespace", description="A publisher's namespace, such as `io.github.github`."),
    OpenApiParameter("max_tokens", int, description="The maximum token cost of a server's tool definitions."),
    OpenApiParameter("sort", enum=list(SORTS)),
    OpenApiParameter("copies", enum=["fold", "show"], description="`fold`, the default, collapses near-duplicates."),
    OpenApiParameter("limit", int, description=f"The page size. Default: 30. Maximum: {MAX_PAGE_SIZE}."),
    OpenApiParameter("offset", int, description="The number of results to skip."),
    OpenApiParameter("cursor", description="Taken from the `next` URL of the previous page."),
]

_response_header = partial(OpenApiParameter, location=OpenApiParameter.HEADER, response=[200])
CONFIG_PARAMETERS = [
    OpenApiParameter("host", required=True, enum=list(load_hosts())),
    OpenApiParameter("way", description="A connection option, such as `sse` or `npm`. Default: the best by status."),
    _response_header("Plaza-Way", description="The connection option that was used."),
    _response_header("Plaza-Status", description="The status of its endpoint."),
    _response_header("Plaza-Note", description="Further steps, such as a command to run first. Percent-encoded."),
]
