"""A batch's file, as people save it."""

import json
import re

import pytest

from sojourn import Refused, Start
from sojourn.cli.batch_file import read_starts

LINES = [{"message": "Résumé\u2028of Zoë's café.", "owner": "acme"}, {"message": "Two.", "id": 7, "purpose": None}]
ONE, TWO = (json.dumps(line, ensure_ascii=False) for line in LINES)
GOOD = '{"message": "Go."}'


@pytest.fixture
def read(tmp_path):
    def read(data):
        (path := tmp_path / "starts.jsonl").write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_starts(str(path))

    return read


@pytest.mark.parametrize(
    "data",
    [
        f"{ONE}\n{TWO}",
        f"\n{ONE}\r\n\r\n  {TWO}  \r\n\r\n",
        f"{ONE}\r{TWO}\r",
        f"\ufeff{ONE}\n\ufeff{TWO}\n",
        f"{ONE}\r\n{TWO}\r\n".encode("utf-16"),
        f"{ONE},\n{TWO},\n",
        json.dumps(LINES, indent=2),
        "\n".join(json.dumps(line, indent=2) for line in LINES),
    ],
)
def test_every_way_of_saving_gives_the_same_starts(read, data):
    assert read(data) == [Start(LINES[0]["message"], owner="acme"), Start("Two.", id="7")]


def test_files_are_found_beside_it(read, tmp_path):
    (tmp_path / "notes.txt").write_text("Notes.")
    [start] = read('{"files": ["notes.txt"]}')
    assert [(file.name, file.data) for file in start.files] == [("notes.txt", b"Notes.")]


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        ('{"message": "Cut', "it is not JSON"),
        ('{"message": "Go."', "it is not JSON"),
        ("message,owner", "it is not JSON"),
        ('{"message": "A.", "message": "B."}', "given twice"),
        ('"Go."', "not a JSON object"),
        ('{"owner": "acme"}', "message: it is missing"),
        ('{"message": "Go.", "ticket": 4}', "'ticket' is not a field; put your own data in facts"),
        ('{"message": "Go.", "limits": {"usd": -1}}', "limits.usd"),
        ('{"message": "Go.", "files": "a.pdf"}', "give a list of paths"),
        ('{"message": "Go.", "files": ["gone.pdf"]}', "Cannot read"),
        ('{"message": "Go.", "id": "a"}', "line 1 has the id 'a' too"),
    ],
)
def test_a_bad_line_is_refused_by_its_number(read, bad, problem):
    with pytest.raises(Refused, match=rf"starts.jsonl, line 3: .*{re.escape(problem)}.* Nothing was started"):
        read(f'{{"message": "Go.", "id": "a"}}\r\n\r\n{bad}\r\n{GOOD}\r\n')


@pytest.mark.parametrize("data", ["", "\n\n", "[]"])
def test_a_file_with_no_starts_is_refused(read, data):
    with pytest.raises(Refused, match="has no starts"):
        read(data)


@pytest.mark.parametrize(("size", "count"), [(1, 21), (26 << 20, 2)])
def test_no_more_files_are_read_once_a_line_has_too_many(read, tmp_path, size, count):
    (tmp_path / "notes.txt").write_text("x" * size)
    with pytest.raises(Refused, match="line 1: A message takes up to 20 files and 50 MB"):
        read(json.dumps({"files": ["notes.txt"] * count + ["never-opened.txt"]}))
