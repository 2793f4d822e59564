"""Fits and checks the token estimate: `python -m benchmarks.token_cost LISTINGS.jsonl.gz`.

Needs `bpe-openai`, which Plaza itself does not. Each line of the file is an object with `tools`.
Weights are fitted on half of the listings; the errors are those of the weights in use, on the other half.
"""

import re
import sys
import time
import zlib

import bpe_openai
import numpy as np

from benchmarks import records
from registry.analysis import token_count
from registry.analysis.items import encode_canonical_json

CHINESE = re.compile("[\u4e00-\u9fff]")
# Too rare in listings to fit: set from prose in Russian, Arabic and Hindi, and from common emoji.
FIXED_WEIGHTS = {b"g": 0.17, b"e": 1.7}


def fit_weights(listings: list[dict]) -> dict[bytes, float]:
    """Least squares on the relative error, so that a small listing counts as much as a large one."""
    runs = [run for run in token_count.WEIGHTS if run not in FIXED_WEIGHTS]
    rows, targets = [], []
    for listing in listings:
        kinds = b"".join(map(token_count.classify_bytes, listing["tools"]))
        rows.append([kinds.count(run) / listing["true"] for run in runs])
        targets.append(1 - sum(weight * kinds.count(run) for run, weight in FIXED_WEIGHTS.items()) / listing["true"])
    weights = np.linalg.lstsq(np.array(rows), np.array(targets))[0]
    return {run: round(float(weight), 3) for run, weight in zip(runs, weights, strict=True)} | FIXED_WEIGHTS


def report_errors(label: str, listings: list[dict]) -> None:
    errors = np.array([abs(token_count.sum_tool_tokens(listing) / listing["true"] - 1) for listing in listings])
    print(
        f"{label}: {len(errors)} listings, {np.mean(errors <= 0.1):.1%} within 10%, "
        f"median error {np.median(errors):.1%}, worst {errors.max():.1%}"
    )


def main(path: str) -> None:
    encoding = bpe_openai.get_encoding("o200k_base")
    listings = [listing for listing in records.read_records(path) if listing["tools"]]
    training_set, held_out = [], []
    for listing in listings:
        texts = [encode_canonical_json(tool).decode() for tool in listing["tools"]]
        listing["true"] = sum(len(encoding.encode(text, disallowed_special=())) for text in texts)
        listing["chinese"] = len(CHINESE.findall("".join(texts))) >= 20
        # Split by content, so that duplicates of a server are in the same set.
        (held_out if zlib.crc32(texts[0].encode()) % 2 else training_set).append(listing)
    print("Fitted weights:", fit_weights(training_set))
    report_errors("Held out", held_out)
    report_errors("Held out, Chinese", [listing for listing in held_out if listing["chinese"]])
    report_errors("All Chinese", [listing for listing in listings if listing["chinese"]])
    started = time.process_time()
    for listing in listings:
        token_count.sum_tool_tokens(listing)
    print(f"{(time.process_time() - started) / len(listings) * 1000:.3f} ms of CPU for a listing, on average")


if __name__ == "__main__":
    main(sys.argv[1])
