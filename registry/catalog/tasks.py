from datetime import timedelta

from registry.catalog import change_log
from registry.scheduler.runner import Job

JOBS = [Job("prune-journal", change_log.prune_changes, interval=timedelta(hours=1))]
