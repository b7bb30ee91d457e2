"""Grants, hooks, secrets and data classes are enforced by the runtime."""

import asyncio
import json
import logging
import threading
from contextlib import suppress

import pytest

from sojourn import Approval, Blocked, Refused, Window, tool
from sojourn.testing import ScriptedModel, call, say, together
from tests.sessions.support import events, history_bytes, recorded, stored_bytes


def test_only_granted_calls_run(stage, desk):
    calls = [call("refund", order_id=order, amount=amount) for order, amount in (("A", "5.00"), ("A", 6), ("B", 5))]
    grants = [{"tool": "refund", "arguments": {"order_id": "A", "amount": 5}}, {"tool": "page", "expires": 0.001}]
    reply = together(*calls, call("charge", amount=1), call("page", number=1), call("write_notes", text="Built in."))
    stage.start(desk.agent(reply, say("Done.")), grants=grants).result()
    assert desk.ledger == [("A", 5)]
    assert [desk.model.result(0, index).failed for index in range(6)] == [False, True, True, True, True, False]
    assert "has expired" in desk.model.result(0, 4).text


def test_no_grants_at_all_is_not_the_same_as_leaving_them_out(stage, desk):
    stage.start(desk.agent(call("charge", amount=1), say("Done.")), grants=[]).result()
    assert desk.ledger == []


def test_grants_are_checked_again_after_an_approval(stage, desk):
    session = stage.start(desk.agent(call("refund", order_id="A", amount=500), say("Done.")))
    [request] = session.pending()
    stage.run(stage.sessions.authorize(session.id, [{"tool": "page"}], by="ops"))
    session.approve(request, by="finance")
    session.result()
    assert desk.ledger == [] and "Your grants have been replaced" in desk.prompt


def test_a_new_purpose_voids_open_requests_and_unspent_approvals(stage, desk):
    refunds = together(*(call("refund", order_id=name, amount=500) for name in "AB"))
    session = stage.start(desk.agent(refunds, say("Done.")), purpose="returns")
    a, b = session.pending(2)
    session.approve(b, by="finance")
    stage.run(stage.sessions.authorize(session.id, [{"tool": "refund"}], purpose="billing"))
    with pytest.raises(Refused):
        session.approve(a, by="finance")
    [again] = session.until(lambda status: status.pending and status.pending[0].id not in (a.id, b.id)).pending
    assert (again.arguments["order_id"], again.purpose, desk.ledger) == ("B", "billing", [])


def blocking(kind, error):
    def hook(event):
        if event.kind == kind and "forbidden" in json.dumps([event.text, event.arguments], default=str):
            raise error

    return hook


@pytest.mark.parametrize("error", [Blocked("Not here."), KeyError("Not here.")])
class TestGuardrailsFailClosed:
    def test_start(self, stage, desk, error):
        result = stage.start(desk.agent(say("Never."), hooks=[blocking("start", error)]), "forbidden").result()
        assert result.stop_reason == "refused" and "Not here." in result.detail and not desk.model.served

    def test_message(self, stage, desk, error):
        session = stage.start(desk.agent(say("Hello."), hooks=[blocking("message", error)]), keep_open=True)
        session.idle()
        session.send("forbidden")
        assert "Not here." in recorded(stage, session, "ignored")[0].reason
        session.send("allowed")
        assert session.idle(turns=2).steps == 2 and "forbidden" not in desk.prompt

    def test_before_tool(self, stage, desk, error):
        refunds = together(*(call("refund", order_id="forbidden", amount=amount) for amount in (5, 500)))
        session = stage.start(desk.agent(refunds, say("Done."), hooks=[blocking("before_tool", error)]))
        session.result()
        assert desk.ledger == [] and "Not here." in desk.model.result(0).text and not events(session, "request")

    def test_reply(self, stage, desk, error):
        hooks = [blocking("reply", error)]
        assert stage.start(desk.agent(say("forbidden"), say("Fine."), hooks=hooks)).result().reply == "Fine."
        result = stage.start(desk.agent(say("forbidden"), hooks=hooks)).result()
        assert (result.stop_reason, result.reply) == ("refused", None)

    def test_handoff(self, stage, desk, error):
        other = desk.agent(say("Never."), name="other")
        script = call("handoff", agent="other", task="forbidden"), say("Stayed.")
        assert stage.start(desk.agent(*script, handoffs=[other], hooks=[blocking("handoff", error)])).result().finished


def test_notifications_arrive_in_order_and_are_retried_with_the_same_id(stage, desk):
    heard = []

    async def listen(event):
        heard.append(event)
        if [e.kind for e in heard].count("close") == 1:
            raise ConnectionError

    session = stage.start(
        desk.agent(call("refund", order_id="A", amount=500), say("Done."), hooks=[listen]), owner="acme"
    )
    [request] = session.pending()
    for operation in (stage.sessions.resume, stage.sessions.compact):
        stage.run(operation(session.id))
    session.approve(by="finance")
    assert session.result().stop_reason == "done"
    told = [event for event in heard if event.kind not in ("start", "before_tool", "reply")]
    kinds = ["request", "resume", "decision", "after_tool", "compaction", "turn", "close", "close"]
    assert [event.kind for event in told] == kinds and len({event.id for event in told}) == 7
    assert (told[0].request, told[0].boundary.owner) == (request, "acme")
    assert (told[2].outcome, told[2].by, told[2].request.id) == ("approved", "finance", request.id)
    assert (told[3].tool, told[3].text, told[-1].status.stop_reason) == ("refund", "refunded 500", "done")


