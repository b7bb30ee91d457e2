"""How two trees differ, as a patch in git's format, which `git apply` and `patch -p1` take."""

import base64
import hashlib
import os
import re
import string
import zlib
from collections.abc import AsyncIterator, Iterator, Mapping
from difflib import Match, SequenceMatcher
from typing import NamedTuple

from sojourn.core.slices import sliced
from sojourn.snapshots.archive import Archive
from sojourn.snapshots.tasks import in_thread
from sojourn.snapshots.tree import Entry

MAX_FILE_BYTES = 8_000_000
BATCH_BYTES = 32_000_000
"""Files are read together, or each would download its whole pack."""
MAX_COMPARISONS = 10_000_000
CONTEXT_LINES = 3

LEFT_OUT = b"# "
"""Starts the line that stands for a file which is not in the patch. Both programs pass over it."""
_LINK_MODE = "120000"
_LENGTHS = string.ascii_uppercase + string.ascii_lowercase


class _Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None

    @property
    def size(self) -> int:
        return max(entry.size for entry in (self.old, self.new) if entry)

    @property
    def is_only_mode(self) -> bool:
        return bool(self.old and self.new and _content_key(self.old) == _content_key(self.new))

    @property
    def to_read(self) -> list[Entry]:
        return [] if self.is_only_mode or self.size > MAX_FILE_BYTES else [e for e in (self.old, self.new) if e]


async def diff(
    archive: Archive, before: Mapping[str, Entry], after: Mapping[str, Entry], *, binary: bool
) -> AsyncIterator[bytes]:
    """One file's patch at a time. Like git, it has no times, empty folders or `.git`, and of a mode only the x."""
    for batch in await in_thread(lambda: list(_batches(_changes(before, after)))):
        content = await archive.read_all([entry for change in batch for entry in change.to_read])
        for change in batch:
            yield await in_thread(_patch, change, content, binary)


def _changes(before: Mapping[str, Entry], after: Mapping[str, Entry]) -> Iterator[_Change]:
    """Removals come first, since a file may take a folder's place."""
    old, new = (
        {path: entry for path, entry in tree.items() if entry.kind != "folder" and "/.git/" not in f"/{path.lower()}/"}
        for tree in (before, after)
    )
    for path in sorted(old):
        if path not in new or old[path].kind != new[path].kind:
            yield _Change(path, old.pop(path), None)
    for path, entry in sorted(new.items()):
        was = old.get(path)
        if not was or (_mode(was), _content_key(was)) != (_mode(entry), _content_key(entry)):
            yield _Change(path, was, entry)


def _batches(changes: Iterator[_Change]) -> Iterator[list[_Change]]:
    batch, size = [], 0
    for change in changes:
        batch.append(change)
        if (size := size + sum(entry.size for entry in change.to_read)) > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _patch(change: _Change, content: Mapping[Entry, bytes], binary: bool) -> bytes:
    path, old, new = change
    a, b = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    header = [f"diff --git {a} {b}"]
    if old and new:
        header += [f"old mode {_mode(old)}", f"new mode {_mode(new)}"] * (_mode(old) != _mode(new))
    else:
        header += [f"{word} file mode {_mode(entry)}" for word, entry in (("deleted", old), ("new", new)) if entry]
    if change.is_only_mode:
        return _lines(header)

    a, b = a if old else "/dev/null", b if new else "/dev/null"
    if change.size > MAX_FILE_BYTES:
        return LEFT_OUT + _lines([f"Files {a} and {b} differ, and are left out: {change.size:,} bytes is too large."])
    was, now = (os.fsencode(entry.target) or content[entry] if entry else b"" for entry in (old, new))
    is_binary = b"\0" in was or b"\0" in now
    if is_binary and not binary:
        return LEFT_OUT + _lines([f"Binary files {a} and {b} differ, and are left out."])
    ids = (_blob_id(data) if entry else "0" * 40 for entry, data in ((old, was), (new, now)))
    mode = f" {_mode(old)}" if old and new and _mode(old) == _mode(new) else ""
    header.append("index " + "..".join(id[: 40 if is_binary else 7] for id in ids) + mode)
    if is_binary:
        return _lines([*header, "GIT binary patch", *_literal(now), *_literal(was)])
    return _lines(header + [f"--- {a}", f"+++ {b}"] * (was != now)) + b"".join(_hunks(was, now))


def _hunks(was: bytes, now: bytes) -> Iterator[bytes]:
    old, new = (re.findall(rb"[^\n]*\n|[^\n]+", data) for data in (was, now))
    for group in _BoundedMatcher(old, new).get_grouped_opcodes(CONTEXT_LINES):
        yield b"@@ -%b +%b @@\n" % (_span(group[0][1], group[-1][2]), _span(group[0][3], group[-1][4]))
        for tag, old_start, old_end, new_start, new_end in group:
            sides = [(b"-", old[old_start:old_end]), (b"+", new[new_start:new_end])]
            for sign, lines in [(b" ", sides[0][1])] if tag == "equal" else sides:
                for line in lines:
                    yield sign + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


class _BoundedMatcher(SequenceMatcher[bytes]):
    """difflib can take hours. This gives up looking for matches, which makes a longer patch that is as right."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, old, new)
        places = self.b2j  # type: ignore[attr-defined]
        self._per_line = 1 + sum(len(places.get(line, ())) for line in old) / max(len(old), 1)
        self._comparisons = 0.0

    def find_longest_match(self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> Match:
        self._comparisons += ((ahi or 0) - alo) * self._per_line
        if self._comparisons > MAX_COMPARISONS:
            return Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


def _span(start: int, end: int) -> bytes:
    return b"%d" % end if end - start == 1 else b"%d,%d" % (start + (end > start), end - start)


def _literal(data: bytes) -> Iterator[str]:
    yield f"literal {len(data)}"
    packed = zlib.compress(data)
    for piece in sliced(packed, len(_LENGTHS)):
        yield _LENGTHS[len(piece) - 1] + base64.b85encode(piece, pad=True).decode()
    yield ""


def _quoted(path: str) -> str:
    def escaped(character: str) -> str:
        if character in '"\\':
            return f"\\{character}"
        return character if character.isprintable() else "".join(f"\\{byte:03o}" for byte in os.fsencode(character))

    text = "".join(map(escaped, path))
    return path if text == path and " " not in path else f'"{text}"'


def _mode(entry: Entry) -> str:
    return _LINK_MODE if entry.kind == "link" else "100755" if entry.mode & 0o100 else "100644"


def _content_key(entry: Entry) -> str:
    return entry.target or entry.digest


def _blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def _lines(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
