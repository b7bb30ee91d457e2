"""The second half of a call whose result comes from outside: recording its end, with that result if one came.

The workflow's event says how the wait ended for all that it knew. Sealing the mailbox has the last word.
"""

from dataclasses import replace

from sojourn.core.contracts import ToolTask
from sojourn.core.events import Decided, Event, Launched, Returned

from .calls import ToolCall
from .content import window_of
from .deployment import Deployment
from .launches import gave_url_before, mailbox_of, recognise_secrets
from .slots import SlotWriter
from .tool_call import CallAttempt
from .workspaces.handle import noting_rollback


async def ends_a_wait(deployment: Deployment, writer: SlotWriter, event: Event) -> bool:
    if isinstance(event, Decided):
        return event.about == "event" or (event.about, event.ruling) == ("unknown", "answered")
    if not isinstance(event, Returned):
        return False
    if event.awaited:
        return True
    # The workflow may have yet to hear of an answer that came by that URL.
    gave_url = gave_url_before(deployment.public_url, writer, event.call)
    return gave_url and await mailbox_of(writer, event.call).seal() is not None


async def with_result(deployment: Deployment, writer: SlotWriter, event: Event) -> Event:
    assert isinstance(event, Decided | Returned) and event.call is not None
    result = await mailbox_of(writer, event.call).seal()
    if isinstance(event, Decided):
        if result is None:
            return event
        ruling = "denied" if result.denial else "answered"
        return event.model_copy(
            update={
                "ruling": ruling,
                "by": result.by,
                "at": result.at,
                "groups": None,
                "note": None,
                "token": result.id,
            }
        )

    view, redactor = writer.view, deployment.redactor
    call, agent = (
        ToolCall.named(view, writer.slot.journal.run, event.call),
        deployment.app.agents.get(view.boundary.agent),
    )
    launch = next((each for each in view.in_step(Launched) if each.call == call.id), None)
    if launch and launch.decoded:
        call = replace(call, arguments=launch.decoded, decoded=True)
    attempt = CallAttempt(deployment, writer, ToolTask(slot=writer.slot, call=call.id, effect=event.effect), call)
    max_bytes = window_of(agent).max_result_bytes
    if result is None and event.awaited == "missing":
        return await attempt.returned(event.status, event.content, max_bytes, awaited="missing")

    # A call that was lost left no launch. One that an operator answered by a raw signal has no result in the store.
    rule = launch or view.boundary.rules.tools.get(call.name)
    content = result.content if result else event.content
    if launch:
        await recognise_secrets(writer, launch, content.text)
    content = content.model_copy(update={"text": redactor.text(content.text)})
    if result and result.denial:
        return await attempt.returned(
            "stopped", content, max_bytes, awaited="missing", by=result.by, delivery=result.id
        )
    if agent:
        content = await attempt.sendable(content)
    return await attempt.returned(
        "failed" if result and result.error else "ok",
        noting_rollback(view, event, content),
        max_bytes,
        rule.classification if rule else "sensitive",
        awaited="arrived",
        by=result and result.by,
        delivery=result and result.id,
        stale_at=result.at + rule.fresh_for if result and rule and rule.fresh_for else None,
    )