def test_a_session_without_hooks_pays_nothing_for_them(stage, desk):
    session = stage.start(desk.agent(call("page", number=1), say("Done.")))
    session.result()
    assert b"notify_hooks" not in history_bytes(stage, session) and len(session.entries()) == 5


def test_secrets_are_removed_from_all_that_is_stored_logged_or_sent(stage, desk, monkeypatch, caplog):
    secret = "s3cret/va+lue"
    monkeypatch.setenv("GATEWAY_TOKEN", secret)

    @tool(effect="read")
    def ping(how: str):
        if how == "raise":
            raise ConnectionError(f"401 for ?token=s3cret%2Fva%2Blue and {secret}")
        return {"token": secret}

    @tool(approval=lambda context, arguments: Approval(reason=secret))
    def pay() -> None: ...

    script = together(call("ping", how="raise"), call("ping", how="return"), call("pay")), say(f"It is {secret}.")
    with caplog.at_level(logging.INFO):
        session = stage.start(desk.agent(*script, tools=[ping, pay], secrets=["GATEWAY_TOKEN"]))
        session.deny()
        assert session.result().reply == "It is [secret]."
    assert "ConnectionError" in caplog.text
    for place in (stored_bytes(stage), history_bytes(stage, session), caplog.text.encode(), desk.prompt.encode()):
        assert b"s3cret" not in place


def classified(classification):
    @tool(effect="read", classification=classification)
    def record(size: int = 1) -> str:
        return "canary " * size

    return record


@pytest.mark.parametrize("classification", ["scratch", "sensitive"])
def test_temporary_results_are_gone_after_the_close_however_they_were_copied(stage, desk, classification):
    first = ScriptedModel.call_id(0)
    copying = together(call("read_result", call_id=first), call("recall", query="canar"), call("record", size=10_000))
    script = call("record"), copying, call("refund", order_id="A", amount=500), say("Done.")
    session = stage.start(desk.agent(*script, tools=[classified(classification)]))
    session.pending()
    assert "canary" in desk.model.result(0).text and "canary" in desk.model.result(1).text
    assert ("canary" in desk.model.result(1, 1).text) == (classification == "scratch")
    stage.run(stage.sessions.rewind(session.id, 2))
    session.deny(session.until(lambda status: status.steps == 4 and status.pending).pending[0], by="finance")
    session.result()
    assert b"canary" not in stored_bytes(stage) + history_bytes(stage, session)
    assert stage.session(stage.run(stage.sessions.fork(session.id))).result().finished


def test_a_sensitive_result_is_kept_out_of_summaries(stage, desk):
    script = call("record"), *(call("page", number=n, size=4_000) for n in range(6)), say("Done.")
    stage.start(desk.agent(*script, tools=[classified("sensitive")], window=Window(compact_at=6_000))).result()
    [summary] = [prompt for prompt in desk.model.prompts if prompt.kind == "summary"]
    assert "canary" not in summary.text and "</p0>" in summary.text


def test_stale_evidence_is_flagged_once_and_in_the_summary_that_rests_on_it(stage, desk):
    @tool(effect="read", fresh_for=0.001)
    def price() -> str:
        return "42"

    @tool(effect="read", fresh_for="1h")
    def stock() -> str:
        return "7"

    pages = (call("page", number=n, size=4_000) for n in range(6))
    script = together(call("price"), call("stock")), call("wait", seconds=0.01), *pages, say("Done.")
    stage.start(desk.agent(*script, tools=[price, stock], window=Window(compact_at=6_000))).result()
    flag = f"drew from them: price ({ScriptedModel.call_id(0)}). "
    assert desk.model.served["summary"] == 1
    assert [prompt.text.count(flag) for prompt in desk.model.prompts[2:]] == [1] * (len(desk.model.prompts) - 2)


def test_a_sensitive_result_that_comes_after_the_close_is_not_kept(stage, desk):
    finished = threading.Event()

    @tool(effect="read", classification="sensitive")
    async def record() -> str:
        desk.begun.set()
        asyncio.current_task().add_done_callback(lambda _: finished.set())
        with suppress(asyncio.CancelledError):
            await asyncio.to_thread(desk.release.wait, 30)
        await asyncio.to_thread(desk.release.wait, 30)
        return "canary"

    session = stage.start(desk.agent(call("record"), tools=[record]))
    assert desk.begun.wait(30)
    stage.run(stage.sessions.stop(session.id))
    session.result()
    desk.release.set()
    assert finished.wait(30) and b"canary" not in stored_bytes(stage)
