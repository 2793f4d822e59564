"""Adds probe results, vectors and a user to an imported site. `benchmarks.sites` runs it."""

import json
import random
from functools import cache

from marketplace.runtime.bootstrap import initialize_site

PROFILE_SIZE = 20


def record_synthetic_probes() -> None:
    """The statuses have the proportions observed among real remotes. No server is contacted."""
    from django.utils import timezone

    from registry.monitor.models import Endpoint
    from registry.monitor.services import endpoints, results
    from registry.monitor.state_machine import ProbeAttempt
    from registry.protocol.result import ErrorCode, ProbeResult, Status

    probe_results = [
        ProbeResult(Status.UP, latency_ms=120),
        ProbeResult(Status.AUTH_REQUIRED, "It asks for a sign-in.", ErrorCode.AUTH_REQUIRED, latency_ms=90),
        ProbeResult(Status.DOWN, "It answered HTTP 404.", ErrorCode.NOT_FOUND),
    ]
    endpoints.consume_all_changes()
    rng = random.Random(1)
    due = Endpoint.objects.filter(kind=Endpoint.Kind.REMOTE, due_at__isnull=False, checked_at=None)
    endpoint_ids = list(due.values_list("id", flat=True))
    for start in range(0, len(endpoint_ids), results.BATCH_SIZE):
        claimed = Endpoint.objects.filter(id__in=endpoint_ids[start : start + results.BATCH_SIZE])
        attempts = [ProbeAttempt(rng.choices(probe_results, (59, 25, 16))[0], timezone.now()) for _ in claimed]
        results.record_attempts(
            [results.LeasedProbeAttempt(*pair, 300) for pair in zip(claimed, attempts, strict=True)]
        )


def embed_distinct_sentences() -> None:
    """A repeated catalog consists mostly of duplicate sentences."""
    from registry.search.vectors import embedding
    from registry.search.vectors.model import EmbeddingModel

    EmbeddingModel.embed_text = cache(EmbeddingModel.embed_text)
    embedding.embed_backlog()


def add_user() -> None:
    from django.conf import settings
    from django.test import Client

    from marketplace.accounts.models import Scope
    from marketplace.accounts.services import tokens
    from marketplace.accounts.services.users import get_or_create_user
    from marketplace.profiles.services.profiles import enable_servers
    from registry.catalog.models import Server

    user = get_or_create_user("ada")
    user.is_staff = user.is_superuser = True
    user.save()
    servers = list(Server.objects.filter_visible().order_by("id")[:PROFILE_SIZE])
    enable_servers(user, "default", dict.fromkeys(servers, ""))
    client = Client()
    client.force_login(user)
    user_data = {
        "token": tokens.create_token(user, "benchmarks", Scope.values)[1],
        "session": client.cookies[settings.SESSION_COOKIE_NAME].value,
        "usual": servers[0].name,
        "largest": servers[1].name,
    }
    (settings.PLAZA_DATA_DIR / "user.json").write_text(json.dumps(user_data))


def main() -> None:
    initialize_site()
    record_synthetic_probes()
    add_user()
    embed_distinct_sentences()


if __name__ == "__main__":
    main()
