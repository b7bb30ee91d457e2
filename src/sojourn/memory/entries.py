"""A scope's memory as plain values: its entries, the rules for their paths, and their limits.

Paths are only names in a mapping and never reach a file system. A directory exists while an entry is
under it.
"""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePosixPath
from urllib.parse import unquote

from sojourn.core.errors import Refused

ROOT = "/memories"

MAX_PATH_CHARACTERS = 255
MAX_ENTRY_BYTES = 100_000
MAX_SCOPE_BYTES = 4_000_000
MAX_ENTRIES = 1_000


@dataclass(frozen=True)
class MemoryEntry:
    """One memory file, with the session that last wrote its text."""

    path: str
    text: str
    session: str
    written_at: datetime
    expires_at: datetime | None = None

    @property
    def size(self) -> int:
        """The text's length in bytes."""
        return len(self.text.encode())

    def is_live(self, now: datetime) -> bool:
        return self.expires_at is None or now < self.expires_at


Entries = Mapping[str, MemoryEntry]
"""Entries by path."""


def clean_path(text: str) -> str:
    """The one spelling of a path in /memories. Refuses any path that is, or looks to be, outside it."""
    path = "/" + "/".join(filter(None, unicodedata.normalize("NFC", text.strip()).split("/")))
    if len(path) > MAX_PATH_CHARACTERS:
        raise Refused(f"The path is over {MAX_PATH_CHARACTERS} characters long. Use a shorter one.")
    if not path.isprintable() or "\\" in path:
        raise Refused(f"The path {text!r:.300} has a backslash or an unprintable character. Remove it.")
    if not is_within(path, ROOT) or {".", ".."} & set(unquote(path).split("/")):
        raise Refused(f"The path {text!r:.300} is not allowed. Start it with {ROOT}/ and use no '.' or '..' parts.")
    return path


def typed_path(text: str, among: Iterable[MemoryEntry]) -> str:
    """As `clean_path`, for a person, who may leave out /memories. A listed path may end in a space, and is kept so."""
    if is_within(text, ROOT) and any(is_within(entry.path, text) for entry in among):
        return text
    path = text.strip()
    is_relative = path and not path.startswith("/") and not is_within(f"/{path}", ROOT)
    return clean_path(f"{ROOT}/{path}" if is_relative else path)


def is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(f"{directory}/")


def within(entries: Entries, path: str) -> list[MemoryEntry]:
    """The entry at `path`, or those under it, in order."""
    return [entries[name] for name in sorted(entries) if is_within(name, path)]


def without(entries: Entries, path: str) -> Entries:
    return {name: entry for name, entry in entries.items() if not is_within(name, path)}


def check_vacant(entries: Entries, path: str) -> None:
    """Refuse a path at which nothing new can be put."""
    if path in entries:
        raise Refused(f"File {path} already exists. View it and edit it, or choose another path.")
    if path == ROOT or within(entries, path):
        raise Refused(f"The path {path} is a directory. Choose a new path inside it.")
    for parent in map(str, PurePosixPath(path).parents):
        if parent in entries:
            raise Refused(f"The path {parent} is a file, so nothing can go under it. Choose another path.")


def check_limits(entries: Entries) -> None:
    sizes = {path: entry.size for path, entry in entries.items()}
    for path, size in sizes.items():
        if size > MAX_ENTRY_BYTES:
            raise Refused(
                f"{path} would be {size:,} bytes, over the limit of {MAX_ENTRY_BYTES:,}. Shorten or split it."
            )
    if len(sizes) > MAX_ENTRIES:
        raise Refused(f"Memory is at its limit of {MAX_ENTRIES:,} files. Merge or delete some first.")
    if sum(sizes.values()) > MAX_SCOPE_BYTES:
        raise Refused(f"Memory would pass its limit of {MAX_SCOPE_BYTES:,} bytes. Delete some files first.")
