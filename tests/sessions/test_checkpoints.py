"""Checkpoints and forks."""

from pathlib import Path

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError

from sojourn import Approval, Blocked, Later, NotFound, Refused, Window, tool
from sojourn.core.window import messages, prompts
from sojourn.testing import call, say, together
from tests.rules.test_compaction import png
from tests.sessions.support import events, eventually, handle, recorded

SCRIPT = (
    together(call("page", number=1, size=6_000), call("pin_fact", name="early", value="kept")),
    together(call("charge", amount=41), call("page", number=2), call("pin_fact", name="late", value="dropped")),
    call("refund", order_id="A", amount=500),
    say("Done."),
)


@pytest.fixture
def source(stage, desk):
    session = stage.start(desk.agent(*SCRIPT), "Settle it.", facts={"client": "acme"}, limits={"steps": 4})
    session.approve(by="finance")
    session.result()
    return session


def fork(stage, source, **options):
    return stage.session(stage.run(stage.sessions.fork(source.id, **options)))


def test_checkpoints_are_listed_by_finished_step(stage, source):
    listed = [(c.number, c.step, c.what, c.ends_turn) for c in stage.run(stage.sessions.checkpoints(source.id))]
    assert listed == [
        (0, 0, "start", False),
        (1, 1, "page, pin_fact", False),
        (2, 2, "charge, page, pin_fact", False),
        (3, 3, "refund", False),
        (4, 4, "Done.", True),
    ]
    with pytest.raises(NotFound, match="they run from 0 to 4"):
        fork(stage, source, at=5)


def test_a_fork_sees_nothing_later_but_the_effects_and_inherits_no_approval(stage, desk, source):
    folder = Path(stage.sessions.store.location) / stage.sessions.journal(source.status().journal).prefix
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    asked = len(desk.model.prompts)
    copy = fork(stage, source, at=1, message="Try again.")
    [request] = copy.pending()
    opening = desk.model.prompts[asked].text
    assert "</p1>" in opening and "Try again." in opening and "</p2>" not in opening and "dropped" not in opening
    assert 'charge {"amount": 41}: done' in opening and 'refund {"order_id": "A", "amount": 500}: done' in opening
    assert events(copy, "reply")[0].spend.cache_read_tokens > 2_000
    assert (request.facts, copy.status().limits.steps) == ({"client": "acme"}, 1000)
    with pytest.raises(Refused):
        stage.run(stage.sessions.approve(copy.id, events(source, "request")[0].id, by="finance"))
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_fork_recalls_what_its_source_had_seen_by_then_and_no_more(stage, desk, source):
    looking = together(call("recall", query="</p1>"), call("recall", query="</p2>"))
    stage.serve(desk.agent(SCRIPT[0], looking, say("Done.")))
    fork(stage, source, at=1).result()
    assert "</p1>" in desk.model.result(1, 0).text and "Nothing matches" in desk.model.result(1, 1).text


def test_a_clean_fork_keeps_only_the_brief_and_the_effects(stage, desk, source):
    stage.serve(desk.agent(say("Fresh.")))
    assert fork(stage, source, clean=True).result().reply == "Fresh."
    assert all(words in desk.prompt for words in ("Settle it.", "client: acme", "early: kept", 'charge {"amount": 41}'))
    assert "</p1>" not in desk.prompt


def test_a_clean_fork_of_a_fork_has_the_whole_task_and_can_recall_no_more(stage, desk):
    task, files = "Check it. " * 40_000 + "The end.", [png()]
    source = stage.start(desk.agent(SCRIPT[0], say("Done.")), task, files=files)
    source.result()
    (between := fork(stage, source, message="Once more.")).result()
    looking = together(call("read_result", call_id="task", offset=400_000), call("recall", query="</p1>"))
    stage.serve(desk.agent(looking, say("Done.")))
    fork(stage, between, clean=True).result()
    assert desk.model.result(0, 0).text == "The end." and "Nothing matches" in desk.model.result(0, 1).text
    assert len(messages.files_in(desk.model.prompts[0].body["messages"])) == 1 and "came with files" not in desk.prompt
    stage.run(stage.sessions.erase(source.id, by="test"))
    fork(stage, between, clean=True).result()
    assert prompts.TASK_GONE in desk.prompt


def test_a_session_that_temporal_has_forgotten_can_be_read_and_forked(stage, desk, source):
    before, client = source.status(), stage.sessions.client
    deletion = DeleteWorkflowExecutionRequest(
        namespace="default", workflow_execution=WorkflowExecution(workflow_id=source.id)
    )
    stage.run(client.workflow_service.delete_workflow_execution(deletion))

    async def forgotten():
        try:
            await handle(stage, source).describe()
        except RPCError:
            return True

    eventually(stage, forgotten)
    assert (source.status().reply, source.status().spent) == ("Done.", before.spent)
    assert fork(stage, source, message="And then?").result().steps == 1 and "refunded 500" in desk.prompt


