"""A thread's sessions, and forks, each begin with a copy of a window."""

import pytest

from sojourn import Limits, Window
from sojourn.core.window import openings, prompts
from sojourn.core.window.view import View
from sojourn.journal.sources import sources_of
from sojourn.journal.threads import message_id
from sojourn.testing import call, say
from tests.sessions.support import events

DONE, QUESTION = say("Done."), call("ask_person", question="Go on?")
PAGES = [call("page", number=number) for number in range(20)]
FILLER = "lorem ipsum " * 700


def deliver(virtual, text, **options):
    virtual.sleep(1)
    virtual.temporal.start("thread", {"agent": "desk", "message": text, "event": message_id("desk", text)} | options)
    (session := virtual.session("thread")).result()
    return session


def test_a_thread_of_single_replies_is_compacted(virtual, desk):
    virtual.serve(desk.agent(DONE, window=Window(compact_at=10_000)))
    for number in range(15):
        session = deliver(virtual, f"Question {number}. {FILLER}")
        [reply] = events(session, "reply")
        assert session.result().finished and reply.context_tokens < 13_000 and f"Question {number}." in desk.prompt
    assert 2 <= desk.model.served["summary"] <= 6


def test_a_long_thread_carries_few_sources_and_reaches_them_all(virtual, desk, monkeypatch):
    def reply(prompt):
        return call("recall", query="heliotrope") if "Which colour?" in prompt.text[-200:] else DONE

    async def reached():
        return [source.journal.run async for source in sources_of(session.journal.store, view)]

    monkeypatch.setattr(openings, "CARRIED_SOURCES", 2)
    virtual.serve(desk.agent(reply, window=Window(compact_at=10_000)))
    texts = ["Hello.", "It is heliotrope.", *(f"{number}. {FILLER}" for number in range(15))]
    runs = [deliver(virtual, text).result().run for text in texts]
    session = deliver(virtual, "Which colour?")
    view = View(session.entries())
    assert len(view.opening.brief.sources) < 8 and virtual.run(reached()) == runs[::-1]
    assert "It is heliotrope." in events(session, "call")[0].content.text


def test_a_continuation_is_told_that_it_need_not_wrap_up(virtual, desk):
    virtual.serve(desk.agent(*PAGES[:5], DONE, limits=Limits(steps=5)))
    assert deliver(virtual, "Read.").result().stop_reason == "steps" and prompts.MORE_ROOM not in desk.prompt
    deliver(virtual, "Go on.", limits={"steps": 500})
    deliver(virtual, "And again.", limits={"steps": 500})
    assert desk.prompt.split("Wrap up now")[1].count(prompts.MORE_ROOM) == 1


@pytest.mark.parametrize(("steps", "lifted"), [(500, True), (11, False)])
def test_new_limits_lift_the_notice_to_wrap_up(virtual, desk, steps, lifted):
    session = virtual.start(desk.agent(*PAGES[:10], DONE), limits={"steps": 10, "on_limit": "ask"})
    session.pending()
    session.update("set_limits", limits={"steps": steps})
    assert session.result().finished and (prompts.MORE_ROOM in desk.prompt) == lifted
    assert desk.prompt.count("Wrap up now") == 2 - lifted


def test_a_rewind_to_before_the_notice_to_wrap_up_brings_it_again(virtual, desk):
    def reply(prompt):
        return QUESTION if "Wrap up now" in prompt.text else PAGES[prompt.position]

    session = virtual.start(desk.agent(reply), limits={"steps": 20})
    session.pending()
    session.update("rewind", checkpoint=2)
    virtual.sleep(30)
    assert session.status().pending and "was rewound" in desk.prompt


def test_a_rewind_drops_the_compaction_that_a_full_window_was_waiting_for(virtual, desk):
    def second(prompt):
        return DONE if "was rewound" in prompt.text else call("page", number=2, size=48_000)

    options = {"window": Window(compact_at=10_000), "model": {"summary": say("So far.", faults=[401])}}
    session = virtual.start(desk.agent(PAGES[0], second, DONE, **options))
    session.until(lambda status: status.state == "paused")
    session.update("rewind", checkpoint=1)
    session.update("resume")
    assert (session.result().stop_reason, session.result().compactions) == ("done", 0)
