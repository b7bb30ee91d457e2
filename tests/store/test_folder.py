"""What is particular to the folder store: permissions, disk faults and killed writers."""

import asyncio
import errno
import os
import shutil
import signal
import stat
import sys
import threading
from pathlib import Path

import pytest

from sojourn.store import StoreUnavailable, open_store
from sojourn.store.folder import FolderStore


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def contents(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def modes(folder):
    return {mode(path) for path in [folder, *folder.rglob("*")]}


async def test_a_new_store_is_private(tmp_path):
    store = open_store(tmp_path / "new" / "store")
    await store.create("a/b", b"")
    await store.put("c/d", b"")
    assert modes(tmp_path / "new" / "store") == {0o700, 0o600}


async def test_a_folder_made_beforehand_passes_its_permissions_on(tmp_path):
    tmp_path.chmod(0o770)
    await open_store(tmp_path).create("a/b/c", b"")
    assert [mode(tmp_path / name) for name in ("", "a", "a/b", "a/b/c")] == [0o770, 0o770, 0o770, 0o640]


async def test_a_root_that_is_a_file_is_a_fault_and_not_an_empty_store(tmp_path):
    (tmp_path / "file").touch()
    store = open_store(tmp_path / "file")
    calls = [store.get("a"), store.create("a", b""), store.put("a", b""), store.list("a"), store.delete("a")]
    for call in calls:
        with pytest.raises(StoreUnavailable, match="Not a directory") as caught:
            await call
        assert store.location in str(caught.value)


async def test_a_full_disk_loses_nothing_and_leaves_nothing(tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    store = open_store(tmp_path)
    await store.put("old", b"kept")
    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", no_space)
        for call in [store.create("new", b"x"), store.put("old", b"x"), store.update("old", bytes.upper)]:
            with pytest.raises(StoreUnavailable, match="No space left"):
                await call
    assert contents(tmp_path) == b"kept"
    assert await store.create("new", b"x")


async def test_a_disk_that_fails_during_a_delete_is_not_taken_for_an_empty_one(tmp_path, monkeypatch):
    def fail(*path, **options):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    def fail_from_now_on(folder):
        for look in ("stat", "lstat"):
            disk.setattr(os, look, fail)

    store = open_store(tmp_path)
    await store.create("a/b", b"secret")
    with pytest.raises(StoreUnavailable, match="Input/output error"), monkeypatch.context() as disk:
        disk.setattr(shutil, "rmtree", fail_from_now_on)
        await store.delete("a")


async def die_writing(store, call):
    """Make the call in a process that is killed once its data is on disk, but has no name yet."""
    code = (
        "import asyncio, os, signal, sys; from sojourn.store import open_store;"
        "os.fsync = lambda descriptor: signal.raise_signal(signal.SIGKILL);"
        f"asyncio.run(open_store(sys.argv[1]).{call})"
    )
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", code, store.location)
    assert await process.wait() == -signal.SIGKILL


async def test_a_killed_update_changes_nothing_and_frees_its_lock(tmp_path):
    store = open_store(tmp_path)
    await store.put("key", b"old")
    await die_writing(store, "update('key', lambda data: b'abandoned')")
    await store.update("key", bytes.upper)
    assert await store.get("key") == contents(tmp_path) == b"OLD"


async def test_a_killed_create_is_invisible_and_delete_clears_its_data(tmp_path):
    store = open_store(tmp_path)
    await die_writing(store, "create('key', b'abandoned')")
    assert await store.get("key") is None
    assert await store.list("") == []
    assert contents(tmp_path) == b"abandoned"
    await store.delete("key")
    assert contents(tmp_path) == b""


async def test_a_delete_waits_for_a_write_that_holds_the_lock(tmp_path, monkeypatch):
    store, wants_lock, deletes = FolderStore(tmp_path), threading.Event(), []
    await store.put("a/key", b"old")
    locked, replace = store._locked, Path.replace

    def replace_during_a_delete(draft, path):
        monkeypatch.setattr(store, "_locked", lambda key: wants_lock.set() or locked(key))
        deletes.append(threading.Thread(target=store._delete, args=["a/key"]))
        deletes[0].start()
        assert wants_lock.wait(30)
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", replace_during_a_delete)
    await store.put("a/key", b"new")
    deletes[0].join()
    assert list((tmp_path / "a").iterdir()) == []
