"""The sandbox "none": a process group with a clean environment, which can do all that the worker's user can."""

import asyncio
import os
import re
import shlex
import shutil
import signal
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from sojourn.core.errors import SojournError
from sojourn.core.text import fingerprint
from sojourn.core.workspace import ROOT
from sojourn.sandbox.isolation import PATH, Isolation

_PATH = f"/opt/homebrew/bin:{PATH}"
_LINKS = Path("/tmp")
"""Not the worker's temporary folder, whose own name may need quoting."""


class Unconfined(Isolation):
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        super().__init__(stack)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="sojourn-", ignore_cleanup_errors=True))
        self._folder = str(folder.resolve(strict=True))
        self.root, self.scratch = _as_one_word(Path(self._folder)), _as_one_word(Path(scratch))
        self.variables = {"PATH": _PATH, "HOME": f"{self.scratch}/home", "TMPDIR": f"{self.scratch}/tmp"}
        for name in ("HOME", "TMPDIR"):
            Path(self.variables[name]).mkdir()

    def to_real(self, text: str) -> str:
        return re.sub(rf"(?<![\w./~}})-]){ROOT}(?![\w-]|\.\w)", lambda _: self.root, text)

    def to_shown(self, text: str) -> str:
        return re.sub(rf"(?:{re.escape(self.root)}|{re.escape(self._folder)})(?![\w-])", ROOT, text)

    def bash(self) -> list[str]:
        return [shutil.which("bash", path=_PATH) or shutil.which("bash") or "bash"]

    def explain(self, failure: str) -> str:
        return f"A workspace's shell could not be started ({failure}). Check that bash is installed."

    def kill(self, pid: int) -> None:
        """The supervisor kills the group when the worker hangs up."""

    async def wait(self, group: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            while True:
                os.killpg(group, signal.SIGKILL)
                if not any(_runs_in(group, pid) for pid in psutil.pids()):
                    return
                await asyncio.sleep(0.01)


def _as_one_word(path: Path) -> str:
    """A name that a command need not quote. It lasts, since a command may write it into a link or a script."""
    awkward = next((each for each in (path, *path.parents) if each.name and shlex.quote(each.name) != each.name), None)
    if awkward is None:
        return str(path)
    link = _LINKS / f"sojourn-{fingerprint(os.geteuid(), str(awkward))}"
    with suppress(FileExistsError):
        link.symlink_to(awkward)
    if link.lstat().st_uid != os.geteuid() or link.resolve() != awkward.resolve():
        raise SojournError(f'sandbox="none" needs {link} for its own link to {awkward}. Remove what is there.')
    return str(link / path.relative_to(awkward))


def _runs_in(group: int, pid: int) -> bool:
    try:
        return os.getpgid(pid) == group and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False
