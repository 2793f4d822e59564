import re
from urllib.parse import urldefrag, urljoin

import pytest

from tests.support.needs import ROOT

pytestmark = [pytest.mark.django_db, pytest.mark.one_database]


def test_footer_links_to_an_index_of_every_docs_file(client):
    assert 'href="/docs"' in client.get("/").text.partition("<footer")[2]
    slugs = re.findall(r'href="/docs/([\w-]+)"', client.get("/docs").text)
    assert sorted(slugs) == sorted(["changelog", *(path.stem for path in (ROOT / "docs").glob("*.md"))])


def test_every_link_between_docs_pages_resolves(client):
    pages = {path: client.get(path).text for path in re.findall(r'href="(/docs/[\w-]+)"', client.get("/docs").text)}
    links = {
        (path, *urldefrag(urljoin(path, href)))
        for path, html in pages.items()
        for href in re.findall(
            r'href="(?!https?:)([^"]+)"', re.search(r'<div class="prose".*</article>', html, re.S)[0]
        )
    }
    assert len(links) > len(pages)
    broken_links = [
        (source, target, anchor)
        for source, target, anchor in links
        if target != "/docs" and (target not in pages or (anchor and f'id="{anchor}"' not in pages[target]))
    ]
    assert broken_links == []


def test_docs_pages_have_no_inline_style(client):
    html = client.get("/docs/performance").text
    assert '<td class="align-end">' in html and " style=" not in html


@pytest.mark.parametrize("slug", ["missing", "README", "screenshot"])
def test_unlisted_slug_is_not_found(client, slug):
    assert client.get(f"/docs/{slug}").status_code == 404
