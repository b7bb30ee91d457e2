"""The worker's side of `files.sh`: the paths that it is given, and what its exit codes mean."""

import errno
import os
import posixpath

from sojourn.core.text import clip, line
from sojourn.core.workspace import ROOT

MAX_PATH_BYTES = 4_096
SHORTAGES = {os.strerror(code): code for code in (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE)}
"""The worker's own, which another may not have."""
_FAILURES: dict[int, tuple[type[OSError], str]] = {
    10: (FileNotFoundError, "does not exist"),
    11: (IsADirectoryError, "is a directory, not a file"),
    12: (OSError, "is a pipe, a socket or a device, not a file"),
    13: (PermissionError, "is closed to this by its permissions, or its directory's"),
    14: (PermissionError, f"is outside {ROOT}, or a link leads out of it. Only files in {ROOT} can be written"),
    15: (NotADirectoryError, "has a file where it needs a directory"),
}


def absolute(path: str) -> str:
    """The path from the sandbox's root. Raises OSError if no file can have it."""
    try:
        valid = "\0" not in path and len(path.encode(errors="surrogateescape")) < MAX_PATH_BYTES
    except UnicodeError:
        valid = False
    if not valid:
        raise OSError(f"The path {clip(ascii(path), 200)} is too long, or has a character that no path can have.")
    return "/" + posixpath.normpath(posixpath.join(ROOT, path)).lstrip("/")


def failure(path: str, exit_code: int, printed: str) -> OSError:
    cause = line(printed.strip().rpartition(": ")[2]) or f"exit code {exit_code}"
    kind, problem = _FAILURES.get(exit_code, (OSError, f"could not be used: {cause}"))
    error = kind(f"The path {path} {problem}.")
    error.errno = SHORTAGES.get(cause)
    return error
