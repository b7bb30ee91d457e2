"""The stored form of an object: a header, a manifest and a pack. Either of the last two may be empty.

A pack is chunks end to end, in one zstd frame. A manifest is lines of JSON in another: first what it builds on, then
its entries. Everything here treats what it reads as forged, and raises `ValueError` for whatever is wrong with it.
"""

import json
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import zstandard

from sojourn.core.slices import sliced
from sojourn.core.workspace import Snapshot
from sojourn.snapshots.tree import CHUNK_BYTES, MAX_PATH_BYTES, MODE_BITS, Chunk, Entry, Pack, digest_of
from sojourn.store.base import is_key

FORMAT = 1
PACK_BYTES = 4 * 1024 * 1024
COMPRESSION_LEVEL = 2  # A fifth quicker than the default, and a few percent larger.
MAX_MANIFEST_BYTES = 1024**3
ENTRIES_A_LINE = 500  # The JSON parser keeps the GIL for a whole line.

_MAGIC = b"SJWS"
_HEADER = struct.Struct(">4sBI")  # The magic, the format, and the manifest's length.


class LaterFormat(ValueError):
    pass


class Manifest(NamedTuple):
    parent: Snapshot | None
    packs: Mapping[str, Pack]
    entries: Mapping[str, Entry | None]
    """None where the parent's entry is gone."""


def packed(content: bytes) -> tuple[Pack, bytes]:
    """With its frame."""
    frame = _compress(content) if content else b""
    return Pack(len(content), len(frame), digest_of(frame)), frame


def encode(manifest: Manifest | None, frame: bytes) -> bytes:
    listed = _compress(b"\n".join(_lines(manifest))) if manifest else b""
    return b"".join([_HEADER.pack(_MAGIC, FORMAT, len(listed)), listed, frame])


def manifest_bytes(data: bytes) -> int:
    with _as_value_error():
        magic, version, length = _HEADER.unpack_from(data)
    _require(magic == _MAGIC)
    if version != FORMAT:
        raise LaterFormat
    return int(length)


def pack_in(data: bytes, expected: Pack | None) -> memoryview:
    """With nothing `expected`, the caller has to check each chunk."""
    frame = memoryview(data)[_HEADER.size + manifest_bytes(data) :]
    content = _decompress(frame, PACK_BYTES)
    _require(expected is None or expected == (len(content), len(frame), digest_of(frame)))
    return memoryview(content)


def chunk_in(pack: memoryview, chunk: Chunk) -> memoryview:
    piece = pack[chunk.offset : chunk.offset + chunk.size]
    _require(len(piece) == chunk.size and digest_of(piece) == chunk.digest)
    return piece


def manifest_in(data: bytes) -> Manifest:
    listed = data[_HEADER.size : _HEADER.size + manifest_bytes(data)]
    with _as_value_error():
        lines = map(json.loads, _decompress(listed, MAX_MANIFEST_BYTES).split(b"\n"))
        parent, listed_packs = next(lines)
        packs = {name: Pack(int(size), int(stored), digest) for name, (size, stored, digest) in listed_packs}
        _require(all(map(is_key, packs)) and (parent is None or is_key(parent[0])))
        sizes = [(name, pack.size) for name, pack in packs.items()]
        entries = {_path(row[0]): _entry(sizes, *row[1:]) if row[1:] else None for line in lines for row in line}
        return Manifest(parent and Snapshot(name=parent[0], digest=parent[1]), packs, entries)


def _lines(manifest: Manifest) -> Iterator[bytes]:
    numbers = {name: number for number, name in enumerate(manifest.packs)}

    def row(path: str) -> list[Any]:
        if (entry := manifest.entries[path]) is None:
            return [path]
        chunks = [(digest, size, numbers[pack], offset) for digest, size, pack, offset in entry.chunks]
        return [path, entry.kind, entry.mode, entry.mtime_ns, entry.target, chunks]

    parent, paths = manifest.parent, list(manifest.entries)
    yield _line([parent and (parent.name, parent.digest), list(manifest.packs.items())])
    for some in sliced(paths, ENTRIES_A_LINE):
        yield _line([row(path) for path in some])


def _line(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _path(path: str) -> str:
    _require(_fits(path, MAX_PATH_BYTES) and {"", ".", ".."}.isdisjoint(path.split("/")))
    return path


def _fits(text: str, limit: int) -> bool:
    return "\0" not in text and 0 < len(os.fsencode(text)) <= limit


def _entry(packs: list[tuple[str, int]], kind: Any, mode: int, mtime_ns: int, target: str, rows: list[Any]) -> Entry:
    _require(kind == "file" or (kind in ("folder", "link") and not rows))
    _require(_fits(target, 4095) if kind == "link" else target == "")
    _require(mode == mode & MODE_BITS and mtime_ns.bit_length() < 93)
    chunks = []
    for digest, size, number, offset in rows:
        pack, pack_size = packs[number]
        _require(type(digest) is str and type(size) is type(offset) is int)
        _require(0 < size <= CHUNK_BYTES and 0 <= offset <= pack_size - size)
        chunks.append(Chunk(digest, size, pack, offset))
    return Entry(kind, mode, mtime_ns, target, tuple(chunks))


def _compress(content: bytes) -> bytes:
    return zstandard.ZstdCompressor(COMPRESSION_LEVEL, write_checksum=True).compress(content)


def _decompress(frame: bytes | memoryview, limit: int) -> bytes:
    with _as_value_error():
        _require(0 < zstandard.frame_content_size(frame) <= limit)
        return zstandard.ZstdDecompressor().decompress(frame, allow_extra_data=False)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except (TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError from error
    except (struct.error, zstandard.ZstdError) as error:
        raise ValueError from error
