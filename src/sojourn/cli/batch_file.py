"""Reading a batch's starts: JSON objects, one after another, or one array of them."""

import json
import re
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path

from sojourn.agent.charsets import decode
from sojourn.agent.files import File
from sojourn.agent.start import Start
from sojourn.agent.uploads import inline_or_upload
from sojourn.cli import parsing
from sojourn.core.errors import Refused, SojournError
from sojourn.sessions.parsing import STRICT_JSON

EXAMPLE = '{"message": "…", "owner": "…"}'
FIELDS = [field.name for field in fields(Start) if not field.name.startswith("if_")]
_BETWEEN = re.compile(r"[\s,\ufeff\x1a]*")


def read_starts(path: str) -> list[Start]:
    """`-` is stdin. The paths in a start's `files` are relative to the file's folder."""
    name = "stdin" if path == "-" else path
    text, _, guess = decode(parsing.piped() if path == "-" else File.read(path).data)
    if text is None:
        raise Refused(f"{name} is not text. Save it as JSON Lines in UTF-8, with {EXAMPLE} on each line.")
    parsing.warn_of(guess, name)
    starts: list[Start] = []
    lines_by_id: dict[str | None, int] = {}
    for number, value in _values(name, re.sub(r"\r+\n|\r", "\n", text)):
        try:
            starts.append(start := _start(value, Path(path).expanduser().parent))
            if start.id and start.id in lines_by_id:
                raise Refused(f"line {lines_by_id[start.id]} has the id {start.id!r} too; give each its own")
        except SojournError as problem:
            raise _refusal(name, number, problem) from None
        lines_by_id[start.id] = number
    if not starts:
        raise Refused(f"{name} has no starts. Put {EXAMPLE} on each line.")
    return starts


def _values(name: str, text: str) -> Iterator[tuple[int, object]]:
    """Each with the line that it begins on."""
    if array := re.fullmatch(r"(\s*)\[(.*)\]\s*", text, re.S):
        text = array[1] + array[2]
    position, number = 0, 1
    while (between := _BETWEEN.match(text, position)) and between.end() < len(text):
        number += between[0].count("\n")
        try:
            value, position = STRICT_JSON.raw_decode(text, between.end())
        except (ValueError, RecursionError) as error:
            why = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else error
            raise _refusal(name, number, f"it is not JSON ({why}); write each start as {EXAMPLE}") from None
        yield number, value
        number += text.count("\n", between.end(), position)


def _start(value: object, folder: Path) -> Start:
    if not isinstance(value, dict):
        raise Refused(f"it is not a JSON object; write each start as {EXAMPLE}")
    given = {name: each for name, each in value.items() if each is not None}
    if unknown := [name for name in given if name not in FIELDS]:
        raise Refused(
            f"{unknown[0]!r:.60} is not a field; put your own data in facts (the fields are {', '.join(FIELDS)})"
        )
    paths = given.pop("files", [])
    if not (isinstance(paths, list) and all(isinstance(path, str) for path in paths)):
        raise Refused('files: give a list of paths, as in ["report.pdf"]')
    files = parsing.files(str(folder / Path(path).expanduser()) for path in paths)
    start = Start(given.pop("message", ""), files=files, **given)
    inline_or_upload(start.message, start.files)
    return start


def _refusal(name: str, number: int, problem: object) -> Refused:
    return Refused(f"{name}, line {number}: {str(problem).removesuffix('.')}. Nothing was started.")
