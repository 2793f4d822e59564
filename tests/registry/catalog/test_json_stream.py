import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import fuzz_import_reader
from benchmarks.fuzzing import check_seeds
from registry.catalog import json_stream
from tests.support.catalog import build_document

DOCUMENTS = [build_document(f"com.example/s{n}", title="百度 é") for n in range(3)]
LINES = "".join(json.dumps(document, ensure_ascii=False) + "\n" for document in DOCUMENTS)
LAYOUTS = {
    "lines": LINES,
    "commented lines": "# a note\n\n" + LINES.replace("\n", "\n\n// another\n"),
    "array": json.dumps(DOCUMENTS),
    "indented array": json.dumps(DOCUMENTS, indent=2),
    "page": json.dumps({"servers": DOCUMENTS, "metadata": {"count": 3}}, indent=1),
    "page with sorted keys": json.dumps({"servers": DOCUMENTS, "metadata": {"count": 3}}, sort_keys=True),
    "page with another key first": json.dumps({"total": 3, "servers": DOCUMENTS}),
    "one page per line": "\n".join(json.dumps({"servers": [document]}) for document in DOCUMENTS),
    "concatenated documents": "".join(json.dumps(document, indent=2) for document in DOCUMENTS),
}
ENCODERS = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
}


def read_all_records(data):
    return list(json_stream.read_records(io.BufferedReader(io.BytesIO(data))))


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_reader_supports_every_layout_and_encoding(layout, encoding):
    assert [record.value for record in read_all_records(ENCODERS[encoding](LAYOUTS[layout]))] == DOCUMENTS


@given(st.integers(1, 300), st.sampled_from(list(LAYOUTS)))
def test_reader_handles_any_chunk_boundary(chunk_length, layout):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "CHUNK_LENGTH", chunk_length)
        assert [record.value for record in read_all_records(LAYOUTS[layout].encode() * 4)] == DOCUMENTS * 4


@pytest.mark.parametrize(
    "invalid_line", ['{"name": ', '{"name": "cut', "nonsense", "[" * 100_000, '["unclosed", ', "[1, 2]"]
)
def test_reader_skips_only_invalid_line(invalid_line):
    first, *rest = LINES.splitlines()
    records = read_all_records("\n".join([first, invalid_line, *rest]).encode())
    assert [record.value for record in records if isinstance(record.value, dict)] == DOCUMENTS
    assert 2 in [record.line for record in records if not isinstance(record.value, dict)]


def test_reader_skips_only_invalid_array_element():
    records = read_all_records(LAYOUTS["indented array"].replace('"com.example/s1"', "oops").encode())
    assert [record.value for record in records] == [DOCUMENTS[0], None, DOCUMENTS[2]]
    assert "Invalid JSON" in records[1].error


def test_reader_reports_truncated_file():
    assert "ends before" in read_all_records(LAYOUTS["array"][:-1].encode())[-1].error
    assert "corrupt or truncated" in read_all_records(gzip.compress(LINES.encode())[:-20])[-1].error


def test_reader_rejects_oversized_record(monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_RECORD_BYTES", 2**20)
    records = read_all_records((json.dumps({"name": "x" * 2**23}) + "\n" + LINES).encode())
    assert records[0].error == "The record is larger than 1 MiB."
    assert [(record.line, record.value) for record in records[1:]] == list(enumerate(DOCUMENTS, 2))


@pytest.mark.parametrize("chunk_length", [50, json_stream.CHUNK_LENGTH])
def test_reader_reports_every_record_lost_to_random_corruption(monkeypatch, chunk_length):
    monkeypatch.setattr(json_stream, "CHUNK_LENGTH", chunk_length)
    monkeypatch.setattr(fuzz_import_reader, "RECORD_COUNTS", (1, 3, 20))
    monkeypatch.setattr(fuzz_import_reader, "SIZES", (100, 3_000))
    monkeypatch.setattr(fuzz_import_reader, "SIZE_LIMIT_PROBABILITY", 0)
    check_seeds(fuzz_import_reader.generate_case, range(300))


def test_unclosed_objects_beyond_the_size_limit_are_not_rescanned_for_each_line(monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_RECORD_BYTES", 2000)
    records = read_all_records(('{"a":\n' * 2000).encode())
    assert len(records) < 50
    assert records[-1].error.endswith("up to the end of the file")


def test_misplaced_quote_does_not_comment_out_following_records():
    first, second, third = (json.dumps(document) for document in DOCUMENTS)
    corrupted = first.replace('"Forecasts."', '"See https:"//a.example"')
    text = f"[{corrupted},{second},{third[:-1]}\n}}]"
    results = read_all_records(text.encode())
    assert [record.value for record in results if not record.error] == DOCUMENTS[1:]
    assert "a quote may be misplaced" in results[0].error


def test_reader_ignores_commented_out_name_in_record():
    text = json.dumps(DOCUMENTS[0]).replace("{", '{ // "name": "com.example/old",\n', 1)
    assert [record.value for record in read_all_records(text.encode())] == DOCUMENTS[:1]
