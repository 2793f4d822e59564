"""`plaza unsync`: replace the entries of every site and profile with an empty set."""

from collections.abc import Sequence
from pathlib import Path

from marketplace.client.host_settings import load_host_settings, save_host_settings
from marketplace.client.managed_entries import EntrySource, ManagedEntryState
from marketplace.client.state_directory import StateDirectory
from marketplace.client.sync.batch import WriteBatch, parse_host_ids
from marketplace.client.sync.entries import DesiredEntries
from marketplace.client.sync.plan import SyncTask
from marketplace.client.sync.report import HostReport
from registry.hosts.loader import load_hosts
from registry.hosts.platforms import Platform


def unsync_hosts(
    state_directory: StateDirectory, host_ids: Sequence[str], dry_run: bool, confirm: bool
) -> list[HostReport]:
    platform, batch, reports = Platform.detect_current(), WriteBatch(state_directory, dry_run), []
    paths = {host: host.get_config_path(platform) for host in parse_host_ids(host_ids) or load_hosts().values()}
    for host, path in paths.items():
        if path is None and load_host_settings(state_directory, host.id):
            reports.append(HostReport(host.id, host.name, notes=["Remove the servers in the host's settings."]))
        elif path and ManagedEntryState.load_record(state_directory, path).entries:
            reports.append(HostReport(host.id, host.name, str(path)))
            task = SyncTask(host, Path(path), EntrySource("", ""), DesiredEntries(), remove_other_sites=True)
            batch.add_task(task, reports[-1])
    if not dry_run:
        batch.write_files(confirm)
        failed_ids = {report.id for report in reports if report.error}
        for host, path in paths.items():
            if host.id not in failed_ids and load_host_settings(state_directory, path or host.id):
                save_host_settings(state_directory, path or host.id, None)
    return reports
