"""Logging for a process that runs a worker."""

import logging
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from sojourn.core.text import clean

FORMAT = "%(asctime)s %(levelname)-7s %(name)s: %(message)s"

_CHATTY = ("httpx", "httpx2", "httpcore", "httpcore2", "anthropic", "boto3", "botocore", "urllib3")
"""They log every request and, when debugging, its headers and body."""


def log_to_stderr(level: int, *, escape: Callable[[str], str] = str) -> None:
    """An app that has set up logging for itself keeps its own handlers and level."""
    logging.basicConfig(level=level, format=FORMAT, datefmt="%Y-%m-%d %H:%M:%S", handlers=[_Stderr(escape)])
    for library in map(logging.getLogger, _CHATTY):
        library.setLevel(library.level or max(level, logging.WARNING))


def remove_secrets(secrets: Sequence[str]) -> None:
    """From the message and traceback of every record, as it is made, so that no handler ever sees one."""
    make = logging.getLogRecordFactory()

    def holds_secret(text: str) -> bool:
        return any(secret in text for secret in secrets)

    def make_clean(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        try:
            message = record.getMessage()
        except Exception:  # A log call never raises, and logging's own complaint would print the arguments.
            record.msg = message = f"{record.msg} {record.args}"
            record.args = ()
        if holds_secret(message):
            record.msg, record.args = clean(message, secrets), ()
        if record.exc_info and holds_secret(trace := "".join(traceback.format_exception(*record.exc_info))):
            record.exc_info, record.exc_text = None, clean(trace.rstrip(), secrets)
        return record

    if secrets:
        logging.setLogRecordFactory(make_clean)


class _Stderr(logging.Handler):
    """Finds stderr afresh for each record, since a live display stands in for it."""

    def __init__(self, escape: Callable[[str], str]) -> None:
        super().__init__()
        self._escape = escape

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self._escape(self.format(record)) + "\n")
        except Exception:
            self.handleError(record)
