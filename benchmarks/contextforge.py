"""IBM's ContextForge, the closest peer, in its own virtual environment, on loopback and SQLite."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.mock_servers.runner import MockServers
from tests.support.ports import allocate_port
from tests.support.services import ChildProcess

PACKAGE = "mcp-contextforge-gateway==1.0.7"
ADMIN = "admin@example.com"


def install_peer(directory: Path) -> Path:
    """Install ContextForge in `directory` if necessary, and return the path of its executable."""
    program = directory / "bin" / "mcpgateway"
    if not program.exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, directory], check=True)
        subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", directory, PACKAGE], check=True)
    return program


class ContextForge(ChildProcess):
    def __init__(self, program: Path, directory: str) -> None:
        port, self.database = allocate_port(), Path(directory, "peer.sqlite3")
        env = {
            "PATH": os.environ["PATH"],
            "HOME": directory,
            "DATABASE_URL": f"sqlite:///{self.database}",
            "JWT_SECRET_KEY": secrets.token_hex(32),
            "AUTH_ENCRYPTION_SECRET": secrets.token_hex(32),
            "PLATFORM_ADMIN_EMAIL": ADMIN,
            **dict.fromkeys(
                ("PLATFORM_ADMIN_PASSWORD", "BASIC_AUTH_PASSWORD", "DEFAULT_USER_PASSWORD"),
                f"Aa1!{secrets.token_urlsafe(24)}",
            ),
            **dict.fromkeys(("SSRF_ALLOW_LOCALHOST", "MCPGATEWAY_ADMIN_API_ENABLED"), "true"),
            # By default it contacts the public servers of its own catalog.
            **dict.fromkeys(("MCPGATEWAY_CATALOG_ENABLED", "MCPGATEWAY_CATALOG_AUTO_HEALTH_CHECK"), "false"),
            **dict.fromkeys(("RATE_LIMITING_ENABLED", "RATE_LIMITING_REDIS_ENABLED"), "false"),
            "CACHE_TYPE": "memory",
            "HEALTH_CHECK_INTERVAL": "86400",  # So that only the benchmark's requests use CPU.
            "LOG_LEVEL": "ERROR",
        }
        token_arguments = ["-m", "mcpgateway.utils.create_jwt_token", "--username", ADMIN, "--admin", "--exp", "600"]
        token = subprocess.check_output(
            [program.with_name("python"), *token_arguments], env=env, cwd=directory, text=True
        )
        headers = {"Authorization": f"Bearer {token.split()[-1]}"}
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=120, trust_env=False)
        command = [program, "--host", "127.0.0.1", "--port", port, "--no-access-log"]
        super().__init__(command, Path(directory, "peer.log"), env=env, cwd=directory)

    def is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return self.client.get("/health").is_success
        return False

    def register_server(self, name: str, url: str) -> httpx.Response:
        return self.client.post("/gateways", json={"name": name, "url": url, "transport": "STREAMABLEHTTP"})

    def register_mock_servers(self, mock_servers: MockServers, count: int) -> None:
        """ContextForge rejects some real tool lists, so `mock_servers` must have more than `count` servers."""
        registered_count = 0
        for index, server in enumerate(mock_servers.expected):
            response = self.register_server(f"s{index}", server["url"])
            registered_count += response.is_success
            if registered_count == count:
                return
            assert registered_count or index < 20, response.text
        raise SystemExit(f"ContextForge accepted only {registered_count} of {count} servers")


@contextmanager
def create_peer(program: Path) -> Iterator[ContextForge]:
    with tempfile.TemporaryDirectory() as directory:
        yield ContextForge(program, directory)
