"""Opening a store, and naming things in it."""

import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sojourn.core.errors import SojournError
from sojourn.store import open_store, segment

any_text = st.text(st.characters(exclude_categories=[]))


def test_a_folder_is_made_absolute_and_not_created(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert open_store("state/").location == open_store("~/state").location == str(tmp_path / "state")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("typed", "location"),
    [("s3://bucket", "s3://bucket"), ("s3://bucket/", "s3://bucket"), (" S3://b-1//x/y/\n", "s3://b-1/x/y")],
)
def test_an_s3_address_has_one_spelling(typed, location):
    assert open_store(typed).location == location


@pytest.mark.parametrize(
    "location", ["", " ", "a\0", "gs://b/x", "file:///x", "s3://", "s3:/b/x", "s3://a b", "s3://bucket/../x"]
)
def test_anything_else_is_refused(location):
    with pytest.raises(SojournError, match="store"):
        open_store(location)


def test_a_folder_store_does_not_import_boto3():
    code = "import sys, sojourn.store; sojourn.store.open_store('x'); print('boto3' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_segment_is_recognisable_and_never_changes():
    assert segment("Order #42") == "order-42-7c381e707aad819b36517695"


@settings(derandomize=True, database=None, deadline=None)
@given(any_text, any_text)
def test_segments_are_short_safe_and_distinct(one, other):
    assert re.fullmatch("[a-z0-9][a-z0-9-]{23,64}", segment(one))
    assert (segment(one) == segment(other)) == (one == other)
