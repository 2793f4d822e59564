"""Fuzzes README rendering with pathological Markdown and HTML: `python -m benchmarks.fuzz_readmes --seconds 600`."""

import html
import re
from collections.abc import Callable
from functools import partial
from random import Random

import nh3
from markdown_it import MarkdownIt

from benchmarks.fuzzing import FuzzCase, run_fuzzer
from registry.catalog import readmes

SIZES = (300, 3_000, 10_000, 20_000, 50_000, readmes.MAX_LENGTH)
FRAGMENTS = (
    *"[]()<>*_`~|\\&!#-+=:\"' \t\n\r\0aé百😀",
    *(
        "\n\n",
        "  \n",
        "    ",
        "> ",
        "- ",
        "1. ",
        "# ",
        "**",
        "~~",
        "```",
        "---\n",
        "===\n",
        "|-",
        "a|b\n-|-\n",
        "word ",
    ),
    *("![", "](", "][", "[a]", "[a]: ", "[a]: /b\n", "[a](b)", "<http://a.example>", "<a@b.example>", "http://百.é/"),
    *("&amp;", "&#x41;", "<!--", "-->", "<?", "<![CDATA[", "<!A", "<a ", "<a href='b'>", "</a>", "<b>", "</b>", "<p>"),
    *("<div>", "</div>", "</p>", "<li>", "<table>", "<td>", "<svg>", "<select>", "<template>", "<script>", "<pre>"),
    *("<em x=", " onclick=a", "[a](javascript:b)", "<img src=a onerror=b>", "\ufeff", "\u2028"),
)
# Each shape is a prefix, and then parts that are repeated to fill equal shares of the size.
REPEATED_SHAPES = {
    "sparse tables": ("", "|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250 + "\n"),
    "dense table": ("a|b|c|d\n-|-|-|-\n", "a|b|c|d\n"),
    "wide table": ("", "|a", "\n", "|-"),
    "repeated reference": ("[a]: http://a.example/", "b", "\n\n", "[a] "),
    "repeated reference title": ("[a]: b '", "c", "'\n\n", "[a] "),
    "unclosed reference title": ("", "[a]: b '\n"),
    "reference definitions": ("", "[a]: b\n"),
    "nested emphasis": ("", "*a **a ", " a** a*"),
    "unmatched emphasis": ("", "*a_ "),
    "emphasis in multiples of three": ("a**b", "c* "),
    "asterisks": ("", "*", "a", "*"),
    "nested brackets": ("", "[", "a", "]"),
    "nested images": ("", "![", "a", "](b)"),
    "bracket groups": ("[a]: b\n\n", "[" * 19 + "a*" * 50 + "]" * 19),
    "unclosed links": ("", "[a](b"),
    "unclosed angle links": ("", "[a](<b"),
    "unclosed long links": ("", "[a](" * 30, "b"),
    "unclosed link titles": ("", '[a](b "'),
    "escaped link titles": ("", '[a](b (\\"'),
    "links after spaces": ("", "[a](" + " " * 100),
    "international host": ("<http://", "".join(map(chr, range(0x4E00, 0x5E00))), ">"),
    "backtick runs": ("", "".join("e" + "`" * length for length in range(1, 600))),
    "nested quotes": ("", ">"),
    "lazy quote lines": (">" * 15 + "a\n", "a\n"),
    "nested lists": ("", "".join("  " * depth + "- a\n" for depth in range(40))),
    "list markers": ("", "- "),
    "list items": ("", "- a\n"),
    "blank lines in lists": ("- " * 8 + "a", "\n"),
    "unclosed comments": ("a", "<!--"),
    "unclosed tags": ("a", "<a b='", ">"),
    "angle brackets": ("", "<", ">"),
    "nested elements": ("", "<div>"),
    "quotes left open by HTML": ("", ">" * 18 + "<object>\n\n"),
    "unmatched end tags": ("<div>", "<span>", "</x>"),
    "copied link": ("<p><a href='", "b", "'>", "<p>a"),
    "misnested formatting": ("<div>", "<b><div>", "</b>"),
    "ampersands": ("", "&"),
    "trailing spaces": ("a", " ", "b\n"),
}
FORBIDDEN_HTML = re.compile(r'<(?!/?(?:{})[ >])|<a href="\s*javascript:'.format("|".join(readmes.TAGS)), re.IGNORECASE)


def render_without_limits(source: str) -> str:
    """The reference result: the same parser and sanitizer settings, with no budget."""
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse(source.removeprefix("\ufeff"))
    for token in tokens:
        if token.type.startswith("heading_"):
            token.tag = f"h{min(int(token.tag[1]) + 1, 6)}"
    return nh3.clean(
        parser.renderer.render(tokens, parser.options, {}),
        tags=readmes.TAGS,
        attributes={"a": {"href"}, "ol": {"start"}},
        url_schemes={"http", "https", "mailto"},
        link_rel="nofollow ugc noopener noreferrer",
    )


def build_repetition(size: int, prefix: str, *parts: str) -> str:
    """A part that contains only closing syntax or blank lines is written once."""
    single_parts = {"\n", "\n\n", "'\n\n", "'>", ">", "a", "b\n"} if len(parts) > 1 else set()
    share = (size - len(prefix) - 10) // max(sum(part not in single_parts for part in parts), 1)
    return prefix + "".join(
        part if part in single_parts else (part * (share // len(part) + 1))[:share] for part in parts
    )


def join_numbered(size: int, prefix: str, template: str, suffix: str) -> str:
    numbered = "".join(map(template.format, range(size // len(template))))[: size // 2].rpartition(" ")[0]
    return build_repetition(size, f"{prefix}{numbered}>", suffix)


SHAPES: dict[str, Callable[[int], str]] = {
    **{label: lambda size, parts=parts: build_repetition(size, *parts) for label, parts in REPEATED_SHAPES.items()},  # type: ignore[misc]
    "copied formatting": lambda size: join_numbered(size, "<p>", "<em a={} >", "<p>a"),
    "distinct attributes": lambda size: join_numbered(size * 2 - 100, "<p ", "a{} ", "a")[:size],
}


def generate_source(random: Random) -> tuple[str, str]:
    size = random.choice(SIZES)
    kind = random.choice(["shape", "diluted shape", "repetition", "repetition", "mixture"])
    if kind == "mixture":
        return kind, "".join(random.choices(random.sample(FRAGMENTS, random.randint(2, 30)), k=size))[:size]
    if kind == "repetition":
        parts = ["".join(random.choices(FRAGMENTS, k=random.randint(1, 5))) for _ in range(random.randint(2, 4))]
        return f"repetition of {parts!r}", build_repetition(size, *parts)
    label = random.choice(list(SHAPES))
    if kind == "shape":
        return label, SHAPES[label](size)
    # Cheap text raises the budget, so the shape runs for longer and may stay just within the limit.
    source = SHAPES[label](max(size // random.randint(2, 20), 200))
    return f"diluted {label}", "a" * (size - len(source) - 2) + "\n\n" + source


def verify_readme(source: str, readme: readmes.RenderedReadme) -> None:
    assert readme.source == source.replace("\0", "")
    assert len(readme.html) <= readmes.get_max_html_length(readme.source)
    assert not FORBIDDEN_HTML.search(re.sub(r'(?<=href=")(?!\s*javascript:)[^"]*', "", readme.html))
    if readme.error:
        assert html.unescape(readme.html.removeprefix("<pre>").removesuffix("</pre>")) == readme.source
    else:
        assert readme.html == render_without_limits(readme.source)


def generate_case(random: Random) -> FuzzCase:
    label, source = generate_source(random)
    source = source[: readmes.MAX_LENGTH]
    return FuzzCase(label, len(source.encode()), partial(readmes.render_readme, source), partial(verify_readme, source))


if __name__ == "__main__":
    readmes.render_readme("Loads the parser.")
    run_fuzzer(generate_case, __doc__)
