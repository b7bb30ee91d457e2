"""A diff, judged by the programs that apply it."""

import os
import random
import subprocess

import pytest

from sojourn.snapshots import diff
from tests.snapshots.support import described, write

LINES = b"".join(b"line %d\n" % number for number in range(40))
ODD_NAMES = ["with space", 'quo"te\\', "two\nlines", "tab\t", "café", os.fsdecode(b"caf\xe9"), "\x1b[31m", "-rf"]
EDITS = {
    "edited": (LINES, LINES.replace(b"line 3\n", b"").replace(b"line 30\n", b"one\ntwo\n")),
    "added": (None, b"new\n"),
    "removed": (b"old\n", None),
    "added empty": (None, b""),
    "removed empty": (b"", None),
    "emptied": (b"text\n", b""),
    "filled": (b"", b"text\n"),
    "loses its newline": (b"a\nb\n", b"a\nb"),
    "gains a newline": (b"a\nb", b"a\nb\n"),
    "never had one": (b"a\nb", b"c\nb"),
    "crlf": (b"a\r\nb\r\n", b"a\r\nc\r\n"),
    "controls": (b"a\rb\x0c\n", b"\x1b[2J\xe9\r\x0c\n"),
    "like a patch": (b"-- a\n", b"++ b\ndiff --git a/x b/x\n"),
    **{f"odd/{name}": (b"old\n", b"new\n") for name in ODD_NAMES},
    **{f"new/{name}": (None, b"") for name in ODD_NAMES},
}
ONLY_FOR_GIT = {
    "binary": (b"\0old", random.Random(0).randbytes(500) + b"\0"),
    "added binary": (None, b"\0"),
    "removed binary": (b"\0", None),
    "becomes-a-folder": (b"file\n", None),
    "becomes-a-folder/file": (None, b"inner\n"),
    "becomes-a-file/file": (b"inner\n", None),
    "becomes-a-file": (None, b"file\n"),
}
APPLY = {"git": ["git", "apply", "--whitespace=nowarn"], "patch": ["patch", "-p1", "--binary", "--batch"]}


async def patch_between(workspace, *fillers, binary=False):
    """And the first of the two snapshots."""
    snapshots = []
    for fill in fillers:
        async with workspace.lease(None) as copy:
            write(copy.folder, fill) if isinstance(fill, dict) else fill(copy.folder)
            snapshots.append((await workspace.save(copy)).snapshot)
    before, after = [await workspace.archive.entries(snapshot) for snapshot in snapshots]
    workspace.store.reads.clear()
    return b"".join([part async for part in diff.diff(workspace.archive, before, after, binary=binary)]), snapshots[0]


def applied(program, patch, folder):
    environment = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    subprocess.run(APPLY[program], input=patch, cwd=folder, env=environment, check=True)
    return as_git_sees(described(folder))


def as_git_sees(tree):
    return {path: (mode[:4], content) for path, (mode, _, content) in tree.items() if mode[0] != "d"}


@pytest.mark.parametrize("program", APPLY)
async def test_applying_it_gives_the_later_tree(workspace, program):
    edits = EDITS | (ONLY_FOR_GIT if program == "git" else {})

    def filler(side):
        def fill(folder):
            write(folder, {path: pair[side] for path, pair in edits.items() if pair[side] is not None})
            write(folder, {"only its mode": b"\0", "mode and text": b"%d\n" % side, f"kind-{side}": b"file\n"})
            for name in ("only its mode", "mode and text"):
                (folder / name).chmod([0o644, 0o755][side])
            for name in ("link", f"link-{side}", f"kind-{1 - side}"):
                (folder / name).symlink_to(f"target-{side}")

        return fill

    patch, first = await patch_between(workspace, filler(0), filler(1), binary=program == "git")
    assert len(workspace.store.reads) == 2
    await workspace.archive.extract(first, workspace.root / "patched")
    assert applied(program, patch, workspace.root / "patched") == as_git_sees(await workspace.cold())


@pytest.mark.parametrize("program", APPLY)
async def test_what_is_left_out_is_named_and_the_rest_still_applies(workspace, monkeypatch, program):
    monkeypatch.setattr(diff, "MAX_FILE_BYTES", 100)
    after = {"a": b"", "binary": b"\0", "huge": b"x" * 101, "text": b"text\n", "sub/.git/HEAD": b"ref", "z": b"\0"}
    patch, first = await patch_between(workspace, {}, after)
    assert [line for line in patch.splitlines() if line.startswith(diff.LEFT_OUT)] == [
        b"# Binary files /dev/null and b/binary differ, and are left out.",
        b"# Files /dev/null and b/huge differ, and are left out: 101 bytes is too large.",
        b"# Binary files /dev/null and b/z differ, and are left out.",
    ]
    await workspace.archive.extract(first, workspace.root / "patched")
    assert applied(program, patch, workspace.root / "patched").keys() == {"a", "text"}


async def test_a_small_edit_is_a_small_patch_and_a_new_time_is_none(workspace):
    before = {"file": LINES, "same": b"same"}
    patch, _ = await patch_between(workspace, before, before | {"file": LINES.replace(b"line 0\n", b"first\n")})
    assert patch.decode().splitlines()[2:] == [
        *("--- a/file", "+++ b/file", "@@ -1,4 +1,4 @@"),
        *("-line 0", "+first", " line 1", " line 2", " line 3"),
    ]


async def test_files_too_slow_to_compare_give_a_longer_patch_that_is_as_right(workspace, monkeypatch):
    monkeypatch.setattr(diff, "MAX_COMPARISONS", 100)
    after = LINES.replace(b"1\n", b"one\n").replace(b"5\n", b"five\n")
    patch, first = await patch_between(workspace, {"file": LINES}, {"file": after})
    assert b"-line 38\n" in patch
    await workspace.archive.extract(first, workspace.root / "patched")
    assert applied("git", patch, workspace.root / "patched")["file"][1] == after


async def test_it_is_the_same_when_the_files_are_read_a_few_at_a_time(workspace, monkeypatch):
    trees = [{f"file-{number}": LINES * side for number in range(5)} for side in (1, 2)]
    whole, _ = await patch_between(workspace, *trees)
    monkeypatch.setattr(diff, "BATCH_BYTES", 4 * len(LINES))
    assert (await patch_between(workspace, *trees))[0] == whole and whole.count(b"diff --git") == 5
