import base64
import json
import tomllib
from urllib.parse import parse_qs, unquote

import yaml

from registry.hosts.loader import load_hosts

HOSTS = list(load_hosts().values())
SECRET = {"isSecret": True, "isRequired": True}


def make_remote(name="com.example/weather", url="https://mcp.example.com/mcp", type="streamable-http", **fields):
    return {"name": name, "remotes": [{"type": type, "url": url, **fields}]}


def make_package(kind="npm", identifier="weather-mcp", name="com.example/weather", **fields):
    spec = {"registryType": kind, "identifier": identifier, "version": "1.2.3", "transport": {"type": "stdio"}}
    return {"name": name, "packages": [spec | fields]}


def make_positionals(*values):
    return [{"type": "positional", "value": value} for value in values]


def make_named(name, **fields):
    return {"type": "named", "name": name, **fields}


def parse_strictly(host, text):
    """Use parsers that share no code with the renderer."""
    if host.format == "toml":
        return tomllib.loads(text)
    return yaml.load(text, yaml.CSafeLoader) if host.format == "yaml" else json.loads(text)


def decode_install_link(url):
    query = url.partition("?")[2]
    if url.startswith("vscode:"):
        return json.loads(unquote(query))
    fields = parse_qs(query, keep_blank_values=True)
    if url.startswith("goose:"):
        return fields
    (payload,) = fields.get("config") or fields["servers"]
    return json.loads(base64.b64decode(payload, validate=True))