def test_a_fork_of_an_open_session_is_told_of_the_call_under_way(stage, desk):
    session = stage.start(
        desk.agent(call("page", number=1), call("ship"), say("Done.")), grants=[{"tool": "page"}, {"tool": "ship"}]
    )
    assert desk.begun.wait(30)
    stage.run(stage.sessions.authorize(session.id, []))
    fork(stage, session).result()
    assert "ship {}: may have happened" in desk.prompt and "no grant for ship" in desk.prompt
    assert desk.ledger == ["ship"]


@pytest.mark.parametrize("terminated", [False, True])
def test_a_fork_asks_before_repeating_what_its_sources_subagent_is_doing(stage, desk, terminated):
    child, delegate = desk.agent(call("ship"), name="child"), call("delegate", agent="child", task="Ship.")
    session = stage.start(desk.agent(delegate, subagents=[child]))
    assert desk.begun.wait(30)
    if terminated:
        stage.run(stage.sessions.handle(session.id).terminate())
    forked = fork(stage, session)
    request = eventually(stage, lambda: anext(stage.sessions.inbox(), None))
    assert (request.root, request.tool, desk.ledger) == (forked.id, "ship", ["ship"])
    assert '"task": "Ship."}: may have happened' in desk.prompt


def test_a_fork_is_told_of_a_call_under_way_as_it_was_edited(stage, desk):
    @tool(approval=Approval())
    def wire(amount: int) -> Later:
        return Later()

    script = (lambda prompt: say("Done.") if "forked" in prompt.text else call(wire, amount=5_000),)
    session = stage.start(desk.agent(*script, tools=[wire]))
    session.approve(arguments={"amount": 50})
    session.until(lambda status: [request.kind for request in status.pending] == ["event"])
    assert fork(stage, session).result().finished and 'wire {"amount": 50}: made' in desk.prompt


def test_a_fork_is_refused_while_new_grants_wait_for_a_worker(stage, desk):
    session = stage.start(desk.agent(say("Done.")), keep_open=True)
    session.idle()
    stage.stop_worker()
    assert stage.run(stage.sessions.authorize(session.id, [])) is False
    with pytest.raises(Refused, match="new grants that no worker has recorded"):
        fork(stage, session)


def test_a_fork_can_start_before_a_compaction(stage, desk):
    pages = [call("page", number=n, size=4_000) for n in range(8)]
    session = stage.start(desk.agent(*pages, say("Read."), window=Window(compact_at=6_000)))
    assert session.result().compactions
    assert [fork(stage, session, at=at).result().steps for at in (0, 2, 7)] == [9, 7, 2]


def test_a_fork_asks_before_repeating_a_call_whose_outcome_is_unknown(stage, desk):
    session = stage.start(desk.agent(call("ship")))
    assert desk.begun.wait(30)
    stage.run(stage.sessions.stop(session.id))
    session.result()
    [request] = fork(stage, session, at=0).pending()
    assert "may have taken effect" in request.reason and desk.ledger == ["ship"]


def test_a_fork_is_no_way_round_a_start_hook(stage, desk):
    def polite(event):
        if event.kind == "start" and "rude" in event.text:
            raise Blocked("Ask nicely.")

    session = stage.start(desk.agent(say("Never."), hooks=[polite]), "Something rude.")
    session.result()
    assert fork(stage, session, message="Please.").result().stop_reason == "refused" and not desk.model.served


def test_a_fork_from_a_paused_reply_leaves_out_its_open_server_call(stage, desk):
    searching = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    session = stage.start(desk.agent(say("Searching.", blocks=[searching], stop_reason="pause_turn"), say("Found.")))
    session.result()
    assert fork(stage, session, at=1, message="Never mind.").result().finished
    assert "srvtoolu_1" not in str(desk.model.prompts[-1].body) and "Never mind." in desk.prompt


def test_a_fork_before_a_step_has_what_that_step_was_sent(stage, desk):
    session = stage.start(desk.agent(lambda prompt: say("Noted.")), "<first>", keep_open=True)
    session.idle()
    session.send("<abandoned>")
    session.idle(turns=2)
    stage.run(stage.sessions.rewind(session.id, 1))
    recorded(stage, session, "window")

    def sent_to(**options):
        fork(stage, session, **options).result()
        return [text for text in ("<first>", "<abandoned>", "<instead>") if text in desk.prompt]

    assert sent_to() == ["<first>"]
    session.send("<instead>")
    session.idle(turns=3)
    assert sent_to(before=3) == ["<first>", "<instead>"]
    assert sent_to(before=2) == sent_to(at=2) == ["<first>", "<abandoned>"]
    with pytest.raises(NotFound, match="has no step 4; it has taken 3"):
        fork(stage, session, before=4)
    with pytest.raises(Refused, match="give one of"):
        fork(stage, session, at=1, before=1)


def test_a_rewind_that_waits_for_a_worker_is_checked_first(stage, desk):
    session = stage.start(agent := desk.agent(call("page", number=1), say("Read.")), keep_open=True)
    session.idle()
    stage.stop_worker()
    with pytest.raises(Refused, match="there is no checkpoint 3"):
        stage.run(stage.sessions.rewind(session.id, 3))
    assert not stage.run(stage.sessions.rewind(session.id, 1))
    stage.serve(agent)
    assert [event.checkpoint for event in recorded(stage, session, "window")] == [1]
