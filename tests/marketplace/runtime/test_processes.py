from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.site import Site

pytestmark = pytest.mark.one_database


@pytest.mark.slow
def test_second_server_on_one_data_directory_is_refused(site):
    site.start("--no-worker")
    with Site(site.directory) as second_site, pytest.raises(AssertionError, match="already running"):
        second_site.start("--no-worker")
    own_entry = site.get("/api/v1/servers?namespace=local.plaza").json()["results"][0]["name"]
    assert site.get(f"/api/v1/servers/{own_entry}").json()["server"]["remotes"][0]["url"] == f"{site.url}/mcp"


@pytest.mark.slow
def test_replicas_behind_one_public_url_share_a_data_directory(tmp_path):
    env = {"PLAZA_PUBLIC_URL": "http://plaza.example"}
    with Site(tmp_path, **env) as first_site, Site(tmp_path, **env) as second_site:
        first_site.start()
        assert second_site.start("--no-worker").get("/").is_success


@pytest.mark.slow
def test_metrics_cover_every_web_process(site):
    token = site.create_token("ada")
    script = "from marketplace.accounts.models import User; User.objects.update(is_staff=True)"
    site.run("manage", "shell", "-c", script)
    site.start("--no-worker", "--processes", "3")
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda _: site.get("/readyz").is_success, range(60)))
    largest_memory = max(process.memory_info().rss for process in psutil.Process(site.process.pid).children())
    for _ in range(5):
        families = text_string_to_metric_families(site.get("/metrics", token=token).text)
        values = {
            (sample.name, sample.labels.get("view")): sample.value for family in families for sample in family.samples
        }
        assert values["plaza_request_seconds_count", "operations:readyz"] == 60
        assert values["process_resident_memory_bytes", None] > 1.5 * largest_memory
