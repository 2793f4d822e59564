from datetime import timedelta

from marketplace.publishing.services.reverification import check_due_verifications
from registry.scheduler.runner import Job

JOBS = [Job("reverify-namespaces", check_due_verifications, interval=timedelta(minutes=5))]
