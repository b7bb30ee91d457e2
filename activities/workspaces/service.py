"""What one worker needs for its app's workspaces: sandboxes that work, and a cache of copies."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from sojourn.agent.app import App
from sojourn.agent.workspace import Workspace
from sojourn.core.errors import AppError, SojournError
from sojourn.sandbox.sandbox import Sandbox, check
from sojourn.snapshots import Copies
from sojourn.store import Store


class Workspaces:
    def __init__(self, app: App, store: Store, root: Path) -> None:
        self.declared = {name: agent.workspace for name, agent in app.agents.items() if agent.workspace}
        self.copies = Copies(root)
        source = getattr(app.module, "__file__", None)
        private = [root, Path(store.location), Path(os.path.expanduser("~")), Path(), Path(source or ".").parent]  # noqa: PTH111
        self._hidden = [path for path in map(Path.resolve, private) if path != Path("/")]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises AppError, with the remedy, if a sandbox cannot be made here."""
        for name, declared in self.declared.items():
            try:
                await check(declared.sandbox, [Path(mount) for mount in declared.mounts], network=bool(declared.hosts))
            except SojournError as problem:
                raise AppError(f"agent {name!r}: {problem}") from None
        async with self.copies.running():
            yield

    async def discard(self, prefix: str) -> None:
        """Remove the copies of the journal at that prefix."""
        if self.declared:
            await self.copies.discard(prefix)

    def sandbox(self, folder: Path, declared: Workspace, hosts: list[list[str]]) -> Sandbox:
        """Commands reach what all of the lists have."""
        return Sandbox(
            folder=folder,
            kind=declared.sandbox,
            hosts=hosts,
            env=declared.env,
            mounts=[Path(mount) for mount in declared.mounts],
            hidden=self._hidden,
        )
