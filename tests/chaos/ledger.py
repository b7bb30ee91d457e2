"""What the app's tools and hooks did, written outside Sojourn by whichever process ran them."""

import json
import os
import time

PAUSE_SECONDS = 1
"""Before a tool's effect and again after it, so that a fault can land on either side."""


class Ledger:
    """A line for each run. Each is one appending write, which a kill cannot split."""

    def __init__(self, path):
        self._path, self._lines = path, []
        path.touch()

    def append(self, **line):
        with self._path.open("ab", buffering=0) as file:
            file.write(json.dumps(line | {"at": time.time(), "pid": os.getpid()}).encode() + b"\n")

    def act(self, tool, ref, amount, key, **more):
        """The whole of a tool's work. Its result has `amount` characters."""
        began = time.time()
        time.sleep(PAUSE_SECONDS)
        self.append(tool=tool, ref=ref, amount=amount, key=key, began=began, **more)
        time.sleep(PAUSE_SECONDS)
        return f"Did {ref}. ".ljust(amount, "x")

    def lines(self):
        self._lines += map(json.loads, self._path.read_text().split("\n")[len(self._lines) : -1])
        return self._lines
