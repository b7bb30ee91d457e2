"""The first half of a call whose result comes from outside: its callback URL, and what it waits for."""

import asyncio
from datetime import UTC, datetime

from sojourn.agent import secrets
from sojourn.agent.later import Later
from sojourn.agent.tools import BaseTool, ToolContext
from sojourn.core.brief import Content
from sojourn.core.durations import duration
from sojourn.core.errors import Refused
from sojourn.core.events import Launched
from sojourn.core.requests import Gate
from sojourn.core.text import clip, preview
from sojourn.journal.mailbox import Address, Mailbox, Result, callback_path
from sojourn.journal.result_keys import ResultKey

from .calls import ToolCall
from .redaction import Redactor
from .slots import SlotWriter


def callback_url(public_url: str | None, writer: SlotWriter, call: str) -> str | None:
    view = writer.view
    return public_url and public_url + callback_path(writer.slot.journal, view.step[0], call, view.opening.brief.salt)


def has_read_url(context: ToolContext) -> bool:
    return "callback_url" in vars(context)  # Where the property caches it.


def gave_url_before(public_url: str | None, writer: SlotWriter, call: str) -> bool:
    """Whether an attempt that was cut short may have given out the call's URL."""
    return bool(public_url) and writer.view.was_interrupted(call)


def followed_by(own: Content, early: Result, redactor: Redactor) -> Content:
    """For a call that does not wait after all, though its sender has been told that a result was taken."""
    heading = f"[Before the call ended, this {'error' if early.error else 'result'} came for it from outside:]"
    files = [*(own.files or ()), *(early.content.files or ())]
    return Content(text=f"{own.text}\n\n{heading}\n{redactor.text(early.content.text)}", files=files or None)


def mailbox_of(writer: SlotWriter, call: str) -> Mailbox:
    """For one of the last reply's calls."""
    address = Address.of(writer.slot.journal, writer.view.step[0], call)
    mailbox = Mailbox(writer.journal.store, address, writer.slot.position)
    writer.may_write(mailbox.name)
    return mailbox


async def launched(writer: SlotWriter, redactor: Redactor, call: ToolCall, tool: BaseTool, later: Later) -> Launched:
    """Raises Refused if another call has had its key."""
    mailbox, key = mailbox_of(writer, call.id), None if later.key is None else str(later.key)
    shown = key and redactor.text(key)
    if key and not await ResultKey(mailbox.store, writer.view.boundary.owner, key).claim(
        mailbox.address, datetime.now(UTC)
    ):
        raise Refused(
            f"The call was made, but its result cannot reach you: another call has already used its key, {shown}. "
            "A key is used once."
        )
    gate = Gate(
        kind="event",
        tool=call.name,
        call=call.id,
        key=shown,
        reason=later.reason and clip(redactor.text(later.reason), 1_000),
        expires=duration(later.expires),
        arguments=None if tool.classification == "sensitive" else preview(call.arguments),
    )
    traces = secrets.current().traces()
    return Launched(
        call=call.id,
        tool=call.name,
        gate=gate,
        arrived=await mailbox.has_result() or None,
        classification=tool.classification,
        fresh_for=tool.fresh_for,
        decoded=call.arguments if call.decoded else None,
        traces=await writer.keep({"traces": traces}, temporary=True) if traces else None,
    )


async def recognise_secrets(writer: SlotWriter, launch: Launched, text: str) -> None:
    """Those that the call named, and that are in the text, are removed from all that this activity stores."""
    if launch.traces and (kept := await writer.journal.fetch(launch.traces)):
        await asyncio.to_thread(secrets.current().recognise, [secrets.Trace(*each) for each in kept["traces"]], text)
