"""CPU and memory of a search through the API: `python -m benchmarks.search_cost`.

Serves the site in PLAZA_DATA_DIR, after `plaza import` and `plaza index`. Only one row repeats queries. The figures are
the web process's CPU time, including facet counts and JSON encoding.
"""

import os
import random
from collections.abc import Callable, Iterable
from statistics import mean, median

import httpx
import psutil
from django.conf import settings

from benchmarks.resource_usage import get_cpu_seconds
from benchmarks.sites import WebServer
from marketplace.runtime.bootstrap import initialize_site

KEYWORD_QUERIES = [
    "postgres",
    "weather",
    "github",
    "notion",
    "stripe",
    "browser automation",
    "pdf",
    "slack messages",
    "google calendar",
    "kubernetes",
    "send email",
    "stock prices",
    "web scraping",
    "memory",
    "translate text",
    "create_issue",
    "image generation",
    "s3",
    "jira tickets",
    "crypto wallet",
    "playwrite",
    "figma desig",
    "天气预报",
    "vector database",
    "flights",
    "read excel files",
    "docker logs",
    "arxiv",
]
COMMON_WORD_QUERIES = [
    "mcp",
    "the",
    "server",
    "api",
    "ai",
    "data",
    "search",
    "get",
    "agents",
    "tools",
    "for ai agents",
    "a",
]
TASK_QUERIES = [
    "find recent papers about protein folding",
    "plot last month's share price as a line chart",
    "book a hotel in Lisbon and find a flight there",
    "why is my pod restarting in the staging cluster",
    "turn this spreadsheet into a slide deck",
    "who registered this domain and when does it expire",
    "transcribe the meeting and email a summary to the team",
    "check whether this package has known vulnerabilities",
]


def measure_queries(
    process: psutil.Process, send_query: Callable[[str], httpx.Response], queries: Iterable[str]
) -> list[float]:
    times_ms = []
    for query in queries:
        before = get_cpu_seconds([process])
        send_query(query).raise_for_status()
        times_ms.append((get_cpu_seconds([process]) - before) * 1000)
    return times_ms


def generate_long_queries(count: int = 8) -> list[str]:
    from registry.catalog.models import Server

    descriptions, rng = list(Server.objects.values_list("description", flat=True)[:5000]), random.Random(1)
    return [" ".join(rng.choices(descriptions, k=200))[:2000] for _ in range(count)]


def main() -> None:
    initialize_site()
    env = os.environ | {"PLAZA_RATE_LIMITS": "off", "PLAZA_DATA_DIR": str(settings.PLAZA_DATA_DIR)}
    with WebServer(env, "--no-worker") as site:
        client = site.client
        client.get("/api/v1/servers?q=warm+up+the+model").raise_for_status()
        web_process = max(site.get_request_processes(), key=lambda process: process.memory_info().rss)
        count = client.get("/api/v1/servers").json()["count"]
        print(f"{count:,} servers; {get_cpu_seconds([web_process]):.1f} s of CPU to start and answer once")
        print(f"{'CPU ms':24} median mean worst")

        def report_row(name: str, path: str, queries: Iterable[str], parameter: str = "q") -> list[float]:
            times_ms = measure_queries(web_process, lambda query: client.get(path, params={parameter: query}), queries)
            print(f"{name:24} {median(times_ms):6.1f} {mean(times_ms):4.1f} {max(times_ms):5.1f}")
            return times_ms

        servers_path = "/api/v1/servers"
        report_row("warming up", servers_path, [f"{word} {n}" for n, word in enumerate(COMMON_WORD_QUERIES)])
        typical_times_ms = report_row("keywords", servers_path, KEYWORD_QUERIES) + report_row(
            "tasks", servers_path, TASK_QUERIES
        )
        report_row("the same again", servers_path, KEYWORD_QUERIES + TASK_QUERIES)
        report_row("very common words", servers_path, COMMON_WORD_QUERIES)
        report_row("2,000 characters", servers_path, generate_long_queries())
        report_row("tool search", "/api/v1/tools", [f"list {query}" for query in KEYWORD_QUERIES])
        report_row("first pages", servers_path, map(str, range(20)), "cursor")
        report_row("last pages", servers_path, map(str, range(count - 60, count - 40)), "cursor")
        print(f"keywords and tasks: median {median(typical_times_ms):.1f}, mean {mean(typical_times_ms):.1f}")
        print(f"web process: {web_process.memory_info().rss / 2**20:.0f} MB resident")


if __name__ == "__main__":
    main()
