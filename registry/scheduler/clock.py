"""Recovery from a system clock that stepped back, which leaves stored timestamps in the future."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

CLOCK_TOLERANCE = timedelta(seconds=30)  # The skew that is allowed between machines.


def get_future_threshold() -> datetime:
    """A stored event time that is later than this was written before the clock stepped back."""
    return timezone.now() + CLOCK_TOLERANCE


def reset_future_rows(rows: QuerySet[Any], max_delay: timedelta) -> None:
    """Make due now the `rows` whose `due_at` is more than `max_delay` ahead.

    `max_delay` is the longest that these rows are ever scheduled ahead, leases included.
    """
    future_rows = rows.filter(due_at__gt=get_future_threshold() + max_delay)
    if future_rows.exists():  # Avoids SQLite's write lock.
        future_rows.update(due_at=timezone.now())
