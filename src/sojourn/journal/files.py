"""Finding a session's files in its journal."""

from sojourn.core.workspace import Snapshot
from sojourn.journal.checkpoints import at_checkpoint, end_of
from sojourn.journal.journal import Journal


async def snapshot_at(journal: Journal, checkpoint: int | None, known: int = 0) -> Snapshot | None:
    """The files at a checkpoint or, given None, as they are now. None if the session had no workspace.

    The journal has at least `known` entries.
    """
    end = (await end_of(journal, known)).origin
    if checkpoint is None:
        view = await journal.view(end.window, end.entries)
    else:
        view = (await at_checkpoint(journal, checkpoint, end.entries)).view
    return view.workspace.snapshot if view.workspace else None
