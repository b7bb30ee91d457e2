"""Cues: what came to a source from outside between its steps, each as the operation that gives it to a replay."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from sojourn.core import operations as op
from sojourn.core.brief import Content
from sojourn.core.entries import Entry
from sojourn.core.events import (
    Authorized,
    Closed,
    Decided,
    Event,
    Judged,
    ModelFailed,
    Notice,
    Operated,
    Purpose,
    Received,
    Reopened,
    Replied,
    Requested,
    Summarised,
)
from sojourn.core.inputs import Upload
from sojourn.core.window.prompts import GOAL_CHECK
from sojourn.replay.source import Source
from sojourn.store import Store


@dataclass(frozen=True)
class Cue:
    step: int
    position: int
    at: datetime
    at_rest: bool
    """Whether it came after a turn had ended, and so waits for the replay's turn to end."""
    meets_no_request: bool
    """Whether it came while its step's reply was still coming, and let that step go on."""
    after: frozenset[Purpose]
    """The checks and the summaries that its step had before it."""
    given: op.Operation | Notice | None
    """With None, only time passes."""


async def cues_of(source: Source, scratch: Store, *, recorded: bool) -> list[Cue]:
    cues: list[Cue] = []
    for step, entries in enumerate(source.steps):
        rests_from = _end_of_turn(entries)
        done = frozenset[Purpose]()
        for index, (previous, entry) in enumerate(pairwise(entries), 1):
            given = await _given(source, scratch, previous.event, entries[index:], recorded)
            if given or (isinstance(entry.event, Closed) and entry.event.stop_reason == "time"):
                # An entry that was written while the reply was still coming counts one step fewer.
                is_early = entry.header.step < step
                at_rest = index > rests_from and not is_early
                meets_no_request = is_early and not isinstance(given, op.Stop | op.Rewind | None)
                cues.append(Cue(step, entry.position, entry.header.at, at_rest, meets_no_request, done, given))
                if isinstance(given, op.SendMessage | op.Rewind) and not at_rest:  # The work goes on at once.
                    rests_from = len(entries)
            if isinstance(entry.event, Judged | Summarised):
                done |= {entry.event.purpose if isinstance(entry.event, Judged) else "summary"}
            if entry.position == source.close_entry:  # What came later changed nothing.
                break
    return cues


def is_resting(source: Source) -> bool:
    """Whether its last turn has ended, and no message has come to begin another."""
    last = source.steps[-1]
    return _end_of_turn(last) < len(last) and not any(isinstance(entry.event, Received) for entry in last)


async def uploaded(source: Source, scratch: Store, content: Content) -> str:
    """Give a message as one that was too large for Temporal."""
    key, text = f"uploads/{secrets.token_hex(16)}", await source.text_of(content)
    await scratch.put(key, Upload(text=text, files=content.files or []).encode())
    return key


async def _given(
    source: Source, scratch: Store, previous: Event, rest: list[Entry], recorded: bool
) -> op.Operation | Notice | None:
    """Pauses are left out, since they change nothing but the time."""
    match event := rest[0].event:
        case Received() if not _is_feedback(event, previous):
            return op.SendMessage(by=event.by, id=event.id, upload=await uploaded(source, scratch, event.content))
        case Notice(topic="workspace"):
            return event
        case Authorized():
            return op.Authorize(by=event.by, grants=event.grants, purpose=event.purpose)
        case Operated(operation="set_limits", limits=limits) if limits:
            return op.SetLimits(by=event.by, limits=limits)
        case Operated(operation="compact") if _is_cued_by_request([each.event for each in rest], recorded):
            return op.Compact(by=event.by)
        case Summarised() if recorded:
            return op.Compact()
        case Operated(operation="rewind"):
            rewinds = (each.event.checkpoint for each in rest if isinstance(each.event, Reopened))
            checkpoint = next((number for number in rewinds if number is not None), None)
            return None if checkpoint is None else op.Rewind(by=event.by, checkpoint=checkpoint)
        case Operated(operation="stop") | Closed() if source.status and source.status.stop_reason == "stopped":
            return op.Stop(by=getattr(event, "by", None))
    return None


def _is_cued_by_request(later: list[Event], recorded: bool) -> bool:
    """Of a compaction. A recorded one comes where its summary did, and one that was never tried does not come."""
    if any(isinstance(event, Summarised) for event in later):
        return not recorded
    return any(isinstance(event, ModelFailed) and event.purpose == "summary" for event in later)


def _is_feedback(message: Received, previous: Event) -> bool:
    """From a goal check, a reviewer or someone asked about drift. The replay's own machine says these."""
    if message.id is not None:
        return False
    if isinstance(previous, Decided) and previous.call is None:
        return previous.ruling == "answered" or (
            previous.about == "review" and previous.ruling in ("denied", "expired")
        )
    return message.by == GOAL_CHECK


def _end_of_turn(entries: list[Entry]) -> int:
    """The index of the step's last entry that is part of a turn which ended well. If none did, its length."""
    if not (isinstance(reply := entries[0].event, Replied) and reply.ends_turn):
        return len(entries)
    end = 0
    for index, entry in enumerate(entries):
        match entry.event:
            case Judged(purpose="goal", met=True) | Decided(about="review", ruling="approved", leaves_open=False):
                end = index
            case (
                Judged(purpose="goal")
                | ModelFailed(purpose="goal")  # Unless a verdict follows, the check was never made.
                | Requested(about="review")
                | Notice(rejects_reply=True)
            ):
                end = len(entries)
            case Requested(about="limit") if not end and all(each.event.kind != "message" for each in entries[:index]):
                end = len(entries)  # The judge could not be paid.
    return end
