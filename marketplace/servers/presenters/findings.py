from dataclasses import dataclass
from itertools import groupby

from marketplace.servers.presenters.capabilities import has_only_tool_names
from marketplace.servers.presenters.labels import FINDINGS, LEVELS, Badge, FindingText
from marketplace.servers.result_cache import ResultCache, release_thread_if_large
from registry.analysis.findings import Finding, collect_findings
from registry.catalog.models import Server

MAX_FINDINGS_PER_GROUP = 100

_group_cache = ResultCache(max_bytes=16 * 2**20)


@dataclass(frozen=True)
class FindingGroup:
    code: str
    level: str
    count: int
    findings: list[Finding]  # The first `MAX_FINDINGS_PER_GROUP`.

    @property
    def text(self) -> FindingText:
        return FINDINGS[self.code]

    @property
    def badge(self) -> Badge:
        return LEVELS[self.level]


def group_findings(document: dict, capabilities: dict | None) -> list[FindingGroup]:
    """Return one group per finding code, in descending severity."""
    findings = collect_findings(document, capabilities)
    if has_only_tool_names(capabilities):
        findings = [finding for finding in findings if finding.code != "missing_description"]
    groups = (list(group) for _, group in groupby(findings, key=lambda finding: finding.code))
    return [FindingGroup(group[0].code, group[0].level, len(group), group[:MAX_FINDINGS_PER_GROUP]) for group in groups]


def build_cache_key(server: Server) -> str:
    """The key covers all inputs of the findings. It uses `hash()`, so it is valid only in this process."""
    return f"{server.latest and hash(server.latest.document)}/{server.snapshot and server.snapshot.digest}"


def get_finding_groups(server: Server) -> list[FindingGroup]:
    def compute_groups() -> list[FindingGroup]:
        with release_thread_if_large(server.snapshot.content if server.snapshot else ""):
            return group_findings(server.document, server.snapshot.data if server.snapshot else None)

    return _group_cache.get_or_compute(build_cache_key(server), compute_groups)
