"""One process of the Temporal CLI's development server: start it, find it, wait for it, stop it."""

import asyncio
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, Self

import psutil

from sojourn.core.errors import Unavailable
from sojourn.runtime import settings
from sojourn.runtime.binary import find_temporal

HOST = "127.0.0.1"
USUAL_UI_PORT = 8233
POLL_SECONDS = 0.02
ANSWER_SECONDS = 2
START_TIMEOUT_SECONDS = 60
QUOTED_LOG_BYTES = 400

TUNING = (
    # By default the server looks for new tasks 20 times a second, which would be most of a step's time.
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=10000",
    "--dynamic-config-value=history.visibilityProcessorMaxPollRPS=10000",
    "--dynamic-config-value=system.enableActivityEagerExecution=true",
    # A history is deleted only once its close has been acknowledged, by default every 30 seconds.
    '--dynamic-config-value=history.transferProcessorUpdateAckInterval="1s"',
)

# Becomes the server, leaving a watcher that kills the process group once standard input closes.
EXIT_WITH_PARENT = ("/bin/sh", "-c", 'exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@"', "sh")


class Ports(NamedTuple):
    grpc: int = 0
    ui: int = USUAL_UI_PORT


@dataclass(frozen=True)
class DevServer:
    process: psutil.Process
    ports: Ports

    @classmethod
    def find(cls, folder: os.stat_result) -> Self | None:
        """The server whose working directory is `folder`, under whatever name that now goes."""
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError, KeyError):
                if os.getsid(pid) != pid:
                    continue
                process = psutil.Process(pid)
                command = process.cmdline()
                if "start-dev" in command and os.path.samestat(Path(process.cwd()).stat(), folder):
                    flags = dict(word.split("=", 1) for word in command if "=" in word)
                    return cls(process, Ports(int(flags["--port"]), int(flags["--ui-port"])))
        return None

    @classmethod
    async def spawn(
        cls,
        options: Sequence[str],
        preferred: Ports,
        log: IO[bytes],
        *,
        folder: Path | None = None,
        lock: int | None = None,
        tether: int | None = None,
    ) -> Self:
        """Start a server, which holds `lock` while it lives and dies when the pipe `tether` closes."""
        binary = await asyncio.to_thread(find_temporal)
        ports = _free_ports(preferred)
        command = [str(binary), "server", "start-dev", f"--ip={HOST}", *TUNING, *options]
        command += [f"--port={ports.grpc}", f"--ui-port={ports.ui}"]
        try:
            # Not asyncio's subprocess, which is killed with its event loop.
            child = subprocess.Popen(  # noqa: ASYNC220
                command if tether is None else [*EXIT_WITH_PARENT, *command],
                cwd=folder,
                env=_environment(),
                stdin=subprocess.DEVNULL if tether is None else tether,
                stdout=log,
                stderr=log,
                pass_fds=[] if lock is None else [lock],
                start_new_session=True,  # Ctrl-C must not take the server from a worker that is finishing up.
            )
        except OSError as error:
            raise Unavailable(
                f"Cannot start {binary}: {error.strerror}. "
                "Install the Temporal CLI for this machine, or set TEMPORAL_ADDRESS to use another server."
            ) from error
        server = cls(psutil.Process(child.pid), ports)
        threading.Thread(target=child.wait, name="reap-temporal", daemon=True).start()
        return server

    @property
    def address(self) -> str:
        return f"{HOST}:{self.ports.grpc}"

    @property
    def ui_url(self) -> str:
        return f"http://{HOST}:{self.ports.ui}"

    def is_alive(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            return self.process.is_running() and self.process.status() != psutil.STATUS_ZOMBIE
        return False

    async def becomes_ready(self, *, ui: bool) -> bool:
        """Wait until the `default` namespace answers. False means that the server exited first.

        Every server has a UI, which costs next to nothing and which a later command may want. It can
        take a second longer to reach the namespace, so only `ui` waits for that.
        """
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while self.is_alive():
            # An answer alone could come from another server that won a race for the port.
            is_listening = set(self.ports) <= self._listening_ports()
            if is_listening and await self._answers() and (not ui or await self._ui_answers()):
                return True
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"The Temporal server at {self.address} has not answered in {START_TIMEOUT_SECONDS} s. "
                    f"End process {self.process.pid} if it is still there, and try again."
                )
            await asyncio.sleep(POLL_SECONDS)
        return False

    async def stop(self) -> None:
        """Kill the server. All that it acknowledged is on disk, and asking politely costs a second."""
        while self.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            await asyncio.sleep(POLL_SECONDS)

    def _listening_ports(self) -> set[int]:
        with suppress(psutil.Error):
            family = [self.process, *self.process.children(recursive=True)]  # `temporal` may be a wrapper.
            sockets = [each for process in family for each in process.net_connections("tcp4")]
            return {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
        return set()

    async def _answers(self) -> bool:
        # Slow to import, so commands that need no server don't.
        from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
        from temporalio.service import ConnectConfig, RPCError, ServiceClient

        client = await ServiceClient.connect(ConnectConfig(self.address, lazy=True))
        request = DescribeNamespaceRequest(namespace="default")
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await client.workflow_service.describe_namespace(request)
        except (RuntimeError, RPCError, TimeoutError):
            return False
        return True

    async def _ui_answers(self) -> bool:
        from http.client import HTTPConnection, HTTPException

        with closing(HTTPConnection(HOST, self.ports.ui, timeout=ANSWER_SECONDS)) as connection:
            try:
                connection.request("GET", "/api/v1/namespaces/default")
                return (await asyncio.to_thread(connection.getresponse)).status == 200
            except (OSError, HTTPException):
                return False


def log_tail(log: IO[bytes]) -> str:
    """The end of a server's output, as one line."""
    log.seek(max(0, log.seek(0, os.SEEK_END) - QUOTED_LOG_BYTES))
    return " ".join(log.read().decode(errors="replace").split())


def _environment() -> dict[str, str]:
    # The CLI reads its flags from TEMPORAL_* too, but the user's are meant for clients.
    given = {name: value for name, value in os.environ.items() if value and not name.startswith("TEMPORAL_")}
    # For a user who is not in /etc/passwd, as in many containers, the server exits unless it has both.
    return {"USER": settings.os_user(), "HOME": "/"} | given | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}


def _free_ports(preferred: Ports) -> Ports:
    with socket.socket() as grpc, socket.socket() as ui:
        return Ports(_bind(grpc, preferred.grpc), _bind(ui, preferred.ui))


def _bind(probe: socket.socket, preferred: int) -> int:
    probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # As the server does.
    try:
        probe.bind((HOST, preferred))
    except OSError:
        probe.bind((HOST, 0))
    return int(probe.getsockname()[1])
