import pytest

from registry import text


@pytest.mark.parametrize("char", "\0\r\x1b\x7f\x9b\u2028\u202e\u2066\ud800\uffff", ids=ascii)
def test_control_character_is_detected_and_replaced(char):
    value = f"a{char}b"
    assert text.has_control_characters(value)
    assert not text.is_single_line(value)
    assert text.replace_control_characters(value, "?") == text.replace_unprintable(value, "?") == "a?b"
    assert text.to_single_line(value) == "a b"
    assert text.escape_for_terminal(value).isprintable()


def test_tab_and_line_feed_are_kept_only_in_multiline_text():
    assert text.replace_control_characters("a\t\nb", "?") == "a\t\nb"
    assert text.to_single_line(" a\t\nb\n") == "a b"


def test_joiner_is_kept_for_display_and_escaped_for_review():
    assert text.mask_hiding_characters("a\u200db\u200b") == "a\u200db\ufffd"
    assert text.escape_for_terminal("a\u200db\u200b") == "a\u200db\\u200b"
    assert text.escape_invisible("a\u200db") == "a<U+200D>b"
