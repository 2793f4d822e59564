"""`make messages`: updates and compiles each catalog, and lists untranslated strings. Requires GNU gettext.

Unlike `makemessages`, it also extracts strings of allauth and Django, and writes no file beside the sources.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import allauth
import django
from django.utils.translation import templatize

ROOT = Path(__file__).parents[2]
CATALOG_FILES = sorted(Path(__file__).parent.glob("*/LC_MESSAGES/django.po"))
PROJECT_PATTERNS = ("marketplace/**/*.py", "registry/**/*.py", "templates/**/*.*")
# allauth's Chinese catalog is incomplete and uses different terms.
ALLAUTH_PATTERNS = (
    *(f"{part}/{module}.py" for part in ("account", "mfa", "socialaccount") for module in ("adapter", "forms")),
    *("account/fields.py", "mfa/base/forms.py", "mfa/totp/forms.py"),
    *(f"templates/{part}/**/*.*" for part in ("account", "mfa", "socialaccount")),
)
# allauth features that Plaza disables, including its email notifications.
UNUSED_FEATURE_PATTERN = re.compile(
    r"phone|passkey|webauthn|trust|login_code|reset_code|verification_code|unknown_account|email_change"
    r"|mfa/email|socialaccount/email|email/(password_(set|changed)|email_(confirm|deleted))_|base_notification"
)
# Django's Chinese date units read badly before "ago", and it leaves these admin templates untranslated.
DJANGO_PATTERNS = (
    "utils/timesince.py",
    *(f"contrib/admin/templates/admin/{page}.html" for page in ("app_list", "auth/user/add_form")),
)
# In addition to xgettext's defaults.
KEYWORDS = (
    "gettext_lazy",
    "gettext_noop",
    "ngettext_lazy:1,2",
    "pgettext:1c,2",
    "pgettext_lazy:1c,2",
    "npgettext:1c,2,3",
)


def run_command(*command: str | Path, text: str = "", directory: str | None = None) -> str:
    return subprocess.run(
        command, input=text, cwd=directory, check=True, stdout=subprocess.PIPE, encoding="utf-8"
    ).stdout


def find_source_files() -> dict[str, Path]:
    project_files = {str(file.relative_to(ROOT)): file for pattern in PROJECT_PATTERNS for file in ROOT.glob(pattern)}
    library_files = {
        str(file.relative_to(directory.parent)): file
        for library, patterns in ((allauth, ALLAUTH_PATTERNS), (django, DJANGO_PATTERNS))
        for directory in map(Path, library.__path__)
        for pattern in patterns
        for file in directory.glob(pattern)
    }
    return project_files | {
        name: file for name, file in library_files.items() if not UNUSED_FEATURE_PATTERN.search(name)
    }


def extract_messages(files: dict[str, Path]) -> str:
    """Return a .pot template of the strings that `files` mark for translation."""
    with tempfile.TemporaryDirectory() as directory:
        for name, file in files.items():
            text, copy = file.read_text("utf-8"), Path(directory, name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text if file.suffix == ".py" else templatize(text, origin=name), "utf-8")
        options = ["--language=Python", "--from-code=UTF-8", "--add-comments=Translators", "--output=-"]
        output = run_command(
            "xgettext", *options, *(f"--keyword={keyword}" for keyword in KEYWORDS), *sorted(files), directory=directory
        )
    return re.sub(r'"(POT-Creation-Date|Report-Msgid-Bugs-To):.*\n', "", output).replace("=CHARSET", "=UTF-8", 1)


def merge_catalog(catalog: Path, template: str) -> str:
    """Fuzzy matching is disabled, because a guessed translation is easily committed by mistake."""
    return run_command("msgmerge", "--quiet", "--no-fuzzy-matching", catalog, "-", text=template)


def list_untranslated(merged: str) -> str:
    """Return the untranslated and fuzzy entries, with their source locations."""
    filters = ("--untranslated", "--only-fuzzy")
    output = (run_command("msgattrib", option, "--no-obsolete", "--no-wrap", text=merged) for option in filters)
    return "".join(entries.partition("\n\n")[2] for entries in output)


def normalize_catalog(merged: str) -> str:
    """Sort the entries and drop locations and obsolete entries, so that the file changes only when a string does."""
    return run_command("msgattrib", "--no-obsolete", "--no-location", "--no-wrap", "--sort-output", text=merged)


def compile_catalog(compiled: Path, catalog: Path) -> None:
    run_command("msgfmt", "--check-format", "--no-hash", "--output-file", compiled, catalog)


def main() -> int:
    template, is_complete = extract_messages(find_source_files()), True
    for catalog in CATALOG_FILES:
        merged = merge_catalog(catalog, template)
        catalog.write_text(normalize_catalog(merged), "utf-8")
        compile_catalog(catalog.with_suffix(".mo"), catalog)
        if untranslated := list_untranslated(merged):
            print(f"{untranslated}\nTranslate these in {catalog.relative_to(ROOT)}, and run this again.")
            is_complete = False
    return 0 if is_complete else 1


if __name__ == "__main__":
    sys.exit(main())
