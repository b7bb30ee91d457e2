import re

import pytest

from sojourn.web.pages.markdown import markdown


def tags(text):
    return re.findall(r"<(\w+)", markdown(text))[1:]


def test_a_reply_keeps_its_shape():
    text = "# Order\n**A-1** is\n`late`\n\n- one\n\n| Item | Price |\n|---|--:|\n| Lid | 5 |"
    assert " ".join(tags(text)) == "h3 p strong br code ul li table thead tr th th tbody tr td td"
    assert '<td class="right">5</td>' in markdown(text)


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x onerror=alert(1)>",
        "<!-- x --><b>",
        "[a](javascript:alert(1))",
        "[a](/sign-out)",
        "![a](data:image/png;base64,AAAA)",
    ],
)
def test_html_and_links_that_are_not_to_the_web_stay_text(text):
    assert tags(text) == ["p"]


def test_an_image_is_only_a_link():
    link = '<a href="https://a.example/?x" title="https://a.example/?x" rel="noreferrer nofollow" target="_blank">'
    assert f"<p>{link}&lt;b&gt;</a></p>" in markdown("![<b>](https://a.example/?x)")


@pytest.mark.parametrize("text", ["pay \u202e001", "pay &#x202E;001", "`pay \u202e001`"])
def test_a_character_that_would_reverse_the_text_is_named(text):
    assert "pay <mark>U+202E</mark>001" in markdown(text)


def test_emoji_are_left_whole():
    assert "\u2764\ufe0f\u200d\U0001f525" in markdown("\u2764\ufe0f\u200d\U0001f525")


SLOW = {
    "images": "![" * 2_000,
    "links": "[a " * 2_000,
    "short rows": "|a" * 200 + "\n" + "|-" * 200 + "\n" + "a\n" * 200,
    "quotes": "> # a\nb\n" * 500,
    "references": f"[a]: https://example.com/{'a' * 4_000}\n\n" + "[a] " * 1_000,
}


@pytest.mark.parametrize("text", SLOW.values(), ids=SLOW)
def test_what_would_take_far_longer_to_parse_than_its_length_is_shown_as_it_was_written(text):
    shown = text.replace(">", "&gt;")
    assert f'<p class="text">{shown}&lt;b&gt;<mark>U+202E</mark></p>' in markdown(f"{text}<b>\u202e")


def test_a_dense_table_is_still_a_table():
    assert tags("|a|b|\n|-|-|\n" + "|1|2|\n" * 1_000).count("td") == 2_000


@pytest.mark.parametrize("row", ["[10, 20): 7\n", "\x1b[32mPASS\x1b[0m tests/test_cart.py\n"], ids=["bins", "a log"])
def test_a_few_dozen_unclosed_brackets_do_not_cost_a_reply_its_markup(row):
    assert "strong" in tags("**Results**\n\n" + row * 40)
