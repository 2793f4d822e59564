"""Runs the search jobs without a lease. Leased jobs update the index of only the machine that claims them."""

import sys
import time

from django.db import DatabaseError, InterfaceError, close_old_connections

from marketplace.runtime.supervisor import is_orphan
from registry.search.tasks import JOBS


def watch_index() -> None:
    due_times = dict.fromkeys(JOBS, 0.0)
    while not is_orphan():
        job = min(due_times, key=due_times.__getitem__)
        time.sleep(max(0, due_times[job] - time.monotonic()))
        try:
            has_more_work = job.run()
        except (DatabaseError, InterfaceError, OSError) as error:
            print(f"{job.name} failed and will be retried: {error}", file=sys.stderr)
            close_old_connections()
            has_more_work = False
        due_times[job] = time.monotonic() + (0 if has_more_work else job.interval.total_seconds())
