"""`Sessions.timeline` and `Sessions.follow`."""

import asyncio
from contextlib import aclosing

import pytest

from sojourn import Agent, NotFound, Status, tool
from sojourn.journal.journal import Draft
from sojourn.sessions.timeline import Item
from sojourn.testing import ScriptedModel, call, say, together
from tests.cli import office


@tool(effect="read", classification="sensitive")
def card_number() -> str:
    """Fetch the card."""
    return "4111-1111"


@tool(effect="read", classification="scratch")
def workings() -> str:
    """Do sums."""
    return "carry the one"


async def collect(updates):
    return [update async for update in updates]


def test_the_timeline_withholds_private_results_and_thinking_and_adds_up_to_the_spend(stage):
    model = ScriptedModel(together(call(card_number), call(workings)), say("Done.", faults=[529]))
    session = stage.start(Agent("teller", model, "", tools=[card_number, workings]), keep_open=True)
    status = session.idle()

    items = stage.run(collect(stage.sessions.timeline(session.id)))

    assert [(item.kind, item.step, item.withheld) for item in items] == [
        ("start", 0, None),
        ("reply", 1, None),
        ("call", 1, "sensitive"),
        ("call", 1, "scratch"),
        ("attempt", 1, None),
        ("reply", 2, None),
    ]
    blocks = [block for entry in session.entries() for block in getattr(entry.event, "blocks", ())]
    [thought, *_] = [block for block in blocks if block["type"] == "thinking"]
    shown = "".join(item.model_dump_json() for item in items)
    for hidden in filter(None, ("4111-1111", "carry the one", thought["thinking"], thought["signature"])):
        assert hidden not in shown
    assert sum(item.usd for item in items) == pytest.approx(status.spent.usd)
    assert stage.run(collect(stage.sessions.timeline(session.id, start=1, stop=3))) == items[1:3]


def test_following_gives_drafts_then_each_item_once_then_the_close(stage):
    session = stage.start(office.writer)

    updates = stage.run(collect(stage.sessions.follow(session.id)))

    items = [update for update in updates if isinstance(update, Item)]
    assert items == stage.run(collect(stage.sessions.timeline(session.id)))
    [reply] = [item for item in items if item.kind == "reply"]
    drafts = [update for update in updates if isinstance(update, Draft)]
    assert drafts
    assert all(draft.position == reply.position and reply.text.startswith(draft.text) for draft in drafts)
    assert updates.index(drafts[-1]) < updates.index(reply)
    assert updates[-1].stop_reason == "done"
    assert stage.run(collect(stage.sessions.follow(session.id, start=items[-1].position))) == [items[-1], updates[-1]]


def test_a_follower_that_leaves_early_leaves_nothing_running(stage):
    session = stage.start(office.chatter, keep_open=True)

    async def follow_until_idle():
        async with aclosing(stage.sessions.follow(session.id)) as updates:
            async for update in updates:
                if isinstance(update, Status) and update.state == "idle":
                    break
        return [task for task in asyncio.all_tasks() if "anext" in repr(task) or "asend" in repr(task)]

    assert stage.run(follow_until_idle()) == []


def test_following_nothing_is_refused(stage):
    with pytest.raises(NotFound):
        stage.run(collect(stage.sessions.follow("nobody")))
