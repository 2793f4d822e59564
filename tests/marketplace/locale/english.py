"""Finds English text on a page that should be in Chinese."""

import re
from html.parser import HTMLParser

from marketplace.locale.update import CATALOG_FILES
from registry.hosts.loader import load_hosts

# A standalone word. One that is adjacent to a digit, a slash or similar is part of a name or URL.
WORD = re.compile(r"(?<![\w./@:=<{$~-])[A-Za-z]{2,}(?![\w/@=>}-]|[.:][\w/])", re.A)
HAN = re.compile("[\u4e00-\u9fff]")
STATUS_LINE = re.compile(r"HTTP \d{3}[A-Za-z ]*")
TEXT_ATTRIBUTES = ("alt", "aria-label", "placeholder", "title")
CODE_TAGS = ("code", "kbd", "pre", "script", "style", "textarea")
VOID_TAGS = ("br", "hr", "img", "input", "link", "meta")

# Written the same way in Chinese.
UNTRANSLATED_NAMES = {
    *WORD.findall(" ".join(host.name for host in load_hosts().values())),
    *WORD.findall(
        "Plaza MCP Token API JSON URL README OAuth Webhook GitHub Markdown HTML UTC ms KB Linux macOS Windows"
    ),
    *WORD.findall("Streamable HTTP SSE stdio npm PyPI Docker OCI NuGet MCPB LDAP Control Command Mac"),
}
# Also allowed inside a Chinese sentence.
WORDS_IN_TRANSLATIONS = set(
    WORD.findall("\n".join(re.findall(r"^msgstr.*", CATALOG_FILES[0].read_text("utf-8"), re.M)))
)


class PageText(HTMLParser):
    """Collects a page's links, and its text except for code and elements with `lang="en"`."""

    def __init__(self, html):
        super().__init__()
        self.texts, self.links, self.open_tags = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = {name: value or "" for name, value in attrs}
        if tag == "a":
            self.links.append(attrs.get("href", ""))
        is_exempt = tag in CODE_TAGS or attrs.get("lang") == "en" or "mono" in attrs.get("class", "").split()
        is_exempt |= attrs.get("src", "").startswith("/static/admin/")  # Django gives its icons English names only.
        self.texts += [attrs[name] for name in TEXT_ATTRIBUTES if name in attrs and not is_exempt]
        # Scripts read their messages from data attributes.
        self.texts += [
            value for name, value in attrs.items() if name.startswith("data-") and re.match(r"[A-Z]\w* ", value)
        ]
        if tag == "meta" and attrs.get("name") == "description":
            self.texts.append(attrs["content"])
        if tag not in VOID_TAGS:
            self.open_tags.append((tag, is_exempt))

    def handle_endtag(self, tag):
        while tag in dict(self.open_tags) and self.open_tags.pop()[0] != tag:
            pass

    def handle_data(self, data):
        if not any(is_exempt for _, is_exempt in self.open_tags):
            self.texts.append(data)

    def find_english(self, data=()):
        """Return the texts that contain English words other than those in `data`."""
        return {
            " ".join(text.split())
            for text in self.texts
            if set(WORD.findall(STATUS_LINE.sub("", text))).difference(
                UNTRANSLATED_NAMES, data, WORDS_IN_TRANSLATIONS if HAN.search(text) else ()
            )
        }
