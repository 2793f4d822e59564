from datetime import timedelta

from marketplace.profiles.models import ProfileServer
from marketplace.profiles.services import approvals, popularity
from registry.scheduler.runner import Job


def pin_first_snapshots() -> None:
    approvals.pin_first_snapshots(ProfileServer.objects.all())


JOBS = [
    Job("adopt-first-listings", pin_first_snapshots, interval=timedelta(minutes=5)),
    Job("mend-popularity", popularity.reconcile_popularity, interval=timedelta(minutes=30)),
]
