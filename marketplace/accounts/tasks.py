from datetime import timedelta

from django.contrib.sessions.backends.db import SessionStore

from marketplace.accounts.rate_limits import delete_expired_counters, delete_future_allauth_limits
from marketplace.accounts.services.invitations import delete_expired_invitations
from registry.scheduler.runner import Job


def delete_expired_rows() -> None:
    delete_expired_counters()
    delete_future_allauth_limits()
    delete_expired_invitations()
    SessionStore.clear_expired()


JOBS = [Job("forget-expired", delete_expired_rows, interval=timedelta(hours=1))]
