from contextlib import ExitStack

import click


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free port.")
@click.option("--processes", default=1, show_default=True, type=click.IntRange(1), help="Number of web processes.")
@click.option("--no-worker", is_flag=True, help="Serve pages only, without running probes and background jobs.")
def command(host: str, port: int, processes: int, no_worker: bool) -> None:
    """Run the site and its worker.

    An empty catalog is filled with the built-in servers.

    \b
    Examples:
      plaza serve
      PLAZA_PUBLIC_URL=https://plaza.example.com plaza serve --host 0.0.0.0
    """
    from marketplace.runtime.site import run_site

    with ExitStack() as resources:
        run_site(host, port, processes, not no_worker, resources)
