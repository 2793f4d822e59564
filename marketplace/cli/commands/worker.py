import click

from marketplace.runtime.bootstrap import initialize_site

QUEUES = ("probes", "sandbox", "general", "alerts")


@click.command("worker")
@click.option("--queue", "queues", multiple=True, type=click.Choice(QUEUES), help="Run only this queue. Repeatable.")
@click.option("--no-alerts", is_flag=True, help="Exclude the alerts queue, which the general queue includes.")
def command(queues: tuple[str, ...], no_alerts: bool) -> None:
    """Probe servers and run background jobs until stopped.

    `plaza serve` starts a worker automatically. Any number of workers can share a database.

    \b
    Examples:
      plaza worker
      plaza worker --queue sandbox
    """
    initialize_site()
    from marketplace.runtime.worker import run_worker

    selected_queues = set(queues or QUEUES)
    if "general" in selected_queues:
        selected_queues.add("alerts")
    if no_alerts:
        selected_queues.discard("alerts")
    run_worker(selected_queues)
