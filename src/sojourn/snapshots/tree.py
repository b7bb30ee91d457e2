"""A snapshot in memory: what is at each path, and where in the store its bytes are."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sojourn.core.workspace import Snapshot

CHUNK_BYTES = 256 * 1024
MAX_PATH_BYTES = 3800  # With one more name, it is still within the 4,095 that Linux takes in one call.
MODE_BITS = 0o1777  # Neither setuid nor setgid.


class Chunk(NamedTuple):
    """A piece of a file: `size` bytes at `offset` in the pack of that name."""

    digest: str
    size: int
    pack: str
    offset: int


class Pack(NamedTuple):
    size: int
    """Before compression."""
    stored_bytes: int
    digest: str
    """These two are after it."""


class Entry(NamedTuple):
    kind: Literal["file", "folder", "link"]
    mode: int
    mtime_ns: int
    target: str = ""
    """Of a link."""
    chunks: tuple[Chunk, ...] = ()

    @property
    def size(self) -> int:
        return sum(chunk.size for chunk in self.chunks)

    @property
    def digest(self) -> str:
        """The same for files with the same bytes, wherever those are stored."""
        return digest_of("".join(chunk.digest for chunk in self.chunks).encode())

    def same_as(self, other: "Entry | None") -> bool:
        """Whether the two look the same in a folder."""
        return other is not None and (self == other or (self[:4] == other[:4] and self.digest == other.digest))


class Layer(NamedTuple):
    """One manifest of a snapshot's chain. It overrides the earlier ones at `paths`."""

    snapshot: Snapshot
    paths: frozenset[str]
    stored_bytes: int


@dataclass(frozen=True)
class Tree:
    entries: Mapping[str, Entry] = field(default_factory=dict)
    """By path, with "/" between names and none in front."""
    packs: Mapping[str, Pack] = field(default_factory=dict)
    layers: tuple[Layer, ...] = ()
    """The oldest first."""
    chunks: Mapping[str, Chunk] | None = None
    """`chunks_of(entries)`, where it has been worked out."""

    @property
    def snapshot(self) -> Snapshot | None:
        return self.layers[-1].snapshot if self.layers else None


def chunks_of(entries: Mapping[str, Entry]) -> dict[str, Chunk]:
    """By digest."""
    return {chunk.digest: chunk for entry in entries.values() for chunk in entry.chunks}


def digest_of(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]
