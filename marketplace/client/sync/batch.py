"""Plans the edits of several config files before writing any, so that the user confirms once."""

import os
from collections.abc import Sequence

import click

from marketplace.client.exceptions import ClientError
from marketplace.client.state_directory import StateDirectory
from marketplace.client.sync.plan import SyncPlan, SyncTask, apply_plan
from marketplace.client.sync.report import HostReport
from marketplace.client.terminal import print_notice
from registry.hosts.base import Host
from registry.hosts.loader import find_host
from registry.hosts.messages import ConfigError


def parse_host_ids(values: Sequence[str]) -> list[Host]:
    """Each of `values` is a comma-separated list."""
    try:
        return list(dict.fromkeys(find_host(host_id) for value in values for host_id in value.split(",")))
    except ConfigError as error:
        raise ClientError(str(error)) from None


class WriteBatch:
    def __init__(self, state_directory: StateDirectory, dry_run: bool) -> None:
        self.state_directory, self.dry_run = state_directory, dry_run
        self._plans: list[tuple[SyncPlan, HostReport]] = []

    def add_task(self, task: SyncTask, report: HostReport) -> None:
        """Plan `task`. Its result or error is recorded in `report`."""
        if other_host := next((other.name for plan, other in self._plans if _is_same_section(plan.task, task)), None):
            report.notes = [f"Skipped because it shares its config file with {other_host}."]
            return
        try:
            plan = SyncPlan(task, self.state_directory)
            report.entries, report.diff = dict(plan.statuses), plan.format_diff() if self.dry_run else []
            self._plans.append((plan, report))
        except ClientError as error:
            report.error, report.notes = error.message, []

    def write_files(self, confirm: bool) -> None:
        if confirm and (changed_reports := [report for _, report in self._plans if report.has_changes]):
            for report in changed_reports:
                print_notice(report.format_summary(is_applied=False))
            click.confirm("Write these changes?", default=True, abort=True, err=True)
        for plan, report in self._plans:
            try:
                applied_plan = apply_plan(plan)
                report.entries = dict(applied_plan.statuses)
                report.backup = str(applied_plan.backup_path) if applied_plan.backup_path else None
            except ClientError as error:
                report.entries, report.error, report.notes = {}, error.message, []


def _is_same_section(task: SyncTask, other: SyncTask) -> bool:
    """Two hosts whose config files are links to one file would overwrite each other's entries."""
    return task.host.key_path == other.host.key_path and os.path.realpath(task.path) == os.path.realpath(other.path)
