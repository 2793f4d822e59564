"""Fuzzes the reader of `plaza import`: `python -m benchmarks.fuzz_import_reader --seconds 600`.

A case is a file of valid records, with corrupted records or pathological JSON between them. Each valid record must
be read unchanged. Only pathological JSON may hide one, and the reader must then report a range that contains it.
"""

import gzip
import io
import json
import re
from functools import partial
from random import Random
from typing import Any
from unittest.mock import patch

from benchmarks.fuzzing import FuzzCase, run_fuzzer
from registry.catalog import json_stream
from registry.hosts import jsonc

RECORD_COUNTS = (1, 3, 20, 200, 1000)
SIZES = (100, 3_000, 30_000, 300_000)
SIZE_LIMIT_PROBABILITY = 0.005
REDUCED_RECORD_LIMIT = 20_000  # Exercises the handling of oversized records far more often than the real limit.
TEXTS = (
    "Forecasts.",
    'say "hi"',
    "a\\",
    "}, {",
    '{"name": "a.b/c"}',
    "http://a.example/*",
    "*/ // #",
    "百度 é 😀",
    "[",
    ",]",
)
FRAGMENTS = (
    *"{}[]\",:\\/*#\n\t 1-e.'a\ufeff百",
    *("//", "/*", "*/", '{"a":', '{"name":', '{"server":{', '{"servers":[', '{"metadata":', "{}", "[]", "null", "```"),
)
# Each shape is a prefix, a repeated part and a suffix.
SHAPES = {
    "nested arrays": ('{"a":', "[", ""),
    "nested objects": ("", '{"a":', ""),
    "nested objects on lines": ("", '{"a":\n', ""),
    "nested array elements": ("", '{"name":[0,', "oops"),
    "long string": ('{"a":"', "b", '"}'),
    "escapes": ('{"a":"', '\\"', '"}'),
    "unterminated string": ('{"a":"', "b", ""),
    "long number": ('{"a":', "1", "}"),
    "many values": ('{"a":[', "[],", "0]}"),
    "many keys": ("{", '"a":0,', "}"),
    "many comments": ("{", "/**/", "}"),
    "unterminated comments": ("", "{/*\n", ""),
    "unterminated line-start comments": ("x", "\n/*", ""),
    "unterminated comments in a record": ("{", "/* ", ""),
    "unterminated comments between records": ("", '{"name":"a.b/c","version":"1"}/*\n', ""),
    "invalid lines": ("", '{"":x\n', ""),
    "invalid objects": ("", '{"name":}', ""),
    "scalars": ("", "1,", ""),
    "empty objects": ("", "{},", ""),
    "empty pages": ("", '{"servers":[]},', ""),
    "whitespace": ('{"a":', " ", "1}"),
    "colons": ("x", ": ", ""),
}
LAYOUTS = {
    "lines": ("", "\n", "\n"),
    "one-line array": ("[", ",", "]"),
    "array": ("[\n", ",\n", ",\n]\n"),
    "page": ('{"servers": [', ", ", '], "metadata": {"count": 1}}'),
    "page with a total": ('{"total": 1, "servers": [\n', ", // next\n", "]}"),
}
SKIPPED_RANGE = re.compile(r"from column (\d+) up to (?:line (\d+), column (\d+)|the end of the file)$")


def generate_record(random: Random, index: int) -> dict[str, Any]:
    fields = [
        ("name", f"com.example/server{index}-{index}"),  # No corruption turns it into another record's name.
        ("version", "1.0.0"),
        ("description", random.choice(TEXTS)),
        ("packages", [{"registry_name": "docker", "name": "acme/image", "version": "1"}] * random.randint(0, 2)),
    ]
    document = dict(random.sample(fields, len(fields)))
    tools = [{"name": "get", "description": random.choice(TEXTS)}] * random.randint(0, 3)
    return document if random.random() < 0.5 else {"server": document, "_meta": {"observed": {"tools": tools}}}


def serialize_record(random: Random, record: dict[str, Any], indent: int | None) -> str:
    text = json.dumps(record, indent=indent, ensure_ascii=random.random() < 0.5)
    if random.random() < 0.1:
        text = text[:-1] + random.choice([",", "/* } */", ', // "\n']) + "}"
    return text


def insert_syntax_error(random: Random, text: str) -> str:
    index = random.randrange(1, len(text))
    return random.choice(
        [text[:index], text[:index] + text[index + 1 :], text[:index] + random.choice('"{[,x') + text[index:]]
    )


