"""Renders a publisher's Markdown to sanitized HTML of bounded size."""

from dataclasses import dataclass
from html import escape

from registry.protocol.messages import gettext_noop

MAX_LENGTH = 200_000
MAX_HTML_EXPANSION = 6  # Escaping alone can multiply the length by five.
HTML_LENGTH_ALLOWANCE = 50_000
# No images: pages load nothing from another origin.
TAGS = {
    *("a", "blockquote", "br", "code", "del", "details", "em", "h2", "h3", "h4", "h5", "h6", "hr", "kbd", "li", "ol"),
    *("p", "pre", "s", "strong", "sub", "summary", "sup", "table", "tbody", "td", "th", "thead", "tr", "ul"),
}
TOO_COMPLEX = gettext_noop(
    "The README is too complex to render as Markdown. Reduce its tables, nesting, repeated links or HTML tags."
)


@dataclass(frozen=True)
class RenderedReadme:
    source: str
    html: str
    error: str = ""  # Set if `source` exceeds a rendering limit. `html` then shows it as plain text.


def get_max_html_length(source: str) -> int:
    return HTML_LENGTH_ALLOWANCE + MAX_HTML_EXPANSION * len(source)


def render_readme(source: str) -> RenderedReadme:
    """Render `source`. Call this before acquiring the write lock."""
    source = source.replace("\0", "")
    html = _render_markdown(source) if source else ""
    if html is None or len(html) > get_max_html_length(source):
        return RenderedReadme(source, f"<pre>{escape(source, quote=False)}</pre>", TOO_COMPLEX)
    return RenderedReadme(source, html)


def _render_markdown(source: str) -> str | None:
    """Return None if `source` exceeds the rendering budget."""
    import nh3  # Imported lazily, because every command loads this module and few render a README.

    from registry.catalog.markdown_limits import BoundedMarkdown, RenderLimitError

    parser = BoundedMarkdown(source.removeprefix("\ufeff"))
    try:
        tokens = parser.parse_source()
        for token in tokens:
            if token.type.startswith("heading_"):  # The page already has an `h1`.
                token.tag = f"h{min(int(token.tag[1]) + 1, 6)}"
        html = parser.render_tokens(tokens)
    except RenderLimitError:
        return None
    return nh3.clean(
        html,
        tags=TAGS,
        attributes={"a": {"href"}, "ol": {"start"}},
        url_schemes={"http", "https", "mailto"},
        link_rel="nofollow ugc noopener noreferrer",
    )
