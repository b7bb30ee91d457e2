"""What is stored, how much of it, and what happens when it is damaged or forged."""

import random
import re
from collections import Counter

import pytest

from sojourn.core.entries import Unreadable
from sojourn.core.errors import Refused, SojournError
from sojourn.core.workspace import Snapshot
from sojourn.snapshots import Archive, Entry, merging, objects
from sojourn.snapshots.objects import PACK_BYTES, Manifest
from sojourn.snapshots.tree import CHUNK_BYTES, Chunk, Pack, digest_of
from tests.snapshots.support import LIMITS, PREFIX, described, write

noise = random.Random(0).randbytes
FILE, FOLDER = Entry("file", 0o644, 0), Entry("folder", 0o755, 0)


async def cost_of_a_restore(workspace):
    """Requests, and bytes."""
    workspace.store.reads.clear()
    await workspace.cold()
    return len(workspace.store.reads), sum(len(workspace.store.objects[key]) for key in workspace.store.reads)


async def test_many_files_make_few_objects_and_no_change_makes_none(workspace):
    async with workspace.step() as folder:
        write(folder, {f"file-{number}": noise(PACK_BYTES // 200) for number in range(300)})
    first = workspace.snapshot
    async with workspace.step():
        pass
    assert workspace.snapshot == first
    assert sorted(workspace.store.objects) == [f"{PREFIX}/files/000000000-9f3a1c2e-{n}" for n in range(3)]


async def test_moving_copying_and_appending_store_little(workspace):
    async with workspace.step() as folder:
        write(folder, {"big": (data := noise(8 * CHUNK_BYTES + 100))})
    before = workspace.store.size
    async with workspace.step() as folder:
        (folder / "big").rename(folder / "moved")
        write(folder, {"copied": data, "longer": data + b"more"})
    assert workspace.store.size - before < 2000
    entries = await workspace.archive.entries(workspace.snapshot)
    assert entries["moved"].digest == entries["copied"].digest != entries["longer"].digest
    assert b"".join([piece async for piece in workspace.archive.read(entries["longer"])]) == data + b"more"


async def test_a_second_save_in_a_lease_does_not_need_the_first(workspace):
    async with workspace.lease() as copy:
        write(copy.folder, {"file": b"content"})
        await workspace.save(copy)
        workspace.store.objects.clear()
        await workspace.save(copy)
    assert (await workspace.cold())["file"][2] == b"content"


async def test_a_stem_is_for_one_save(workspace):
    async with workspace.lease() as copy:
        assert await copy.save("stem", **LIMITS) == await copy.save("stem", **LIMITS)
        write(copy.folder, {"file": b""})
        with pytest.raises(SojournError, match="stem-0 already holds other files"):
            await copy.save("stem", **LIMITS)


async def test_a_fork_needs_nothing_of_its_source(workspace):
    async with workspace.step() as folder:
        write(folder, {"a/file": b"content"})
    tree, fork = await workspace.cold(), Archive(workspace.store, "journals/fork")
    async with workspace.copies.lease(fork, None) as copy:
        await workspace.archive.extract(workspace.snapshot, copy.folder)
        saved = await copy.save("files/0", **LIMITS)
    await workspace.store.delete(f"{PREFIX}/{workspace.snapshot.name}")
    await fork.extract(saved.snapshot, workspace.root / "fork")
    assert described(workspace.root / "fork") == tree


@pytest.mark.parametrize("mean_size", [2_000, 10_000])
async def test_merging_keeps_restores_short_and_each_save_within_its_budget(workspace, mean_size):
    dice = random.Random(mean_size)
    async with workspace.step() as folder:
        write(folder, {f"src/module_{number}.py": noise(10) for number in range(50)})
    for number in range(200):
        size, before = round(dice.expovariate(1 / mean_size)), workspace.store.size
        kinds = noise(size), noise(size).hex().encode(), f"line {number}\n".encode() * size
        async with workspace.step() as folder:
            write(folder, {f"src/new_{number}.py": dice.choice(kinds)[:size]})
        assert workspace.store.size - before <= 2 * size + merging.ALLOWANCE_BYTES
    assert (await cost_of_a_restore(workspace))[0] <= 70
    assert await workspace.cold() == described(folder)


async def test_with_no_budget_at_all_a_restore_is_still_bounded(workspace, monkeypatch):
    for name, value in {"budget": lambda changes: 0, "MAX_SMALL_PACKS": 16, "MAX_LAYERS": 6}.items():
        monkeypatch.setattr(merging, name, value)
    for number in range(80):
        async with workspace.step() as folder:
            write(folder, {f"file-{number}": noise(10)})
    assert (await cost_of_a_restore(workspace))[0] <= 17 + 7


async def test_packs_that_are_mostly_dead_are_left_behind(workspace):
    async with workspace.step() as folder:
        write(folder, {f"file-{number:03}": noise(100_000) for number in range(120)})
    async with workspace.step() as folder:
        for path in folder.glob("file-*[1-9]"):
            path.unlink()
    assert (await cost_of_a_restore(workspace))[1] < 1_300_000
    assert await workspace.cold() == described(folder)


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position:][1:]


DAMAGE = {
    "missing": None,
    "emptied": lambda data: b"",
    "cut short": lambda data: data[:-1],
    "extended": lambda data: data + b"\0",
    "altered at the start": lambda data: flipped(data, 4),
    "altered in the middle": lambda data: flipped(data, len(data) // 2),
    "another pack": lambda data: objects.encode(None, objects.packed(noise(2 * CHUNK_BYTES + 2))[1]),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
async def test_any_object_that_is_damaged_is_named(workspace, damage):
    snapshots = []
    for files in ({"big": noise(2 * CHUNK_BYTES), "a": b"a", "b": b"b"}, {"small": b"small"}):
        async with workspace.step() as folder:
            write(folder, files)
        snapshots.append(workspace.snapshot)
    assert await workspace.archive.problems(snapshots * 2) == []
    assert Counter(workspace.store.reads) == Counter(list(workspace.store.objects)) and len(workspace.store.reads) == 3

    await workspace.copies.discard(PREFIX)
    for key, data in list(workspace.store.objects.items()):
        workspace.store.objects[key] = damage and damage(data)
        [problem] = await workspace.archive.problems(snapshots)
        assert problem.startswith(f"{key}, which holds workspace files, is {'damaged' if damage else 'missing'}")
        for restore in (workspace.cold, workspace.warm):
            with pytest.raises(Unreadable, match=re.escape(problem)):
                await restore()
        workspace.store.objects[key] = data
    assert await workspace.warm() == await workspace.cold()


@pytest.mark.parametrize(
    "entries",
    [
        {"../escaped": FILE},
        {"..": FOLDER, "../escaped": FILE},
        {"OUTSIDE/escaped": FILE},
        {"link": Entry("link", 0o777, 0, "OUTSIDE"), "link/escaped": FILE},
        {"link": Entry("link", 0o777, 0, "OUTSIDE"), "link/.": FOLDER},
        {"a": FOLDER, "a//b": FILE},
        {"nul\0": FILE},
        {"\ud800": FILE},
        {"program": FILE._replace(mode=0o4755)},
        {"device": FILE._replace(kind="device")},
        {"late": FILE._replace(mtime_ns=10**40)},
        {"text": FILE._replace(mode="rw")},
        {"stolen": FILE._replace(chunks=(Chunk("0", 1, "../other/files/0", 0),))},
        {"short": FILE._replace(chunks=(Chunk("0", 1, "files/0", 1),))},
    ],
    ids=ascii,
)
async def test_a_forged_manifest_writes_nothing(workspace, entries):
    def placed(text):
        return text.replace("OUTSIDE", str(workspace.root))

    entries = {placed(path): entry._replace(target=placed(entry.target)) for path, entry in entries.items()}
    packs = {chunk.pack: Pack(1, 1, "0") for entry in entries.values() for chunk in entry.chunks}
    data = workspace.store.objects[f"{PREFIX}/forged"] = objects.encode(Manifest(None, packs, entries), b"")
    with pytest.raises(Unreadable, match="forged, which holds workspace files, is damaged"):
        await workspace.cold(Snapshot(name="forged", digest=digest_of(data)))
    assert described(workspace.root) == {}


@pytest.mark.parametrize("target", ["full", "full/file", "dangling"])
async def test_files_are_written_only_into_an_empty_folder(workspace, target):
    async with workspace.step() as folder:
        write(folder, {"file": b"new"})
    write(workspace.root, {"full/file": b"old"})
    (workspace.root / "dangling").symlink_to("nowhere")
    with pytest.raises(Refused, match=f"{target} is not an empty folder"):
        await workspace.archive.extract(workspace.snapshot, workspace.root / target)
    assert (workspace.root / "full/file").read_bytes() == b"old"
