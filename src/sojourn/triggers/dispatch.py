"""From an event to its session: ask the trigger's `start` what to make of it, and deliver that."""

import asyncio
import logging
from collections.abc import Sequence

from pydantic import ValidationError

from sojourn.agent.batch import Batch
from sojourn.agent.calling import call
from sojourn.agent.later import Complete
from sojourn.agent.start import Start
from sojourn.agent.triggers import EventTrigger, Handling, TriggerEvent
from sojourn.core.errors import Refused, SessionBusy, SojournError, Unavailable
from sojourn.core.text import fingerprint, line
from sojourn.core.wire import explain
from sojourn.journal.mailbox import Gone
from sojourn.journal.result_keys import Completion
from sojourn.sessions import batches, completion
from sojourn.sessions.client import Sessions
from sojourn.sessions.delivery import Delivery

logger = logging.getLogger("sojourn.triggers")

START_SECONDS = 20
DELIVERY_SECONDS = 20


async def dispatch(
    sessions: Sessions, agent: str, trigger: EventTrigger, event: TriggerEvent, secrets: Sequence[str] = ()
) -> Delivery | Completion | None:
    """None if `start` passed over the event, or it is the result of a call that no longer waits.

    Raises Refused if the event is at fault, and otherwise Unavailable.
    """
    if (start := await _start_for(trigger, event)) is None:
        logger.info("%s passed over event %s.", trigger.actor, line(event.id))
        return None
    try:
        async with asyncio.timeout(DELIVERY_SECONDS):
            delivery: Delivery | Completion
            if isinstance(start, Complete):
                delivery = await completion.complete(sessions, start, trigger.actor, secrets)
            elif isinstance(start, Batch):
                id = start.id or f"{trigger.name}-{fingerprint(agent, event.id)}"
                is_new = await batches.start(sessions, agent, start, id, trigger.actor)
                delivery = Delivery(id, "started" if is_new else "duplicate")
            else:
                delivery = await sessions.deliver(agent, start, event_id=f"{trigger.name}:{event.id}", by=trigger.actor)
    except Gone as problem:  # To send it again would not help, and some senders give up on a hook that answers 410.
        logger.warning("%s dropped event %s. %s", trigger.actor, line(event.id), problem)
        return None
    except TimeoutError:
        raise Unavailable(f"Temporal or the store did not answer in {DELIVERY_SECONDS}s; try again.") from None
    except (Refused, SessionBusy):
        raise
    except SojournError as error:
        raise Unavailable(str(error)) from None
    logger.info(
        "%s, event %s: %s, session %s.",
        trigger.actor,
        line(event.id),
        delivery.outcome,
        line(delivery.session or "none yet"),
    )
    return delivery


async def _start_for(trigger: EventTrigger, event: TriggerEvent) -> Handling:
    if isinstance(trigger.start, Start):
        return trigger.start
    try:
        async with asyncio.timeout(START_SECONDS) as limit:
            start = await call(trigger.start, event)
    except Unavailable:  # From a `Sessions` of its own. The event is not at fault.
        raise
    except Exception as error:
        cause = f"it took over {START_SECONDS}s" if limit.expired() else _cause(error)
        raise Refused(f"start failed: {line(cause, 600)}") from error
    if not isinstance(start, Start | Batch | Complete | None):
        raise Refused(
            f"start returned a {type(start).__name__}; have it return Start(…), Batch(…), Complete(…) or None"
        )
    return start


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return explain(error)
    return str(error) if isinstance(error, SojournError) else f"{type(error).__name__}: {error}"
