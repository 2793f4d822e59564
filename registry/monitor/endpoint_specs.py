"""The endpoints that a server.json declares. It uses no model, so data migrations may import it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from registry.hosts.connection_options import ConnectionOption, list_connection_options
from registry.hosts.values import coerce_objects, coerce_text
from registry.monitor import addresses
from registry.protocol.json_types import Json
from registry.sandbox.packages import get_unsupported_message
from registry.text import to_single_line

MAX_MONITORED_PER_KIND = 20


class EndpointKey(NamedTuple):
    """Identifies an endpoint within its server. The fields are columns of `Endpoint`."""

    kind: str
    address: str
    package_version: str = ""


@dataclass(frozen=True, slots=True)
class EndpointSpec:
    key: EndpointKey
    transport: str = ""
    package: str = ""
    declaration: Json = field(default_factory=dict)  # Its item of `remotes` or `packages`.

    @property
    def requires_secret(self) -> bool:
        (option,) = list_connection_options({f"{self.key.kind}s": [self.declaration]})
        return any(item.required and item.secret for item in option.inputs)


def parse_endpoint_specs(document: Json) -> dict[str, dict[str, EndpointSpec]]:
    """Return the specs of `document` by kind and then by address, in the declared order."""
    remotes: dict[str, EndpointSpec] = {}
    for remote in coerce_objects(document.get("remotes")):
        address = addresses.normalize_address(coerce_text(remote.get("url")))
        transport = "sse" if remote.get("type") == "sse" else "streamable-http"
        remotes.setdefault(address, EndpointSpec(EndpointKey("remote", address), transport, declaration=remote))
    packages = {}
    for address, package in get_packages_by_address(document).items():
        key = EndpointKey("package", address, get_package_version(package))
        packages[address] = EndpointSpec(key, package=orjson.dumps(package).decode(), declaration=package)
    return {"remote": remotes, "package": packages}


def get_packages_by_address(document: Json) -> dict[str, Json]:
    packages: dict[str, Json] = {}
    for package in coerce_objects(document.get("packages")):
        registry_type, identifier = coerce_text(package.get("registryType")), coerce_text(package.get("identifier"))
        address = addresses.build_package_address(registry_type, identifier)
        # A package may be listed once for each transport, of which the sandbox runs one.
        if address not in packages or get_unsupported_message(packages[address]):
            packages[address] = package
    return packages


def get_package_version(package: Json) -> str:
    return to_single_line(coerce_text(package.get("version")))[:255]


def get_option_specs(document: Json, options: list[ConnectionOption]) -> dict[str, EndpointSpec]:
    """Return the spec of each connection option of `document`, by option id."""
    declared = parse_endpoint_specs(document)
    specs = {}
    for option in options:
        if option.kind == "remote":
            key = EndpointKey("remote", addresses.normalize_address(option.target))
        else:
            key = EndpointKey("package", addresses.build_package_address(option.kind, option.target))
        # `option.kind` is a slug, so it does not match a malformed `registryType`.
        specs[option.id] = declared[key.kind].get(key.address) or EndpointSpec(key, package="{}")
    return specs
