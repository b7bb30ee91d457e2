"""Memory in a store: scopes, provenance, expiry, retries, rivals and limits."""

import asyncio
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from sojourn.core.errors import Refused, SojournError
from sojourn.memory import Memories, MemoryEntry, Scope, scopes
from sojourn.memory.entries import MAX_ENTRY_BYTES, MAX_SCOPE_BYTES
from sojourn.memory.listings import MAX_INDEX_BYTES
from sojourn.store import open_store

NOW = datetime(2026, 3, 4, 12, tzinfo=UTC)
DAY = timedelta(days=1)
ACME = Scope("owner", "acme")
NOTES = "/memories/notes.md"


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path)


@pytest.fixture
def memory(store):
    return Memories(store, ACME)


def run(memory, command, **options):
    return memory.run(command, **{"key": uuid4().hex, "session": "s1", "now": NOW, **options})


def create(text, path=NOTES):
    return {"command": "create", "path": path, "file_text": text}


def insert(text):
    return {"command": "insert", "path": NOTES, "insert_line": 0, "insert_text": text}


def swap(old, new):
    return {"command": "str_replace", "path": NOTES, "old_str": old, "new_str": new}


async def texts(memory, now=NOW):
    return [entry.text for entry in await memory.entries(now)]


def on_disk(folder):
    return "".join(path.read_text() for path in folder.rglob("*") if path.is_file())


async def test_an_entry_records_who_last_wrote_its_text(memory):
    assert await run(memory, create("tea")) == f"File created successfully at: {NOTES}"
    await run(memory, swap("tea", "café ☕"), session="s2", now=NOW + DAY, expires=DAY)
    await run(memory, {"command": "rename", "old_path": NOTES, "new_path": "/memories/x"}, session="s3")
    assert await memory.entries(NOW) == [MemoryEntry("/memories/x", "café ☕", "s2", NOW + DAY, NOW + 2 * DAY)]


async def test_scopes_keep_apart_and_are_listed_by_their_true_names(store):
    owners = [Scope("owner", name) for name in ["acme", "Acme", "../agent/acme", "\ud800\0", "x" * 2000]]
    everyone = [Scope("agent", "acme"), *owners]
    for number, scope in enumerate(everyone):
        await run(Memories(store, scope), create(str(number)), session=scope.name)
    assert [await texts(Memories(store, scope)) for scope in everyone] == [[str(n)] for n in range(6)]
    assert await scopes(store) == sorted(everyone)
    assert await store.list("") == await store.list("memory")


async def test_read_only_memory_can_be_viewed_and_not_changed(memory):
    await run(memory, create("tea"))
    with pytest.raises(Refused, match="read-only"):
        await run(memory, insert("coffee"), read_only=True)
    assert (await run(memory, {"command": "view", "path": NOTES}, read_only=True)).endswith(":\n     1\ttea")


async def test_an_expired_entry_is_invisible_and_the_next_write_purges_it(memory, tmp_path):
    await run(memory, create("fleeting"), expires=DAY)
    assert await texts(memory, NOW + DAY / 2) == ["fleeting"]
    assert await texts(memory, NOW + DAY) == []
    assert await memory.index(NOW + DAY) == ""
    with pytest.raises(Refused, match="does not exist"):
        await run(memory, {"command": "view", "path": NOTES}, now=NOW + DAY)
    await run(memory, create("other", "/memories/other"), now=NOW + DAY)
    assert "fleeting" not in on_disk(tmp_path)


async def test_retried_writes_apply_once_and_answer_the_same(memory):
    moved = {"command": "rename", "old_path": NOTES, "new_path": "/memories/x"}
    commands = [create("a"), insert("b"), swap("a", "aa"), moved]
    first = [await run(memory, command, key=str(n)) for n, command in enumerate(commands)]
    assert [await run(memory, command, key=str(n)) for n, command in enumerate(commands)] == first
    assert await texts(memory) == ["b\naa\n"]


