import gzip
import html
import json

import pytest

from benchmarks import fuzz_readmes
from benchmarks.fuzzing import check_seeds
from registry.catalog import readmes
from tests.support.needs import SHARED_DIRECTORY


def test_random_markdown_renders_unchanged_or_as_plain_text(monkeypatch):
    monkeypatch.setattr(fuzz_readmes, "SIZES", (300, 3_000))
    check_seeds(fuzz_readmes.generate_case, range(150))


@pytest.mark.parametrize(
    "shape", ["nested lists", "nested quotes", "copied link", "copied formatting", "distinct attributes"]
)
def test_markdown_over_limit_renders_as_plain_text(shape):
    source = fuzz_readmes.SHAPES[shape](20_000)
    assert readmes.render_readme(source).html == f"<pre>{html.escape(source, quote=False)}</pre>"


@pytest.mark.parametrize(
    "section",
    [
        "| Tool | Read | Write |\n|---|---|---|\n" + "| `list_files` | ✅ | ❌ |\n" * 50,
        "- [Name](https://example.com/project) - **Lists** the files of a directory.\n" * 20,
        f"[![Install](https://example.com/a.svg)](https://example.com/?config={'a' * 2000})\n\n" + "Text.\n\n" * 50,
        "<table>\n" + "<tr><td><code>list_files</code></td><td>Lists the files.</td></tr>\n" * 5 + "</table>\n",
    ],
    ids=["table", "link list", "install badge", "HTML table"],
)
def test_long_typical_readme_renders_as_markdown(section):
    source = f"{section}\n" * (60_000 // len(section))
    assert readmes.render_readme(source).html == fuzz_readmes.render_without_limits(source)


@pytest.mark.slow
@pytest.mark.needs("shared")
def test_real_readmes_render_unchanged():
    with gzip.open(SHARED_DIRECTORY / "data" / "readmes.jsonl.gz") as lines:
        sources = [json.loads(line)["readme"] for line in lines]
    assert len(sources) == 500
    for source in sources:
        assert readmes.render_readme(source).html == fuzz_readmes.render_without_limits(source)
