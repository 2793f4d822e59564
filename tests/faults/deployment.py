"""The commands of compose.yaml and the Dockerfile, with loopback addresses in place of the containers'."""

import json
import os
import re
import secrets
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import yaml

from tests.support.needs import ROOT
from tests.support.services import ChildProcess

VARIABLE = re.compile(r"\$\{(\w+):([-?])([^}]*)\}")


def load_compose_services(**variables):
    """Interpolate `variables` as Compose does. Raise KeyError if a required variable is missing."""
    text = (ROOT / "compose.yaml").read_text()
    interpolated = VARIABLE.sub(
        lambda match: variables[match[1]] if match[2] == "?" else variables.get(match[1], match[3]), text
    )
    return yaml.safe_load(interpolated)["services"]


def build_dotenv(port):
    secret_values = {name: secrets.token_hex(32) for name in ("POSTGRES_PASSWORD", "PLAZA_SECRET_KEY")}
    return secret_values | {"PLAZA_PUBLIC_URL": f"http://127.0.0.1:{port}"}


def get_instruction(name):
    return re.findall(rf"^{name} (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[-1]


def get_image_command(name):
    text = get_instruction(name)
    return json.loads(text[text.index("[") :])


def build_image_environment(data_directory):
    declared = dict(pair.split("=") for pair in get_instruction("ENV").split())
    path = declared["PATH"].replace("/opt/plaza/bin", str(Path(sys.executable).parent))
    relocated = {name: value.replace("/data", str(data_directory)) for name, value in declared.items()}
    test_overrides = {"PLAZA_ALLOWED_NETWORKS": "127.0.0.0/8", "PLAZA_EMBEDDING_MODEL": ""}
    return relocated | test_overrides | {"PATH": path.replace("$PATH", os.environ["PATH"])}


def bind_to_loopback(command, port):
    return [part.replace("0.0.0.0", "127.0.0.1").replace("8000", str(port)) for part in command]


def build_service_environment(service, data_directory, postgres, redis):
    """Also create the role and the database, as the PostgreSQL image would."""
    if not postgres.execute_query("SELECT 1 FROM pg_roles WHERE rolname = 'plaza'"):
        postgres.execute_query("CREATE ROLE plaza LOGIN")
        postgres.execute_query("CREATE DATABASE plaza OWNER plaza")
    env = build_image_environment(data_directory) | service["environment"]
    env["DATABASE_URL"] = env["DATABASE_URL"].replace("@postgres:5432/", f"@127.0.0.1:{postgres.port}/")
    env["REDIS_URL"] = env["REDIS_URL"].replace("//redis:6379/", f"//127.0.0.1:{redis.port}/")
    return env


class WebProcess(ChildProcess):
    def __init__(self, command, port, log, command_prefix=(), **options):
        super().__init__([*command_prefix, *bind_to_loopback(command, port)], log, **options)
        self.url = f"http://127.0.0.1:{port}"

    def send_request(self, method, path, **options):
        return httpx.request(method, self.url + path, timeout=90, trust_env=False, verify=False, **options)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.send_request("GET", "/readyz").is_success
