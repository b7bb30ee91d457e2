"""Find the Temporal CLI, fetching it into a per-user cache on a machine that has none.

`python -m sojourn.runtime.binary` prints its path, for the set-up script.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from sojourn.core.errors import SojournError
from sojourn.runtime import settings

CONDA_TOOLS = ("micromamba", "mamba", "conda")
CONDA_PACKAGE = "temporalio-cli"

# The SDK downloads only on the way to starting a server, whose banner would land in our standard
# output. So it runs in a process of its own.
SDK_DOWNLOAD = """
import asyncio, pathlib, sys
from temporalio.testing import WorkflowEnvironment

async def download(folder):
    folder.mkdir(parents=True)
    server = await WorkflowEnvironment.start_local(download_dest_dir=str(folder))
    await server.shutdown()
    (program,) = folder.iterdir()
    program.rename(folder / "temporal")

asyncio.run(download(pathlib.Path(sys.argv[1], "bin")))
"""


def find_temporal() -> Path:
    """On PATH, beside this Python, or in the cache. A first fetch blocks."""
    cache = settings.cache()
    prefix = cache / CONDA_PACKAGE
    places = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent), str(prefix / "bin")])
    if found := shutil.which("temporal", path=places):
        return Path(found).absolute()
    try:
        return _fetch(prefix)
    except OSError as error:
        raise SojournError(
            f"Cannot keep `temporal` in {cache}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from error


def _fetch(prefix: Path) -> Path:
    """Install beside `prefix` and then rename, so that nobody ever finds half a program."""
    from filelock import FileLock  # Slow to import, and needed once per machine.

    path, staging = prefix / "bin/temporal", prefix.with_suffix(".partial")
    commands = {"the Temporal SDK": [sys.executable, "-P", "-c", SDK_DOWNLOAD]}
    if conda := next(filter(shutil.which, CONDA_TOOLS), None):
        create = [conda, "create", "--yes", "--override-channels", "-c", "conda-forge", CONDA_PACKAGE, "--prefix"]
        commands = {conda: create} | commands
    failures = []
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.with_suffix(".lock")):
        if os.access(path, os.X_OK):
            return path
        for source, command in commands.items():
            print(f"Fetching `temporal` with {source} into {prefix} (once only)", file=sys.stderr)
            for leftover in (staging, prefix):
                shutil.rmtree(leftover, ignore_errors=True)
            if (failure := _run([*command, str(staging)])) is None:
                staging.rename(prefix)
                return path
            failures.append(f"{source}: {failure}")
    raise SojournError(
        f"`temporal` is not on PATH and could not be fetched ({'; '.join(failures)}). "
        "Install it: see https://docs.temporal.io/cli"
    )


def _run(command: list[str]) -> str | None:
    """Why it failed, if it did."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    except OSError as error:
        return f"it cannot be started: {error.strerror}"
    last_line = done.stderr.strip().rpartition("\n")[2].strip()
    return (last_line or f"exit status {done.returncode}") if done.returncode else None


if __name__ == "__main__":
    try:
        print(find_temporal())
    except SojournError as problem:
        sys.exit(str(problem))
