"""Checks the committed catalog against the strings that the source marks for translation."""

import gettext
import re

import pytest

from marketplace.locale import update

pytestmark = [pytest.mark.needs("xgettext"), pytest.mark.one_database]

[CATALOG] = update.CATALOG_FILES
PLACEHOLDER_OR_TAG = re.compile(r"%\(\w+\)[sd]|</?\w[^>]*>")
HAN = "[\u4e00-\u9fff]"


def read_entries(compiled):
    """Return (msgid, translation) pairs. Chinese has one plural form, so a plural is listed under its singular."""
    with compiled.open("rb") as file:
        catalog = gettext.GNUTranslations(file)._catalog
    return [(key[0] if isinstance(key, tuple) else key, text) for key, text in catalog.items() if key]


@pytest.fixture(scope="module")
def committed_entries():
    return read_entries(CATALOG.with_suffix(".mo"))


def test_every_marked_string_is_translated():
    untranslated = update.list_untranslated(
        update.merge_catalog(CATALOG, update.extract_messages(update.find_source_files()))
    )
    assert not untranslated, f"Run `make messages`, and translate:\n{untranslated}"


def test_compiled_catalog_matches_po_file(committed_entries, tmp_path):
    update.compile_catalog(tmp_path / "fresh.mo", CATALOG)
    assert committed_entries == read_entries(tmp_path / "fresh.mo"), "Run `make messages`."


def test_translations_keep_placeholders_and_markup(committed_entries):
    def extract_placeholders(text):
        return sorted(PLACEHOLDER_OR_TAG.findall(text))

    assert [
        (english, text)
        for english, text in committed_entries
        if extract_placeholders(english) != extract_placeholders(text)
    ] == []


def test_translations_use_full_width_punctuation(committed_entries):
    # A straight quote would also end an HTML attribute that contains the translation.
    assert [text for _, text in committed_entries if re.search(rf'{HAN}[,.;:?!(]|"(?![^<]*>)', text)] == []


def test_new_and_fuzzy_strings_are_listed_wherever_they_are_marked(tmp_path):
    sources = {
        "templates/page.html": """<c-card title="{% translate 'In an attribute' %}">{% translate "Done" %}</c-card>""",
        "templates/mail.txt": "{% blocktranslate count n=1 %}One mail{% plural %}{{ n }} mails{% endblocktranslate %}",
        "registry/hosts/messages.py": 'how = gettext_noop("Without Django")',
        "marketplace/forms.py": 'label = _("Unsure")',
        "django.po": CATALOG.read_text("utf-8").partition("\n\n")[0]
        + '\n\nmsgid "Done"\nmsgstr "完成"\n\n#, fuzzy\nmsgid "Unsure"\nmsgstr "不确定"\n',
    }
    for name, text in sources.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    template = update.extract_messages({name: tmp_path / name for name in sources if name != "django.po"})
    untranslated = update.list_untranslated(update.merge_catalog(tmp_path / "django.po", template))
    assert set(re.findall(r'^msgid "(.*)"', untranslated, re.M)) == {
        "In an attribute",
        "One mail",
        "Without Django",
        "Unsure",
    }
    assert "templates/page.html:1" in untranslated