async def test_concurrent_writers_and_their_retries_lose_and_repeat_nothing(memory, tmp_path):
    await run(memory, create(""))
    rivals = [Memories(open_store(tmp_path), ACME) for _ in range(4)]
    await asyncio.gather(*(run(rivals[n % 4], insert(str(n // 2)), key=str(n // 2)) for n in range(80)))
    assert sorted(map(int, (await texts(memory))[0].split())) == list(range(40))


async def test_only_the_newest_receipts_are_kept(memory, monkeypatch):
    monkeypatch.setattr("sojourn.memory.memories.MAX_RECEIPTS", 2)
    await run(memory, create(""))
    for key in "abcbca":
        await run(memory, insert(key), key=key)
    assert await texts(memory) == ["a\nc\nb\na\n"]


async def test_removed_text_is_gone_from_the_store_and_no_retry_brings_it_back(memory, store, tmp_path):
    await run(memory, create("first secret"), key="create")
    await run(memory, swap("first", "second"))
    assert "first" not in on_disk(tmp_path)
    assert await memory.remove(NOTES) == [NOTES]
    await run(memory, create("first secret"), key="create")
    assert not any(word in on_disk(tmp_path) for word in ["second", "secret", "notes"])
    assert await scopes(store) == []


@pytest.mark.parametrize(
    ("path", "removed"),
    [
        ("/memories", ["/memories/a/1", "/memories/a/2", "/memories/ab"]),
        ("memories/a/", ["/memories/a/1", "/memories/a/2"]),
        ("ab", ["/memories/ab"]),
        (" ab\n", ["/memories/ab"]),
        ("missing", []),
    ],
)
async def test_remove_takes_a_file_or_directory_as_people_type_it(memory, path, removed):
    paths = ["/memories/a/1", "/memories/a/2", "/memories/ab"]
    for name in paths:
        await run(memory, create(name, name))
    assert await memory.remove(path) == removed
    assert await texts(memory) == [name for name in paths if name not in removed]


async def test_remove_takes_a_listed_path_that_ends_in_a_space_as_it_is(memory):
    await run(memory, create("kept", "/memories/a"))
    await run(memory, create("odd", "/memories/a /"))
    assert await memory.remove("/memories/a ") == ["/memories/a "] and await texts(memory) == ["kept"]


@pytest.mark.parametrize("path", ["", " ", "/", ".", "../x", "/etc"])
async def test_remove_refuses_a_path_that_is_blank_or_outside(memory, path):
    with pytest.raises(Refused, match="not allowed"):
        await memory.remove(path)


async def test_erase_leaves_nothing(memory, store):
    await run(memory, create("tea"))
    await memory.erase()
    assert await store.list("") == []


async def test_the_index_gives_one_line_to_an_entry_and_none_of_its_text(memory):
    await run(memory, create("tea"), session="two\nlines")
    assert await memory.index(NOW) == NOTES + r' (3B, written 2026-03-04 by session "two\nlines")'


async def test_a_long_index_keeps_the_newest_and_counts_the_rest(memory):
    for n in range(40):
        await run(memory, create("", f"/memories/{n}-{'é' * 200}"), now=NOW + n * DAY)
    index = await memory.index(NOW)
    *listed, rest = index.splitlines()
    assert len(index.encode()) <= MAX_INDEX_BYTES
    assert listed[0].startswith("/memories/39-")
    assert f"and {40 - len(listed)} more" in rest


async def test_a_file_cannot_outgrow_its_limit(memory):
    text = "é" * (MAX_ENTRY_BYTES // 2)
    await run(memory, create(text))
    with pytest.raises(Refused, match="over the limit of 100,000"):
        await run(memory, insert("x"))
    assert await texts(memory) == [text]


async def test_a_full_scope_takes_more_once_something_is_deleted(memory):
    for n in range(MAX_SCOPE_BYTES // MAX_ENTRY_BYTES):
        await run(memory, create("x" * MAX_ENTRY_BYTES, f"/memories/{n}"))
    with pytest.raises(Refused, match="limit of 4,000,000 bytes"):
        await run(memory, create("x"), key="again")
    await run(memory, {"command": "delete", "path": "/memories/0"})
    await run(memory, create("x"), key="again")
    assert "x" in await texts(memory)


async def test_the_number_of_files_is_limited(memory, monkeypatch):
    monkeypatch.setattr("sojourn.memory.entries.MAX_ENTRIES", 1)
    await run(memory, create(""))
    with pytest.raises(Refused, match="limit of 1 files"):
        await run(memory, create("", "/memories/another"))


@pytest.mark.parametrize("data", [b"{", b"\xff", b'{"version": 2, "scope": {"kind": "owner", "name": "a"}}'])
async def test_a_document_that_cannot_be_read_is_reported_and_left_alone(memory, store, data):
    await run(memory, create(""))
    [key] = await store.list("memory")
    await store.put(key, data)
    with pytest.raises(SojournError, match=f"{key} is damaged"):
        await run(memory, insert("x"))
    assert await store.get(key) == data
