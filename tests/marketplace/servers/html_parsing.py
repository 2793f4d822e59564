import html
import re

from django.utils.html import strip_tags


def extract_text(response):
    """Return the text of the `main` element on one line."""
    main = re.search(r"<main.*</main>", response.text, re.S)[0]
    return " ".join(html.unescape(strip_tags(main.replace("<", " <"))).split())


def list_server_names(response):
    return re.findall(r'class="server-link truncate" href="/servers/([^"]+)"', response.text)


def find_link(response, tag_substring):
    """Return the `href` of the first link whose start tag contains `tag_substring`."""
    tag = next(tag for tag in re.findall(r"<a [^>]*>", response.text) if tag_substring in tag)
    return html.unescape(re.search(r'href="([^"]*)"', tag)[1])
