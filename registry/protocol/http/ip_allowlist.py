"""The IP addresses that the site may connect to. `connector` checks them as each socket opens."""

from dataclasses import dataclass, replace
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

SETTING_NAME = "PLAZA_ALLOWED_NETWORKS"

IpAddress = IPv4Address | IPv6Address
IpNetwork = IPv4Network | IPv6Network

NAT64 = IPv6Network("64:ff9b::/96")
GLOBAL_UNICAST = IPv6Network("2000::/3")
# Ranges without public servers that `is_global` accepts on some or all Python versions.
NON_PUBLIC_NETWORKS = (
    ip_network("168.63.129.16/32"),  # Azure's host agent
    ip_network("192.0.0.0/24"),  # protocol assignments
    ip_network("192.88.99.0/24"),  # 6to4 relays
    ip_network("224.0.0.0/4"),  # multicast
    ip_network("2001::/23"),  # protocol assignments, Teredo among them
    ip_network("2002::/16"),  # 6to4, which wraps any IPv4 address
    ip_network("3fff::/20"),  # documentation
)


@lru_cache(maxsize=4096)
def parse_address(text: str) -> IpAddress:
    address = ip_address(text)
    return getattr(address, "ipv4_mapped", None) or address


@lru_cache(maxsize=4096)
def is_public_address(address: IpAddress) -> bool:
    if address in NAT64:
        return is_public_address(IPv4Address(address.packed[-4:]))
    if address.version == 6 and address not in GLOBAL_UNICAST:
        return False
    return address.is_global and not any(address in network for network in NON_PUBLIC_NETWORKS)


@dataclass(frozen=True)
class IpAllowlist:
    allows_public: bool = True
    networks: tuple[IpNetwork, ...] = ()
    exceptions: frozenset[tuple[IpAddress, int]] = frozenset()
    # Whether a forward proxy may resolve host names itself, and so decides which addresses they reach.
    trusts_proxy: bool = False

    @classmethod
    def parse(cls, setting: str) -> "IpAllowlist":
        """Read `public`, `proxy` and CIDR ranges, separated by commas. Raises ValueError for anything else."""
        entries = [entry.strip().lower() for entry in setting.split(",") if entry.strip()] or ["public"]
        try:
            networks = tuple(ip_network(entry, strict=False) for entry in entries if entry not in ("public", "proxy"))
        except ValueError as error:
            expected = "`public`, `proxy` and CIDR ranges, separated by commas"
            raise ValueError(f"{SETTING_NAME} takes {expected}: {error}") from None
        return cls("public" in entries, networks, trusts_proxy="proxy" in entries)

    def with_exception(self, address: str, port: int) -> "IpAllowlist":
        """Return a copy that also allows `port` of `address`."""
        return replace(self, exceptions=self.exceptions | {(parse_address(address), port)})

    def is_allowed(self, address: str, port: int) -> bool:
        try:
            parsed = parse_address(address)
        except ValueError:
            return False
        is_listed = (parsed, port) in self.exceptions or any(parsed in network for network in self.networks)
        return is_listed or (self.allows_public and is_public_address(parsed))

    def can_resolve(self, name: str) -> bool:
        """Return False for a loopback-only allowlist, because a DNS query is outbound traffic too."""
        return self.allows_public or name == "localhost" or not all(network.is_loopback for network in self.networks)


ALLOW_ALL = IpAllowlist.parse("0.0.0.0/0, ::/0, proxy")
