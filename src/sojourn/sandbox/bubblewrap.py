"""The sandbox "bubblewrap": namespaces of its own for users, files, processes and the network."""

import json
import os
import shutil
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio
import psutil

from sojourn.core.errors import SojournError
from sojourn.core.text import line
from sojourn.sandbox.isolation import PATH, Isolation, SandboxFailed, script
from sojourn.sandbox.layout import GB, HOME, SCRATCH, USER, USER_ID, layout

MAX_MEMORY_BYTES = 8 * GB
"""Of each process's writable memory. A bound on address space would stop node, Java and Go, which reserve far more."""
MAX_PROCESSES = 2_048

_LISTENER = script("listener.py")
_OPTIONS = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--new-session"),
    *("--uid", str(USER_ID), "--gid", str(USER_ID), "--hostname", "sandbox", "--chdir", "/"),
    "--die-with-parent",  # Or rather with the thread that started it, which is the event loop's.
    "--as-pid-1",  # Then bwrap ends only after the kernel has ended every process in the sandbox.
)
_OR_NONE = 'To run commands with no isolation at all, declare Workspace(sandbox="none").'
_INSTALL = "Install bubblewrap 0.8 or newer: `apt-get install bubblewrap`, or conda-forge's package of that name."
_REMEDIES = {
    ("Unknown option",): _INSTALL,
    ("execvp",): "Install bash in /usr/bin or /bin.",
    ("mount proc", "max_user_namespaces"): (
        "The container masks parts of /proc. Give Docker `--security-opt systempaths=unconfined`, or Kubernetes "
        "`procMount: Unmasked` and `hostUsers: false`. See docs/deploy.md."
    ),
    ("namespace", "uid map", "RTM_NEW", "make / slave", "pivot_root", "mount tmpfs", "setns"): (
        "This machine forbids user namespaces, or mounts in them. In Docker or Kubernetes, lift the worker's seccomp "
        "and AppArmor profiles. On Ubuntu, give bwrap an AppArmor profile that allows `userns`. Elsewhere, set the "
        "sysctl user.max_user_namespaces above 0. See docs/deploy.md."
    ),
}


class Bubblewrap(Isolation):
    scratch = SCRATCH
    variables = {"PATH": PATH, "HOME": HOME, "USER": USER, "LOGNAME": USER}
    limits = (
        f"ulimit -d {MAX_MEMORY_BYTES // 1024}; ulimit -u {MAX_PROCESSES}; ulimit -c 0\n"
        "echo 1000 >/proc/self/oom_score_adj"  # When memory runs out, the kernel kills a command before the worker.
    )

    def __init__(self, stack: ExitStack, folder: Path, mounts: Sequence[Path], hidden: Sequence[Path]) -> None:
        super().__init__(stack)
        self._program = _find_program()
        self._info = self.pass_file()
        options = [*_OPTIONS, "--info-fd", str(self._info), *layout(folder, mounts, hidden, self.pass_file)]
        self._options = self.pass_file(*(os.fsencode(option) + b"\0" for option in options))

    def bash(self) -> list[str]:
        return [self._program, "--args", str(self._options), shutil.which("bash", path=PATH) or "/bin/bash"]

    def explain(self, failure: str) -> str:
        remedies = (remedy for signs, remedy in _REMEDIES.items() if any(sign in failure for sign in signs))
        remedy = next(remedies, "Check that the worker's user can reach the workspace's folder and its mounts.")
        return f"The sandbox could not be made ({failure}). {remedy}"

    def kill(self, pid: int) -> None:
        with suppress(psutil.NoSuchProcess):
            if (supervisor := psutil.Process(self._supervisor())).ppid() == pid:  # Or else its id has been reused.
                supervisor.kill()

    async def wait(self, group: int) -> None:
        """They ended with the supervisor."""

    async def listen(self, port: int) -> socket.socket:
        """A socket of the worker's that listens on the sandbox's loopback, so nothing need run inside to relay."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            arguments = ("-I", "-S", "-c", _LISTENER, str(self._supervisor()), str(port))
            helper = await anyio.run_process([_find_python(), *arguments], stdin=theirs.fileno(), cwd="/", check=False)
            if helper.returncode:
                cause = helper.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise SandboxFailed(self.explain(line(cause)))
            return self.stack.enter_context(socket.socket(fileno=_received(ours)))

    def _supervisor(self) -> int:
        """Its process id, as the worker sees it."""
        return int(json.loads(os.pread(self._info, 4096, 0))["child-pid"])


def _received(channel: socket.socket) -> int:
    _, (descriptor,), _, _ = socket.recv_fds(channel, 1, 1)
    os.set_inheritable(descriptor, False)
    return descriptor


def _find_program() -> str:
    if sys.platform != "linux":
        raise SojournError(f"The sandbox is bubblewrap, which needs Linux. Run the worker on Linux. {_OR_NONE}")
    if program := shutil.which("bwrap") or shutil.which("bwrap", path=Path(sys.executable).parent):
        return program
    raise SojournError(f"The sandbox needs `bwrap`, which is not on the worker's PATH. {_INSTALL} {_OR_NONE}")


def _find_python() -> str:
    """The worker's own, unless it has changed to a user who cannot run that."""
    return shutil.which(sys.executable) or shutil.which("python3", path=PATH) or sys.executable
