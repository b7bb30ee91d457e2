"""What the harness and its workers share: a ledger of side effects, and a store that can be cut off."""

import json
import os
import time

from sojourn.store import FolderStore, StoreUnavailable


class Ledger:
    """A line for each run of a tool. Each is one appending write, which a kill cannot split."""

    def __init__(self, folder):
        self._path = folder / "ledger.jsonl"
        self._path.touch()

    def append(self, **run):
        with self._path.open("ab", buffering=0) as file:
            file.write(json.dumps(run | {"at": time.time(), "pid": os.getpid()}).encode() + b"\n")

    def runs(self):
        return [json.loads(line) for line in self._path.read_text().split("\n")[:-1]]


class SwitchedStore(FolderStore):
    """Unavailable to every process while the file `cut` exists. A write under way happens, and still fails."""

    def __init__(self, folder):
        super().__init__(folder / "store")
        self.cut = folder / "store.cut"

    def _in_thread(self, call, *arguments):
        def switched():
            self._require_connected()
            result = call(*arguments)
            self._require_connected()
            return result

        return super()._in_thread(switched)

    def _require_connected(self):
        if self.cut.exists():
            raise StoreUnavailable("The store has been cut off. Wait for it to come back.")
