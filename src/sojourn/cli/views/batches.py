"""A batch: where it stands, its progress, and its sessions' results."""

import time
from collections.abc import AsyncIterator

from rich.live import Live

from sojourn.cli.output import Screen, styled, suggest
from sojourn.cli.views.status import state_label, unconfirmed
from sojourn.core.batches import BatchStatus
from sojourn.core.status import Status
from sojourn.core.text import line
from sojourn.sessions.wording import dollars

LOGGED_SECONDS = 10


def show_batch(screen: Screen, batch: BatchStatus) -> None:
    screen.line((batch.id, "bold"), f"  batch, {batch.state}")
    screen.fields(
        [("detail", batch.detail), ("agent", batch.agent), ("sessions", _progress(batch)), ("then", batch.then)]
    )
    screen.command("to list", suggest("ls", root=batch.id))


async def follow_batch(screen: Screen, changes: AsyncIterator[BatchStatus]) -> BatchStatus:
    """Until it closes. A terminal gets one line that changes, and a log a line now and then."""
    logged_at = -float("inf")
    with Live(console=screen.console, transient=True, auto_refresh=False) as live:
        async for batch in changes:
            said = " ".join(filter(None, [f"{batch.id}: {_progress(batch)}.", batch.detail]))
            if screen.console.is_terminal:
                live.update(styled(said), refresh=True)
            elif batch.state != "closed" and time.monotonic() >= logged_at + LOGGED_SECONDS:
                logged_at = time.monotonic()
                screen.line(said)
    screen.line((said, "green" if batch.finished else "yellow"))
    return batch


def show_results(screen: Screen, statuses: list[Status]) -> None:
    rows = [
        (
            each.id,
            state_label(each),
            dollars(each.spent.usd),
            line((each.reply if each.finished else each.detail) or "", 100),
        )
        for each in statuses
    ]
    screen.table(("id", "state", "spent", "reply"), rows)


def _progress(batch: BatchStatus) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in sorted(batch.closed.items()))
    closed = f"{sum(batch.closed.values()):,} of {batch.total:,} closed" + f" ({reasons})" * bool(reasons)
    spent = dollars(batch.usd) + ("" if batch.budget is None else f" of {dollars(batch.budget)}")
    if batch.running:
        return (
            f"{closed}, {batch.running:,} open, {spent} spent by those that closed{unconfirmed(batch.unconfirmed_usd)}"
        )
    return f"{closed}, {spent} spent{unconfirmed(batch.unconfirmed_usd)}"
