from functools import cache

from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from tests.support.needs import SHARED_DIRECTORY

OFFICIAL = "io.modelcontextprotocol.registry/official"


@cache
def load_official_validator(name):
    components = YAML(typ="safe").load(SHARED_DIRECTORY / "spec" / "registry-openapi.yaml")["components"]
    return Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": components})


def iter_pages(get, query="", base=""):
    """Request pages as VS Code does: the cursor is not escaped, and filters are sent only for the first page."""
    limit = next((part for part in query.split("&") if part.startswith("limit=")), "")
    page = get(f"{base}/v0.1/servers?{query}").json()
    yield page
    while cursor := page["metadata"].get("nextCursor"):
        page = get(f"{base}/v0.1/servers?{limit}&cursor={cursor}").json()
        yield page


def list_versions(get, query="", base=""):
    servers = [record["server"] for page in iter_pages(get, query, base) for record in page["servers"]]
    return [f"{server['name'].partition('/')[2]} {server['version']}" for server in servers]
