"""The share of servers that each finding flags: `python -m benchmarks.findings RECORDS.jsonl.gz [CODE]`.

With CODE, it also prints each flagged item. Each line of the file is an exported record, or an object with `tools`.
"""

import sys
import time
from collections import Counter

from benchmarks.records import OBSERVED_KEY, read_records
from registry.analysis.findings import LEVELS, collect_findings


def main(path: str, selected_code: str = "") -> None:
    records = read_records(path)
    counts_by_code: Counter[str] = Counter()
    with_tools_count = 0
    started = time.process_time()
    for record in records:
        server, listing = record.get("server", record), record.get("_meta", {}).get(OBSERVED_KEY, record)
        with_tools_count += bool(listing.get("tools"))
        first_by_code = {finding.code: finding for finding in reversed(collect_findings(server, listing))}
        counts_by_code.update(first_by_code.keys())
        if finding := first_by_code.get(selected_code):
            print(f"{server['name']} | {finding.subject} | {finding.evidence}")
    cpu_ms = (time.process_time() - started) / len(records) * 1000
    print(f"{len(records)} servers, {with_tools_count} with tools, {cpu_ms:.2f} ms of CPU each")
    for code, level in LEVELS.items():
        count = counts_by_code[code]
        share, share_with_tools = count / len(records), count / (with_tools_count or 1)
        print(f"{code:24}{level:9}{count:6}{share:8.2%} of all{share_with_tools:8.2%} with tools")


if __name__ == "__main__":
    main(*sys.argv[1:])
