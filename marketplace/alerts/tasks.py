from datetime import timedelta

from marketplace.alerts.services import creation, delivery
from registry.scheduler.runner import Job

JOBS = [
    Job("raise-alerts", creation.process_changes, interval=timedelta(seconds=1), queue="alerts", thread_count=1),
    Job("deliver-alerts", delivery.send_due_deliveries, interval=timedelta(seconds=1), queue="alerts", thread_count=1),
    Job("prune-alerts", creation.delete_expired_rows, interval=timedelta(hours=6)),
]