def generate_pathological_text(random: Random) -> tuple[str, str]:
    size = random.choice(SIZES)
    if random.random() < SIZE_LIMIT_PROBABILITY:
        size = json_stream.MAX_RECORD_BYTES + random.choice([-100, 100])
    if random.random() < 0.5:
        label = random.choice(list(SHAPES))
        prefix, part, suffix = SHAPES[label]
    else:
        prefix, part, suffix = ("".join(random.choices(FRAGMENTS, k=random.randint(1, 5))) for _ in range(3))
        label = f"repetition of {(prefix, part, suffix)!r}"
    return label, prefix + part * (size // len(part)) + suffix


def read_file(data: bytes, record_limit: int) -> list[json_stream.ParsedRecord]:
    """Keep one of each run of values that are not objects, so that memory stays proportional to the records."""
    results: list[json_stream.ParsedRecord] = []
    with patch.object(json_stream, "MAX_RECORD_BYTES", record_limit):
        for parsed in json_stream.read_records(io.BufferedReader(io.BytesIO(data))):
            if parsed.error or (parsed.value and isinstance(parsed.value, dict)) or not results or results[-1].value:
                results.append(parsed)
    return results


def get_record_name(value: Any) -> Any:
    document = value.get("server", value) if isinstance(value, dict) else None
    return str(document.get("name")) if isinstance(document, dict) else None


def is_reported(position: tuple[int, int], errors: list[json_stream.ParsedRecord]) -> bool:
    for parsed in reversed(errors):
        if not (match := SKIPPED_RANGE.search(parsed.error)):
            if parsed.line <= position[0] or "ends before" in parsed.error:
                return True
        elif (parsed.line, int(match[1])) <= position and (not match[2] or position < (int(match[2]), int(match[3]))):
            return True
    return False


def verify_results(
    text: str,
    expected: dict[int, Any],
    kind: str,
    may_skip_records: bool,
    pathological_text: str,
    results: list[json_stream.ParsedRecord],
) -> None:
    values = {get_record_name(parsed.value): parsed.value for parsed in results}
    errors = [parsed for parsed in results if parsed.error]
    if kind == "valid":
        assert [parsed.value for parsed in results] == list(expected.values()), errors[:1]
    missing = {offset: record for offset, record in expected.items() if values.get(get_record_name(record)) != record}
    # An unclosed value can take a record as its element, and a comment as its text.
    nested_names = set(re.findall(r"com\.example/server[\d-]+", repr([parsed.value for parsed in results])))
    last_line = pathological_text.rpartition("\n")[2]
    comment_start = text.find(pathological_text) + len(pathological_text)
    comment_end = comment_start
    if "/*" in pathological_text:
        comment_end = (text + "*/").index("*/", comment_start)
    if "//" in last_line or "#" in last_line or comment_end > comment_start:
        comment_end = (text + "\n").index("\n", min(comment_end, len(text)))
    line, line_start, previous_offset = 1, 0, 0
    for offset, record in missing.items():
        line += text.count("\n", previous_offset, offset)
        line_start, previous_offset = max(line_start, text.rfind("\n", previous_offset, offset) + 1), offset
        if not ((errors and get_record_name(record) in nested_names) or comment_start <= offset < comment_end):
            assert may_skip_records and is_reported((line, offset - line_start + 1), errors), (record, errors[:3])


def generate_case(random: Random) -> FuzzCase:
    layout, kind = random.choice(list(LAYOUTS)), random.choice(["valid", "corrupted", "pathological", "pathological"])
    text, separator, suffix = LAYOUTS[layout]
    label, indent = f"{kind} {layout}", random.choice([None, None, 2])
    record_count = random.choice(RECORD_COUNTS)
    pathological_index = random.randrange(record_count) if kind == "pathological" else -1
    pieces, offset, expected = [text], len(text), {}
    pathological_text, may_skip_records = "", kind == "pathological"
    for index in range(record_count):
        record = generate_record(random, index)
        piece = serialize_record(random, record, indent)
        if index == pathological_index:
            shape, pathological_text = generate_pathological_text(random)
            piece = pathological_text
            label += f", {shape}"
        elif kind == "corrupted" and index % 7 == 1:
            piece = insert_syntax_error(random, json.dumps(record, indent=indent))
            # A misplaced quote can start a comment. The records in it may be skipped, if that is reported.
            may_skip_records |= any(jsonc.find_comments(piece))
        else:
            expected[offset] = record
        pieces.append(piece + (separator if index < record_count - 1 else suffix))
        offset += len(pieces[-1])
    text = "".join(pieces)
    data = text.replace("\n", random.choice(["\n", "\r\n"])).encode(random.choice(["utf-8", "utf-8-sig", "utf-16"]))
    is_limit_reduced = len(pathological_text) <= 2 * max(SIZES) and random.random() < 0.3
    record_limit = REDUCED_RECORD_LIMIT if is_limit_reduced else json_stream.MAX_RECORD_BYTES
    run = partial(read_file, gzip.compress(data, 1) if random.random() < 0.2 else data, record_limit)
    return FuzzCase(
        label, len(data), run, partial(verify_results, text, expected, kind, may_skip_records, pathological_text)
    )


if __name__ == "__main__":
    run_fuzzer(generate_case, __doc__)
