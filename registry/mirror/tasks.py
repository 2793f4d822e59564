from datetime import timedelta

from registry.mirror.services import sync_due_mirror
from registry.scheduler.runner import Job

JOBS = [Job("follow-mirrors", sync_due_mirror, interval=timedelta(seconds=10), thread_count=8)]
