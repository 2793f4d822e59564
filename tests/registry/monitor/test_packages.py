from datetime import timedelta

import pytest
from django.utils import timezone

from registry.catalog import seed
from registry.monitor.models import Endpoint, Rollup
from registry.monitor.run_once import probe_due_endpoints
from registry.monitor.selectors import history
from registry.monitor.services import packages
from registry.sandbox import probe as sandbox
from registry.sandbox.probe import PackageProbeResult
from tests.registry.monitor.probes import (
    NOT_FOUND,
    build_up_result,
    create_monitored_server,
    get_status,
)
from tests.registry.sandbox.index import run_package_index

pytestmark = pytest.mark.django_db

SUCCESSFUL_PROBE = PackageProbeResult(
    True, probe_result=build_up_result("forecast"), is_ownership_verified=True, version="1.0.0"
)


def create_package_server(identifier="weather", version="1.0.0", name="com.example/weather"):
    package = {"registryType": "npm", "identifier": identifier, "version": version, "transport": {"type": "stdio"}}
    return create_monitored_server(name, url=None, version=version, packages=[package])


@pytest.fixture
def probed_versions(monkeypatch):
    """The package versions that were passed to the sandbox."""
    versions = []
    monkeypatch.setattr(
        packages, "probe_package", lambda package, name: versions.append(package["version"]) or SUCCESSFUL_PROBE
    )
    return versions


def probe_due_packages():
    while packages.probe_next_package():
        pass


def test_package_is_probed_on_approval_on_release_and_weekly(probed_versions, clock):
    server = create_package_server()
    probe_due_packages()
    assert (probed_versions, server.error_code) == ([], "not_picked")
    assert (packages.approve_packages([server.pk]), packages.approve_packages([server.pk])) == (1, 0)
    probe_due_packages()
    create_package_server(version="2.0.0")
    for days in (0, 6, 1):
        clock.shift(timedelta(days=days))
        probe_due_packages()
    assert probed_versions == ["1.0.0", "2.0.0", "2.0.0"]
    assert (get_status(server), server.tool_count, server.uptime) == ("up", 1, None)
    assert len(history.get_status_changes(server)) == 1 and not Rollup.objects.exists()


def test_approval_does_not_apply_to_another_package(probed_versions):
    packages.approve_packages([create_package_server().pk])
    assert create_package_server("something-else", "2.0.0").error_code == "not_picked"
    assert not packages.probe_next_package()


def test_revoked_approval_unschedules_package(probed_versions):
    server = create_package_server()
    packages.approve_packages([server.pk])
    packages.approve_packages([server.pk], is_approved=False)
    assert not packages.probe_next_package()


def test_sandbox_setting_change_reschedules_packages(probed_versions, settings):
    approved, other = create_package_server(), create_package_server(name="com.example/other")
    packages.approve_packages([approved.pk])
    for mode, expected in [("off", ["unknown"] * 2), ("all", ["up"] * 2), ("approved", ["up", "unknown"])]:
        settings.PLAZA_SANDBOX = mode
        assert mode != "off" or not packages.probe_next_package()
        packages.apply_sandbox_setting()
        probe_due_packages()
        assert [get_status(approved), get_status(other)] == expected
    assert len(probed_versions) == 2


def test_approve_seed_packages_approves_only_seed_packages():
    seed.load_seed_catalog()
    other = create_package_server()
    assert packages.approve_seed_packages() > 10
    assert not Endpoint.objects.get(server=other).is_approved


def test_failed_self_test_sets_error_and_retries_early(monkeypatch):
    for module in (packages, sandbox):
        monkeypatch.setattr(module, "run_self_test", lambda: "No user namespaces.")
    server = create_package_server()
    packages.approve_packages([server.pk])
    probe_due_packages()
    assert (get_status(server), server.error_message) == ("unknown", "No user namespaces.")
    assert packages.get_sandbox_error() == "No user namespaces."
    assert Endpoint.objects.get().due_at < timezone.now() + timedelta(days=1)


def test_package_with_missing_secret_is_unknown(monkeypatch):
    missing_secret = PackageProbeResult(None, "It needs a real key.", "KEY is missing", NOT_FOUND, version="1.0.0")
    monkeypatch.setattr(packages, "probe_package", lambda package, name: missing_secret)
    monkeypatch.setattr(packages, "run_self_test", lambda: "")
    server = create_package_server()
    packages.approve_packages([server.pk])
    probe_due_packages()
    assert (get_status(server), server.error_code, Endpoint.objects.get().starts) == ("unknown", "not_checked", None)


@pytest.mark.slow
@pytest.mark.needs("bwrap", "node", "npm")
@pytest.mark.one_database
def test_probe_due_endpoints_runs_packages_in_real_sandbox(fast_probes, settings, monkeypatch):
    settings.PLAZA_SANDBOX = "all"
    with run_package_index() as index:
        for name, value in index.settings.items():
            monkeypatch.setenv(name, value)
        healthy = create_monitored_server(url=None, packages=[index.publish_npm("good", mcpName="com.example/weather")])
        crashing_package = index.publish_npm("bad", "console.error('Out of cheese'); process.exit(3);")
        crashing = create_monitored_server("com.example/bad", url=None, packages=[crashing_package])
        assert probe_due_endpoints().package_count == 2
    assert (get_status(healthy), healthy.tool_count) == ("up", 1), healthy.error_message
    assert history.get_current_endpoints(healthy)[0].declares_server_name is True
    assert (get_status(crashing), history.get_current_endpoints(crashing)[0].starts) == ("down", False)
    assert "Out of cheese" in history.get_last_report(crashing).stderr
