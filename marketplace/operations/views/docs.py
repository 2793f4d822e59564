"""Serves the Markdown files of `docs/` as the site's manual."""

import re
from functools import cache
from typing import NamedTuple

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_safe
from markdown_it import MarkdownIt

SLUGS_BY_AUDIENCE = {
    _("For users"): "using search hosts accounts profiles syncing gateway findings alerts",
    _("For server authors"): "publishing probing",
    _("APIs"): "api registry-api agents",
    _("For operators"): (
        "operating settings network catalog monitoring sandbox moderation security performance changelog"
    ),
    _("For contributors"): "architecture contributing design-system translating",
}
SLUGS = " ".join(SLUGS_BY_AUDIENCE.values()).split()
PAGE_LINK = re.compile(r"(?:\.\./|docs/)?([\w-]+)\.md(#.*)?")


class Page(NamedTuple):
    slug: str
    title: str
    html: SafeString


@cache
def render_page(slug: str) -> Page:
    path = settings.ASSETS_DIRECTORY / ("CHANGELOG.md" if slug == "changelog" else f"docs/{slug}.md")
    title, _separator, body = path.read_text("utf-8").partition("\n")
    parser = MarkdownIt("js-default")
    tokens = parser.parse(body)
    for index, token in enumerate(tokens):
        if token.type == "heading_open":  # GitHub's anchor format, so that a link works in both.
            token.attrs["id"] = re.sub(r"[^\w -]", "", tokens[index + 1].content.lower()).replace(" ", "-")
        if token.attrs.pop("style", "") == "text-align:right":  # The content security policy forbids inline styles.
            token.attrs["class"] = "align-end"
        for child in token.children or ():
            if link := PAGE_LINK.fullmatch(str(child.attrs.get("href", ""))):
                child.attrs["href"] = f"/docs/{link[1].lower()}{link[2] or ''}"
    # The regions that scroll horizontally must be reachable by keyboard.
    html = re.sub(r"<(pre|table)>", r'<\1 tabindex="0">', parser.renderer.render(tokens, parser.options, {}))
    return Page(slug, title.removeprefix("# "), mark_safe(html))


@require_safe
def list_pages(request: HttpRequest) -> HttpResponse:
    groups = {audience: [render_page(slug) for slug in slugs.split()] for audience, slugs in SLUGS_BY_AUDIENCE.items()}
    return render(request, "operations/docs/index.html", {"groups": groups})


@require_safe
def show_page(request: HttpRequest, slug: str) -> HttpResponse:
    if slug not in SLUGS:
        raise Http404
    return render(request, "operations/docs/page.html", {"page": render_page(slug)})
