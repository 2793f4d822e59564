import re

from tests.support.needs import ROOT

# Set by one of Plaza's processes for another.
INTERNAL_VARIABLES = {"PLAZA_LOCAL_URL", "PLAZA_WORKER_PARENT"}


def test_settings_docs_list_exactly_the_variables_in_use():
    source = "".join(file.read_text() for part in ("marketplace", "registry") for file in (ROOT / part).rglob("*.py"))
    variables = set(re.findall(r'"(PLAZA_[A-Z_]+)"', source))
    variables |= set(re.findall(r"\$\{(PLAZA_\w+)", (ROOT / "compose.yaml").read_text()))
    for provider in re.findall(r'_read_oauth_client\("([A-Z]+)"\)', source):
        variables |= {f"PLAZA_{provider}_CLIENT_ID", f"PLAZA_{provider}_CLIENT_SECRET"}
    assert set(re.findall(r"PLAZA_[A-Z_]+", (ROOT / "docs/settings.md").read_text())) == variables - INTERNAL_VARIABLES
