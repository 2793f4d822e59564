"""The status of each connection option, and the option that a new config or pin should use."""

from collections.abc import Mapping, Sequence

from registry.analysis.items import get_objects
from registry.catalog.models import Server
from registry.hosts.connection_options import ConnectionOption, select_connection_option
from registry.monitor import endpoint_specs
from registry.monitor.endpoint_specs import MAX_MONITORED_PER_KIND, EndpointSpec
from registry.monitor.models import Endpoint
from registry.monitor.state_machine import OPTION_RANK_BY_STATUS
from registry.protocol.json_types import Json
from registry.protocol.messages import MessageCode

MAX_LISTED_PER_KIND = 100
NOT_MONITORED_MESSAGE = MessageCode.NOT_MONITORED()


def get_option_endpoints(
    server: Server, options: list[ConnectionOption], document: Json | None = None
) -> dict[str, Endpoint]:
    """Return the endpoint of each of `options` by option id, in one query. `document` defaults to the latest release's.

    An option without a row gets an unsaved endpoint with the status `unknown`.
    """
    stored = {endpoint.key: endpoint for endpoint in Endpoint.objects.filter(server=server.pk)}
    return {
        option_id: stored.get(spec.key) or _build_unmonitored_endpoint(spec)
        for option_id, spec in endpoint_specs.get_option_specs(document or server.document, options).items()
    }


def get_unmonitored_endpoints(server: Server, monitored: Sequence[Endpoint]) -> list[Endpoint]:
    """Return an unsaved endpoint for each that the latest release declares beyond `MAX_MONITORED_PER_KIND`.

    Only the first `MAX_LISTED_PER_KIND` declarations are read.
    """
    if len(monitored) < MAX_MONITORED_PER_KIND:
        return []
    document = {key: get_objects(server.document, key)[:MAX_LISTED_PER_KIND] for key in ("remotes", "packages")}
    return [
        _build_unmonitored_endpoint(spec)
        for specs in endpoint_specs.parse_endpoint_specs(document).values()
        for spec in list(specs.values())[MAX_MONITORED_PER_KIND:]
    ]


def _build_unmonitored_endpoint(spec: EndpointSpec) -> Endpoint:
    return Endpoint(**spec.key._asdict(), error_code="not_monitored", error_message=NOT_MONITORED_MESSAGE)


def select_default_option(options: list[ConnectionOption], endpoints: Mapping[str, Endpoint]) -> ConnectionOption:
    """Return the first usable option with the best status. Raise `ConfigError` if `options` is empty."""
    ranks = {option.id: OPTION_RANK_BY_STATUS[endpoints[option.id].status] for option in options}
    return select_connection_option(sorted(options, key=lambda option: (bool(option.error_message), ranks[option.id])))
