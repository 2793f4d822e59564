"""Discovers the `Host` subclass that each module in `known` defines."""

import importlib
import inspect
import pkgutil
from functools import cache

from registry.hosts import known
from registry.hosts.base import Host
from registry.hosts.messages import ConfigError, format_excerpt
from registry.protocol.messages import gettext_noop


@cache
def load_hosts() -> dict[str, Host]:
    hosts: list[Host] = []
    for module_info in pkgutil.iter_modules(known.__path__):
        module = importlib.import_module(f"{known.__name__}.{module_info.name}")
        classes = (cls for _, cls in inspect.getmembers(module, inspect.isclass) if cls.__module__ == module.__name__)
        hosts += [cls() for cls in classes if issubclass(cls, Host)]
    return {host.id: host for host in sorted(hosts, key=lambda host: host.name.lower())}


def find_host(host_id: str) -> Host:
    if host := load_hosts().get(host_id.strip().lower()):
        return host
    template = gettext_noop("Unknown host “%(host)s”. Choose one of: %(hosts)s.")
    raise ConfigError(template, host=format_excerpt(host_id), hosts=", ".join(load_hosts()))
