"""Syncs mirrors. Progress is saved after each page, and importing a page twice is harmless."""

import time
from collections import Counter
from collections.abc import Callable
from datetime import timedelta

from django.utils import timezone

from registry.catalog.services.importer import ImportCounts, RecordIssue, import_records
from registry.mirror import client
from registry.mirror.client import RegistryError
from registry.mirror.models import Mirror
from registry.protocol.messages import MessageCode
from registry.scheduler.clock import reset_future_rows
from registry.scheduler.leases import claim_due_rows

SYNC_INTERVAL = timedelta(hours=1)
LEASE_DURATION = timedelta(minutes=2)
SYNC_OVERLAP = timedelta(minutes=2)  # A change is dated when its transaction begins, but is visible only after commit.
REQUEST_INTERVAL_SECONDS = {client.OFFICIAL_REGISTRY_URL: 0.4}  # The official registry allows 180 requests per minute.
RETRY_DELAYS_SECONDS = (1, 2, 5, 15, 30)
MAX_PAGES_PER_JOB = 10
MAX_SKIP_REASONS = 20


def add_mirror(url: str) -> Mirror:
    """Raises `RegistryError` if there is no registry at `url`."""
    return Mirror.objects.get_or_create(url=client.resolve_list_url(url))[0]


def sync_mirror(mirror: Mirror, on_page: Callable[[int], object], on_message: Callable[[str], object]) -> ImportCounts:
    """Finish the current sync run, then import the changes made during it. Transient errors are retried."""
    skip_counts: Counter[str] = Counter()

    def report_skip(issue: RecordIssue) -> None:
        # The second run repeats some records of the first.
        if (message := _describe_skip(issue)) not in skip_counts or not issue.name:
            skip_counts[message] += 1
            on_message(f"Skipped {message}")

    def finish_run(counts: ImportCounts) -> int:
        page_count, error_count, has_more = 0, 0, True
        while has_more:
            try:
                has_more = _import_next_page(mirror, counts, report_skip)
            except RegistryError as error:
                _wait_for_retry(mirror, error, error_count, on_message)
                error_count += 1
            else:
                page_count, error_count = page_count + 1, 0
                on_page(mirror.record_count)
        return page_count

    first, second, is_resumed = ImportCounts(), ImportCounts(), bool(mirror.cursor)
    if finish_run(first) > 1 or is_resumed:
        finish_run(second)
    added, updated = first.added + second.added, first.updated + second.updated
    return ImportCounts(added, updated, first.unchanged, skip_counts.total())


def sync_due_mirror() -> bool:
    """Import up to `MAX_PAGES_PER_JOB` pages of one due mirror. Return False if none is due."""
    max_delay = max(SYNC_INTERVAL, timedelta(seconds=client.MAX_RETRY_AFTER_SECONDS)) + LEASE_DURATION
    reset_future_rows(Mirror.objects.all(), max_delay)
    for mirror in claim_due_rows(Mirror.objects.all(), 1, LEASE_DURATION):
        try:
            if all(_import_next_page(mirror, ImportCounts(), lambda issue: None) for _ in range(MAX_PAGES_PER_JOB)):
                _update_mirror(mirror, due_at=timezone.now())
        except RegistryError as error:
            delay = timedelta(seconds=error.retry_after or 60) if error.is_retryable else SYNC_INTERVAL
            _update_mirror(mirror, error=error.message, due_at=timezone.now() + delay)
        return True
    return False


def _wait_for_retry(mirror: Mirror, error: RegistryError, error_count: int, report: Callable[[str], object]) -> None:
    """Raises `RegistryError` if `error` is permanent or the retries are exhausted. HTTP 429 is always retried."""
    if not error.is_retryable or (error_count >= len(RETRY_DELAYS_SECONDS) and error.status != 429):
        _update_mirror(mirror, error=error.message)
        raise RegistryError(f"{error} The imported records are kept. Run the import again to resume.") from error
    seconds = max(error.retry_after or RETRY_DELAYS_SECONDS[min(error_count, len(RETRY_DELAYS_SECONDS) - 1)], 1)
    report(f"{error} Waiting {seconds:g} s.")
    _update_mirror(mirror, due_at=timezone.now() + timedelta(seconds=seconds) + LEASE_DURATION)
    time.sleep(seconds)


def _update_mirror(mirror: Mirror, **fields: object) -> bool:
    """Return False if an admin has deleted `mirror`. `save()` would recreate it."""
    for name, value in fields.items():
        setattr(mirror, name, value)
    return bool(Mirror.objects.filter(pk=mirror.pk).update(**fields))


def _describe_skip(issue: RecordIssue) -> str:
    return f"{issue.name or 'a record'}: {issue.reason}"


def _import_next_page(mirror: Mirror, counts: ImportCounts, on_skip: Callable[[RecordIssue], object]) -> bool:
    """Return True if the sync run has more pages."""
    time.sleep(REQUEST_INTERVAL_SECONDS.get(f"https://{mirror}", 0))
    try:
        page = client.fetch_page(mirror.url, mirror.cursor, mirror.updated_since)
    except RegistryError as error:
        if error.status not in (400, 410, 422) or not mirror.cursor:
            raise
        _update_mirror(mirror, cursor="")
        raise RegistryError(MessageCode.REGISTRY_CURSOR_REJECTED()) from error
    if page.next_cursor and page.next_cursor == mirror.cursor:
        raise RegistryError(MessageCode.REGISTRY_CURSOR_LOOP())
    if not mirror.cursor:
        mirror.run_started_at, mirror.record_count, mirror.skipped_count = page.served_at, 0, 0
    issues: list[RecordIssue] = []
    import_records(page.records, str(mirror), issues.append, counts, is_mirror=True)
    for issue in issues:
        on_skip(issue)
    now = timezone.now()
    if not page.next_cursor:
        mirror.updated_since, mirror.finished_at = (mirror.run_started_at or page.served_at) - SYNC_OVERLAP, now
    mirror_exists = _update_mirror(
        mirror,
        **{name: getattr(mirror, name) for name in ("updated_since", "run_started_at", "finished_at")},
        cursor=page.next_cursor,
        record_count=mirror.record_count + len(page.records),
        skipped_count=mirror.skipped_count + len(issues),
        skip_reasons=list(dict.fromkeys([*mirror.skip_reasons, *map(_describe_skip, issues)]))[-MAX_SKIP_REASONS:],
        error="",
        due_at=now + (LEASE_DURATION if page.next_cursor else SYNC_INTERVAL),
    )
    return mirror_exists and bool(page.next_cursor)
