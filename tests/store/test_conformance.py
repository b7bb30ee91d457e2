"""What every store does, checked against a folder and a real S3 server."""

import asyncio
import sys
import threading

import pytest

from sojourn.store import open_store, segment

KEYS = sorted(["a/b-c", "a/b-d/e", "a/b.c", "a/b/c", "a/b/d/e", "a/b0", "a/c/10", "a/c/9", "a/Z", "a/_"])


async def fill(store, keys):
    await asyncio.gather(*(store.create(key, key.encode()) for key in keys))


async def test_an_unused_store_is_empty(store):
    await store.delete("a")
    assert await store.get("a/b") is None
    assert await store.list("a") == await store.list("") == []


@pytest.mark.parametrize("data", [b"", bytes(range(256)), b"x" * 9_000_000], ids=["empty", "binary", "large"])
async def test_data_reads_back_exactly_from_another_opening(store, data):
    assert await store.create("a/b", data)
    assert await open_store(store.location).get("a/b") == data


async def test_create_keeps_the_first_write_and_put_replaces_it(store):
    assert await store.create("key", b"first")
    assert not await store.create("key", b"second")
    assert await store.get("key") == b"first"
    await store.put("key", b"third")
    assert await store.get("key") == b"third"


async def test_writes_after_an_empty_or_a_refused_one_get_their_own_answers(store):
    assert await store.create("empty", b"")
    assert await store.create("next", b"data")
    assert not await store.create("next", b"x" * 9_000_000)
    assert await store.create("last", b"data")


async def test_racing_creates_have_one_winner(store):
    wins = await asyncio.gather(*(store.create("new/key", bytes([n]) * 10_000) for n in range(8)))
    assert wins.count(True) == 1
    assert await store.get("new/key") == bytes([wins.index(True)]) * 10_000
    assert await store.list("new") == ["new/key"]


async def test_a_reader_never_sees_part_of_a_write(store):
    versions = [bytes([n]) * 500_000 for n in range(8)]

    async def write():
        await store.create("key", versions[0])
        for version in versions[1:]:
            await store.put("key", version)

    writing = asyncio.create_task(write())
    while not writing.done():
        assert await store.get("key") in [None, *versions]
    await writing


async def test_update_is_given_what_is_there(store):
    await store.update("key", lambda data: repr(data).encode())
    await store.update("key", lambda data: data + b"!")
    assert await store.get("key") == b"None!"


async def test_a_change_that_returns_none_writes_nothing(store):
    await store.put("kept", b"old")
    await store.update("kept", lambda data: None)
    await store.update("absent", lambda data: None)
    assert await store.get("kept") == b"old"
    assert await store.list("") == ["kept"]


@pytest.mark.parametrize("kind", [OSError, ValueError, KeyError])
async def test_a_change_that_raises_aborts_with_its_own_error(store, kind):
    def change(data):
        raise kind("mine")

    await store.put("key", b"old")
    with pytest.raises(kind, match="mine"):
        await store.update("key", change)
    await store.update("key", lambda data: data + b"er")
    assert await store.get("key") == b"older"


async def test_an_update_in_progress_holds_up_neither_the_loop_nor_reads(store):
    entered, release = threading.Event(), threading.Event()

    def change(data):
        entered.set()
        assert release.wait(60)
        return b"new"

    await store.put("key", b"old")
    updating = asyncio.create_task(store.update("key", change))
    await asyncio.to_thread(entered.wait, 60)
    assert await store.get("key") == b"old"
    release.set()
    await updating
    assert await store.get("key") == b"new"


APPENDER = """
import asyncio, sys
from sojourn.store import open_store

async def main(location, name):
    store = open_store(location)
    await store.get("log")
    print(flush=True)
    sys.stdin.read()
    lines = [f"{name}{n}\\n".encode() for n in range(20)]
    await asyncio.gather(*(store.update("log", lambda old, new=new: (old or b"") + new) for new in lines))

asyncio.run(main(*sys.argv[1:]))
"""


async def test_updates_from_several_processes_all_apply_once(store):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    writers = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", APPENDER, store.location, name, **pipes)
        for name in "abc"
    ]
    for writer in writers:
        await writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [await writer.wait() for writer in writers] == [0, 0, 0]
    lines = (await store.get("log")).decode().split()
    assert sorted(lines) == sorted(f"{name}{n}" for name in "abc" for n in range(20))


async def test_list_gives_the_keys_under_a_prefix_in_order(store):
    await fill(store, [*KEYS, "ab/c", "a.json"])
    assert await store.list("a") == KEYS
    assert await store.list("a/b") == ["a/b/c", "a/b/d/e"]
    assert await store.list("") == ["a.json", *KEYS, "ab/c"]


@pytest.mark.parametrize("limit", [None, 0, 1, 3])
async def test_list_pages_from_any_point(store, limit):
    await fill(store, [*KEYS, "b/c"])
    for after in ["", "0", "a", "a/", "a/b", "a/b/", "a/b/d", "a/b+", "a/c", "a/c/5", "a0", "b/a", *KEYS]:
        expected = [key for key in KEYS if key > after][:limit]
        assert await store.list("a", after=after, limit=limit) == expected, after


async def test_list_and_delete_go_past_a_thousand_keys(store):
    keys = [f"many/{n:04}" for n in range(1010)]
    await fill(store, keys)
    assert await store.list("many") == keys
    assert await store.list("many", after=keys[2], limit=1005) == keys[3:1008]
    await store.delete("many")
    assert await store.list("many") == []


async def test_a_prefix_holds_no_data_and_a_key_has_nothing_under_it(store):
    await store.put("a/b", b"data")
    await store.delete("a/b/c")
    assert await store.get("a") is None
    assert await store.get("a/b/c") is None
    assert await store.list("a/b") == []
    assert await store.get("a/b") == b"data"


async def test_delete_removes_a_key_or_a_tree_and_nothing_beside_it(store):
    await fill(store, KEYS)
    await asyncio.gather(*(store.delete(prefix) for prefix in ["a/b", "a/b", "a/b/d", "a/c/9", "a/c/1"]))
    assert await store.list("a") == ["a/Z", "a/_", "a/b-c", "a/b-d/e", "a/b.c", "a/b0", "a/c/10"]
    assert await store.create("a/b/c", b"again")


async def test_any_text_makes_a_key_of_its_own(store):
    texts = ["", ".", "..", "../x", "a/b", "a\0", "\ud800", "Ann", "ann", "\u00e9", "e\u0301", "x" * 5000]
    for number, text in enumerate(texts):
        assert await store.create(f"ids/{segment(text)}", bytes([number]))
    assert [(await store.get(f"ids/{segment(text)}"))[0] for text in texts] == list(range(len(texts)))


async def test_an_unsafe_key_is_refused_by_every_operation(store):
    for key in ["..", "a/../b", "/a", "a/", "a//b", ".locks", "a b", "a\\b", "a\n", "é", "x" * 201]:
        for call in [
            store.get(key),
            store.create(key, b""),
            store.put(key, b""),
            store.update(key, lambda data: b""),
            store.list(key),
            store.delete(key),
            store.delete(""),
        ]:
            with pytest.raises(ValueError, match="not a store key"):
                await call
    assert await store.list("") == []
