"""The `sojourn` command: thin callers of `Sessions`. `commands` lists them.

Every command's module is imported at start-up, so each imports what is slow (Temporal, Anthropic's SDK, the
worker) inside the function that needs it.
"""

import gc
import io
import resource
import sys
from pathlib import Path

import typer

from sojourn.cli.output import err
from sojourn.core.errors import SojournError

COLLECT_EVERY = 50_000
"""Allocations. At Python's default of 700, a short command spends much of its time scanning what it imports."""
OPEN_FILES = 10_240
"""The most that every macOS allows. The usual limit of 1,024 is enough for only about 90 commands at once."""


def main() -> None:
    """Whatever a person can put right is one line on stderr."""
    gc.set_threshold(COLLECT_EVERY)
    _allow_open_files()
    from sojourn.cli.commands import sojourn

    if isinstance(sys.stdout, io.TextIOWrapper):  # As stderr does, for a character that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = sojourn(sys.argv[1:] or ["--help"], prog_name="sojourn", standalone_mode=False)
    except SojournError as error:
        code = _print_error(str(error), 1)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "sojourn")
        code = _print_error(f"{error.format_message().rstrip('.')}. See `{command} --help`.", error.exit_code)
    except FileNotFoundError:
        if not _folder_is_gone():
            raise
        code = _print_error("The current folder has been deleted. Change to one that exists, and try again.", 1)
    gc.freeze()  # Nor is it scanned on the way out.
    sys.exit(code)


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < OPEN_FILES:
        most = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def _folder_is_gone() -> bool:
    try:
        Path.cwd()
    except FileNotFoundError:
        return True
    return False


def _print_error(problem: str, code: int) -> int:
    err.line(("error: ", "bold red"), " ".join(problem.split()))
    return code
