"""Starts a site: checks the port, locks the data directory, loads the seed catalog and runs the web server."""

import os
import socket
from contextlib import ExitStack
from ipaddress import ip_address
from tempfile import TemporaryDirectory

import click

from marketplace.runtime.bootstrap import initialize_site, setup_django

# The web processes of a killed site hold the lock until they detect that their parent has exited.
LOCK_TIMEOUT_SECONDS = 3


def run_site(host: str, port: int, process_count: int, with_worker: bool, resources: ExitStack) -> None:
    """The lock and the metrics directory are released when `resources` is closed."""
    address, port = _check_bind_address(host, port)
    url_host = "127.0.0.1" if ip_address(address).is_unspecified else f"[{host}]" if ":" in host else host
    os.environ["PLAZA_LOCAL_URL"] = f"http://{url_host}:{port}"
    if process_count > 1:
        # prometheus_client reads this at import. It memory-maps its files, so a full disk would cause SIGBUS.
        shared_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        metrics_directory = TemporaryDirectory(prefix="plaza-metrics-", dir=shared_memory, ignore_cleanup_errors=True)
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = resources.enter_context(metrics_directory)
    setup_django()
    _lock_data_directory(resources, with_worker)
    initialize_site()
    from django.conf import settings
    from django.db import connections

    from marketplace.accounts.services.invitations import create_admin_link
    from marketplace.mcp_server.services import register_builtin_server
    from marketplace.runtime.web_server import run_web_server
    from registry.catalog import seed

    seed.load_seed_catalog()
    register_builtin_server()
    lines = [f"Plaza is running at {settings.SITE_URL} (data in {settings.PLAZA_DATA_DIR}). Press Ctrl-C to stop."]
    if link := create_admin_link(settings.SITE_URL):
        lines.append(f"No admin account exists yet. Create one with this single-use link: {link}")
    connections.close_all()  # A forked web process must not share the parent's connection.
    run_web_server(address, port, process_count, with_worker, lambda: click.echo("\n".join(lines)))


def _lock_data_directory(resources: ExitStack, with_worker: bool) -> None:
    from django.conf import settings
    from filelock import FileLock, Timeout

    # Replicas behind one public URL register the same built-in server, and start no second worker.
    if not with_worker and settings.PLAZA_PUBLIC_URL:
        return
    try:
        resources.enter_context(FileLock(settings.PLAZA_DATA_DIR / "serve.lock", timeout=LOCK_TIMEOUT_SECONDS))
    except Timeout:
        raise click.ClickException(
            f"Another `plaza serve` is already running on the data directory {settings.PLAZA_DATA_DIR}. "
            "Stop it, set another PLAZA_DATA_DIR, or use --processes for more web processes."
        ) from None


def _check_bind_address(host: str, port: int) -> tuple[str, int]:
    """Granian would share a port that is in use, which would split requests between two sites."""
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
            return listener.getsockname()[:2]
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise click.ClickException(f"Cannot listen on {host}:{port}: {cause}. Try --host or --port.") from error
