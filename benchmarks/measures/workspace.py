"""What it costs to make files part of every checkpoint, beside git and tar."""

import asyncio
import gc
import os
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from unittest import mock

from benchmarks.file_tree import FileTree
from benchmarks.processes import BenchError, running
from benchmarks.rig import Rig, s3_server
from benchmarks.sizes import Sizes
from benchmarks.workload import Json
from sojourn.cli import COLLECT_EVERY
from sojourn.core.workspace import Snapshot
from sojourn.snapshots import Archive, Copies
from sojourn.store import Store, open_store

LIMITS = {"max_bytes": 2**31, "max_files": 200_000}
COMMIT = "git add -A && git -c gc.auto=0 -c maintenance.auto=false -c user.name=a -c user.email=a@a commit -qm step"


async def workspace(rig: Rig, sizes: Sizes) -> Json:
    """Saving and restoring a tree of files, on a folder and on S3, beside git and tar."""
    if missing := [program for program in ("git", "tar", "zstd") if not shutil.which(program)]:
        raise BenchError(f"This measure needs `{missing[0]}`. Install it.")
    with s3_server() as server, _collecting_as_a_worker_does():
        own = {name: value for name, value in rig.environment.items() if not name.startswith("AWS_")}
        with mock.patch.dict(os.environ, own | server.environment, clear=True):
            stores = {"folder": open_store(rig.folder / "store"), "s3": open_store(server.new_location())}
            return await on_stores(stores, rig.folder, sizes)


async def on_stores(stores: Mapping[str, Store], folder: Path, sizes: Sizes) -> Json:
    trial = _Trial(stores, folder, sizes)
    async with trial.copies.running():
        await trial.first_snapshot()
        await trial.restore("first")
        await trial.commands()
        await trial.restore("last")
    for name, store in stores.items():
        arguments = store.location, str(folder / "big"), str(sizes.big_file_mb)
        async with running("benchmarks.big_file", *arguments, environment=os.environ) as process:
            trial.figures["memory_mb"][name] = float(await process.line())
    return {"files": sizes.tree_files, "steps": sizes.tree_steps, "big_file_mb": sizes.big_file_mb, **trial.figures}


class _Trial:
    """Sojourn on each store and the baseline take turns at every measurement, so that noise falls on all alike."""

    def __init__(self, stores: Mapping[str, Store], folder: Path, sizes: Sizes) -> None:
        self._stores, self._folder, self._sizes = stores, folder, sizes
        self._tree, self._source = FileTree(sizes.tree_files), folder / "source"
        self._tree.write(self._source)
        self._tarball = folder / "tree.tar.zst"
        self._heads: dict[str, tuple[Archive, Snapshot]] = {}
        self.copies = Copies(folder / "copies")
        self.figures: Json = defaultdict(lambda: defaultdict(list))

    async def first_snapshot(self) -> None:
        for repeat in range(self._sizes.tree_repeats):
            with self._timed("first_ms", "baseline"):
                _run(f"tar --zstd -cf {self._tarball} .", self._source)
            for name, store in self._stores.items():
                archive = Archive(store, f"{name}-{repeat}")
                async with self.copies.lease(archive, None) as copy:
                    _run(f"tar --zstd -xf {self._tarball}", copy.folder)
                    with self._timed("first_ms", name):
                        self._heads[name] = archive, (await copy.save(_stem(0), **LIMITS)).snapshot
        self.figures["first_bytes"]["baseline"] = self._tarball.stat().st_size
        for name, (archive, _) in self._heads.items():
            self.figures["first_bytes"][name] = await _size(self._stores[name], archive.prefix)

    async def restore(self, which: str) -> None:
        _run(f"tar --zstd --exclude=.git -cf {self._tarball} .", self._source)
        for repeat in range(self._sizes.tree_repeats):
            # Nothing is removed meanwhile: ext4 is slow to make a file where it has just removed one.
            target = self._folder / f"{which}-{repeat}"
            target.mkdir()
            with self._timed(f"restore_{which}_ms", "baseline"):
                _run(f"tar --zstd -xf {self._tarball}", target)
            for name, (archive, snapshot) in self._heads.items():
                with self._timed(f"restore_{which}_ms", name):
                    async with Copies(self._folder / "cold").lease(archive, snapshot) as copy:
                        pass
                if repeat == 0:
                    _run(f"diff -rq --exclude=.git . {copy.folder}", self._source)

    async def commands(self) -> None:
        """The first store takes every step. The others are given its objects, and join in for the timed ones."""
        _run(f"git init -q && {COMMIT}", self._source)
        first, *others = self._stores
        untimed = self._sizes.tree_steps - self._sizes.timed_commands
        for step in range(1, untimed + 1):
            await self._command(first, step, *self._edit())
        archive, snapshot = self._heads[first]
        for name in others:
            for key in await self._stores[first].list(archive.prefix):
                await self._stores[name].put(key, await self._stores[first].get(key) or b"")
            self._heads[name] = Archive(self._stores[name], archive.prefix), snapshot
        async with AsyncExitStack() as leases:  # Held together, so that each store has a warm copy of its own.
            for head in self._heads.values():
                await leases.enter_async_context(self.copies.lease(*head))
        _run(COMMIT, self._source)
        await asyncio.sleep(1)  # git reads again any file that is as new as its index.
        _run("git status --short", self._source)
        for step in range(untimed + 1, self._sizes.tree_steps + 1):
            edit = self._edit()
            with self._timed("command_ms", "baseline", settle=False):
                _run(COMMIT, self._source)
            for name in self._stores:
                with self._timed("command_ms", name, settle=False):
                    await self._command(name, step, *edit)
        stored = defaultdict(int)
        for key in await self._stores[first].list(archive.prefix):
            stored[key.rpartition("-")[0]] += len(await self._stores[first].get(key) or b"")
        self.figures["stored_bytes"] = [size for _, size in sorted(stored.items())[1:]]

    def _edit(self) -> tuple[str, str]:
        path, text = self._tree.next_edit()
        (self._source / path).write_text(text)
        self.figures.setdefault("changed_bytes", []).append(len(text))
        return path, text

    async def _command(self, name: str, step: int, path: str, text: str) -> None:
        archive, snapshot = self._heads[name]
        async with self.copies.lease(archive, snapshot) as copy:
            (copy.folder / path).write_text(text)
            self._heads[name] = archive, (await copy.save(_stem(step), last=True, **LIMITS)).snapshot

    @contextmanager
    def _timed(self, measure: str, name: str, *, settle: bool = True) -> Iterator[None]:
        if settle:
            os.sync()  # Or it would pay for the last one's writes.
        began = time.perf_counter()
        yield
        self.figures[measure][name].append(1000 * (time.perf_counter() - began))


@contextmanager
def _collecting_as_a_worker_does() -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(COLLECT_EVERY)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def _stem(step: int) -> str:
    return f"files/{2 * step:09}-{os.urandom(4).hex()}"


def _run(command: str, folder: Path) -> None:
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    if subprocess.run(command, shell=True, cwd=folder, env=environment, stdout=subprocess.DEVNULL).returncode:
        raise BenchError(f"`{command}` failed; its own error is above.")


async def _size(store: Store, prefix: str) -> int:
    return sum([len(await store.get(key) or b"") for key in await store.list(prefix)])
