import re
import subprocess
import sys
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sojourn.core.text import clean
from sojourn.web.addresses import from_segment, session_path, to_segment
from sojourn.web.pages import argument_fields
from sojourn.web.pages.filters import revealed
from tests.web.office import PAGES, REFUND, decisions, page_of

scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3), max_leaves=4)


@pytest.mark.parametrize(
    ("agent", "label", "form", "outcome"),
    [
        ("asker", "Send the answer", {"action": "answer", "note": "Blue."}, "Answered by clerk"),
        ("shipper", "It happened", {"action": "happened"}, "Confirmed as done by clerk"),
        ("reviewed", "Accept the reply", {"action": "approve"}, "Approved by clerk"),
    ],
)
def test_each_kind_of_request_is_decided_on_its_page(office, clerk, agent, label, form, outcome):
    session, request = office.waiting(agent)
    assert label in clerk.get(page_of(request)).text
    assert clerk.post(page_of(request), data=form).headers["location"] == page_of(request)
    session.result()
    assert outcome in clerk.get(page_of(request)).text


def test_whoever_decides_second_is_told_who_was_first_and_keeps_their_words(office, clerk):
    session, request = office.waiting()
    session.approve(by="finance")
    session.result()
    response = clerk.post(page_of(request), data={"action": "deny", "note": "A long explanation."})
    assert response.status_code == 409
    assert "Approved by finance" in response.text and "A long explanation." in response.text
    assert clerk.get(f"{session_path(session.id)}/requests/r-never").status_code == 404


def test_an_edit_that_the_tool_would_refuse_is_shown_again(office, clerk):
    session, request = office.waiting()
    response = clerk.post(f"{page_of(request)}/edit", data={"argument-4": '["one"]', "note": "Checked."})
    assert response.status_code == 422
    assert "lines.0" in response.text and "[&#34;one&#34;]" in response.text and "Checked." in response.text
    assert clerk.post(f"{page_of(request)}/edit", data={"argument-4": "[3]"}).status_code == 303
    assert decisions(session)[0].arguments == REFUND | {"lines": [3]}


def test_a_long_session_is_paged_and_its_plot_sampled(office, clerk, monkeypatch):
    monkeypatch.setattr("sojourn.web.pages.sessions.ENTRIES_PER_PAGE", 5)
    monkeypatch.setattr("sojourn.web.session_reader.SAMPLES", 3)
    session = office.start("long")
    entries = session.result().entries
    latest = clerk.get(session_path(session.id)).text
    assert "a sample" in latest and f"step {PAGES + 1}" in latest and 'id="entry-0"' not in latest
    assert "<span>claude-sonnet-5-5</span>" in latest

    seen, path = [], f"{session_path(session.id)}?start=0"
    while path:
        page = clerk.get(path).text
        seen += map(int, re.findall(r'id="entry-(\d+)"', page))
        path = (later := re.search(r'href="([^"]+)" rel="next"', page)) and later[1]
    assert seen == list(range(len(session.entries()))) and len(seen) >= entries


@given(st.dictionaries(st.text(), values, max_size=4))
def test_arguments_that_are_left_alone_come_back_exactly(arguments):
    as_shown = {field.key: field.text for field in argument_fields.fields_of(arguments, {})}
    assert all("\r" not in text and clean(text) == text for text in as_shown.values())
    assert repr({field.name: field.value for field in argument_fields.fields_of(arguments, as_shown)}) == repr(
        arguments
    )


@pytest.mark.parametrize(
    ("was", "typed", "now"),
    [(1, " 1,250.50 ", 1250.5), (1.5, "80.00", 80), (1, "\u22123", -3), ("x", "007", "007"), (None, '"5"', "5")],
)
def test_an_edited_argument_keeps_its_type(was, typed, now):
    [field] = argument_fields.fields_of({"a": was}, {"argument-0": typed})
    assert repr(field.value) == repr(now)


@pytest.mark.parametrize(
    ("was", "typed"),
    [
        *((1, text) for text in ("", "1,5", "1_20", "1,250", "1.250,50", "€5", "NaN", "0.1234567890123456789")),
        ([], "[1e999]"),
        ({}, '{"amount": 1, "amount": 100}'),
        ([], "["),
    ],
)
def test_an_unclear_value_is_refused(was, typed):
    [field] = argument_fields.fields_of({"a": was}, {"argument-0": typed})
    assert field.problem and field.text == typed


@pytest.mark.parametrize("unseen", "\u202e\u200b\u2066\u00a0\u00ad\u3164\ufe0f\U000e0041\r\x1b")
def test_an_unseen_character_is_named(unseen):
    shown = revealed(f"<é{unseen}注\n")
    assert re.fullmatch(rf"&lt;é<mark [^>]+>U\+{ord(unseen):04X}</mark>注\n", shown)


@given(st.text(alphabet="~27EF./%é #?", min_size=1))
def test_an_id_is_one_segment_that_reads_back(name):
    decoded = unquote(to_segment(name))
    assert "/" not in decoded and decoded not in (".", "..") and from_segment(decoded) == name


def test_a_hook_can_build_a_link_without_loading_the_service():
    code = "import sys; from sojourn.web import link; sys.exit(bool({'fastapi', 'temporalio'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
