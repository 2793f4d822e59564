from datetime import timedelta

from registry.monitor.services.endpoints import sync_pinned_endpoints
from registry.monitor.services.retention import prune_history
from registry.scheduler.runner import Job

JOBS = [
    Job("sync-pinned-endpoints", sync_pinned_endpoints, interval=timedelta(minutes=1)),
    Job("prune-history", prune_history, interval=timedelta(hours=6), lease=timedelta(minutes=30)),
]
