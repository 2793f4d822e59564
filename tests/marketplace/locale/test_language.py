from datetime import timedelta

import pytest
from django.utils import timezone, translation
from django.utils.html import strip_tags

from marketplace.core.templatetags.ui import ago
from tests.marketplace.locale.english import PageText


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("accept_language", "language"),
    [
        *((chinese, "zh-hans") for chinese in ("zh", "zh-CN,zh;q=0.9,en;q=0.8", "zh-Hans-CN", "zh-SG")),
        *((chinese, "zh-hans") for chinese in ("zh-TW", "zh-TW,zh;q=0.9,en;q=0.8", "zh-HK", "zh-Hant-TW")),
        *((other, "en") for other in ("", "de", "en-GB,en;q=0.9,zh-CN;q=0.8")),
    ],
)
def test_accept_language_selects_language(client, accept_language, language):
    response = client.get("/troubleshooting", headers={"Accept-Language": accept_language})
    assert f'<html lang="{language}"' in response.text
    assert ("故障排查" in response.text) == (language == "zh-hans")
    assert "Accept-Language" in response["Vary"]


@pytest.mark.django_db
def test_language_switch_overrides_accept_language(client):
    client.post("/language", {"language": "en"})
    assert "故障排查" not in client.get("/troubleshooting", headers={"Accept-Language": "zh-CN"}).text


@pytest.mark.parametrize(
    ("hours", "expected"), [(0, "刚刚"), (0.5, "30 分钟前"), (5, "5 小时前"), (50, "2 天前"), (1500, "2 个月前")]
)
def test_relative_times_are_translated(hours, expected):
    with translation.override("zh-hans"):
        assert " ".join(strip_tags(ago(timezone.now() - timedelta(hours=hours))).split()) == expected


def test_find_english_checks_text_and_attributes_but_not_code():
    page = PageText(
        '<p title="Hover">Unmarked</p><p>已有 3 <b>个</b> API stragglers 在此</p><form data-confirm="Really go?">'
        '<p>com.example/weather</p><pre><b>plaza sync</b></pre><p lang="en">Quoted</p><p>Claude Desktop</p>'
    )
    assert page.find_english() == {"Hover", "Unmarked", "API stragglers 在此", "Really go?"}
