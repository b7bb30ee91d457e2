"""Sojourn's own settings. Temporal's, Anthropic's and AWS's are read by their SDKs."""

import os
from pathlib import Path

from sojourn.store import Store, open_store

HOME = Path(".sojourn")
"""Where all state lives when nothing is set."""

StoreLike = Store | str | Path


def store(given: StoreLike | None = None) -> Store:
    if isinstance(given, Store):
        return given
    return open_store(given or os.environ.get("SOJOURN_STORE", "").strip() or HOME / "store")


def task_queue(given: str | None = None) -> str:
    return given or os.environ.get("SOJOURN_TASK_QUEUE", "").strip() or "sojourn"
