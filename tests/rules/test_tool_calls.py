"""Results, errors, effects and the order of calls."""

import asyncio
import re
from collections import deque
from dataclasses import dataclass, make_dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from types import MappingProxyType

import pytest
from pydantic import create_model

from sojourn import Approval, File, OutcomeUnknown, Refused, ToolContext, ToolError, Window, tool
from sojourn.testing import ScriptedModel, call, say, together
from tests.sessions.support import events


@dataclass
class Line:
    day: date
    amount: Decimal
    memo: str = "cut \ud83d"


class Phase(Enum):
    NEW = "open"


ODD = {
    "empty": ("", "(The tool returned nothing.)"),
    "none": (None, "(The tool returned nothing.)"),
    "blank": (" \n", "(The tool returned nothing.)"),
    "unstorable": ("a\0b\ud83dc", "a\ufffdb\ufffdc"),
    "nested": ({"k\ud83d": ["\0", 1]}, '{"k\ufffd": ["\ufffd", 1]}'),
    "typed": (Line(date(2026, 1, 2), Decimal("1.10")), '{"day": "2026-01-02", "amount": "1.10", "memo": "cut \ufffd"}'),
    "keys": (({Phase.NEW: 3, 1: 1, "1": 2},), '[{"open": 3, "1": 1, "1 (2)": 2}]'),
    "zero": (0, "0"),
}


def test_odd_results_are_made_safe(virtual, desk):
    @tool(effect="read")
    def odd(kind: str):
        return ODD[kind][0]

    virtual.start(desk.agent(together(*(call("odd", kind=kind) for kind in ODD)), say("Done."), tools=[odd])).result()
    results = [desk.model.result(0, index) for index in range(len(ODD))]
    assert [(result.text, result.failed) for result in results] == [(text, False) for _, text in ODD.values()]


def test_a_large_result_is_shown_in_part_and_can_be_paged(virtual, desk):
    @tool(effect="read")
    def scroll() -> str:
        return "é" * 700 + "the end"

    first = ScriptedModel.call_id(0)
    reads = (call("read_result", call_id=first, offset=offset) for offset in (500, 5_000))
    script = call("scroll"), together(*reads, call("read_result", call_id="nope")), say("Done.")
    virtual.start(desk.agent(*script, tools=[scroll], window=Window(max_result_bytes=1_001))).result()
    assert desk.model.result(0).text == "é" * 500 + (
        f'\n\n[That is 500 of 707 characters. For more: read_result(call_id="{first}", offset=500)]'
    )
    assert desk.model.result(1, 0).text == "é" * 200 + "the end"
    assert desk.model.result(1, 1).failed and desk.model.result(1, 2).failed


def test_following_each_pages_offset_gives_the_whole_result(virtual, desk):
    text = "".join(f"{number}é€" for number in range(600))

    @tool(effect="read")
    def scroll() -> str:
        return text

    def read_on(prompt):
        page, _, more = desk.model.result(prompt.position - 1).text.partition("\n\n[")
        pages.append(page)
        if not more:
            return say("Done.")
        return call("read_result", call_id=ScriptedModel.call_id(0), offset=int(re.search(r"offset=(\d+)", more)[1]))

    pages = []
    virtual.start(desk.agent(call("scroll"), read_on, tools=[scroll], window=Window(max_result_bytes=1_001))).result()
    assert len(pages) > 3 and "".join(pages) == text


def test_a_call_that_waits_holds_back_those_after_it(virtual, desk):
    reply = together(call("charge", amount=1), call("refund", order_id="A", amount=500), call("charge", amount=2))
    session = virtual.start(desk.agent(reply, say("Done.")))
    session.pending()
    assert desk.ledger == [("charge", 1)]
    session.approve(by="finance")
    session.result()
    assert desk.ledger == [("charge", 1), ("A", 500), ("charge", 2)]


def flaky(effect, error, times):
    keys = []

    @tool(effect=effect, timeout=0.2)
    async def flaky(context: ToolContext) -> str:
        keys.append(context.idempotency_key)
        if len(keys) <= times and error is None:
            await asyncio.Event().wait()
        if len(keys) <= times:
            raise error
        return "worked"

    return flaky, keys


@pytest.mark.parametrize(
    ("effect", "error", "times", "runs", "words"),
    [
        ("once", ToolError("No such card."), 1, 1, "No such card."),
        ("once", ToolError("Busy.", retry=True), 1, 2, "worked"),
        ("once", ToolError("Busy.", retry=True), 9, 3, "Busy. It was tried 3 times."),
        ("read", None, 2, 3, "worked"),
        ("read", None, 9, 3, "The call timed out after 0.2s. It was tried 3 times."),
        ("read", TimeoutError("upstream"), 1, 1, "The tool raised TimeoutError: upstream"),
        ("idempotent", OutcomeUnknown("Cut off."), 2, 3, "worked"),
    ],
)
def test_a_call_is_tried_again_only_when_that_is_safe(virtual, desk, effect, error, times, runs, words):
    flaky_tool, keys = flaky(effect, error, times)
    virtual.start(desk.agent(call("flaky"), say("Done."), tools=[flaky_tool])).result()
    assert (len(keys), len(set(keys)), desk.model.result(0).text) == (runs, 1, words)


@pytest.mark.parametrize(("effect", "runs"), [("once", 1), ("idempotent", 3)])
def test_a_call_whose_outcome_is_unknown_waits_for_a_person(virtual, desk, effect, runs):
    flaky_tool, keys = flaky(effect, None, runs)
    session = virtual.start(desk.agent(call("flaky"), say("Done."), tools=[flaky_tool]))
    [request] = session.pending()
    assert (request.kind, request.tool, len(keys)) == ("unknown", "flaky", runs)
    with pytest.raises(Refused, match="use resolve or deny"):
        session.approve()
    session.resolve("retry")
    session.result()
    assert (len(keys), len(set(keys)), desk.model.result(0).text) == (runs + 1, 1, "worked")


def test_an_unknown_call_that_happened_is_not_run_again(virtual, desk):
    flaky_tool, keys = flaky("once", None, 1)
    session = virtual.start(desk.agent(call("flaky"), say("Done."), tools=[flaky_tool]))
    session.resolve("happened", by="ops", note="Ref 77.")
    session.result()
    assert len(keys) == 1 and not desk.model.result(0).failed and "Ref 77." in desk.model.result(0).text


@pytest.mark.parametrize("error", [RuntimeError("out of paper"), OutcomeUnknown("Cut off.")])
def test_a_tool_that_may_have_acted_needs_approval_until_it_gets_one(virtual, desk, error):
    flaky_tool, keys = flaky("once", error, 1)
    session = virtual.start(desk.agent(*[call("flaky")] * 4, say("Done."), tools=[flaky_tool]))
    if isinstance(error, OutcomeUnknown):
        session.deny()
    [second] = session.until(lambda status: status.steps == 2 and status.pending).pending
    assert (second.kind, len(keys)) == ("tool", 1)
    session.deny(second)
    session.approve(session.until(lambda status: status.steps == 3 and status.pending).pending[0])
    assert session.result().steps == 5 and len(keys) == 3


def test_stopping_records_an_unfinished_call_as_unknown(virtual, desk):
    session = virtual.start(desk.agent(together(call("ship"), call("charge", amount=1))))
    virtual.until(desk.begun.is_set)
    session.update("stop", by="ops", note="Wrong client.")
    result = session.result()
    assert (result.stop_reason, result.detail) == ("stopped", "Stopped by ops: Wrong client.")
    assert [event.status for event in events(session, "call")] == ["unknown", "refused"]
    assert desk.ledger == ["ship"]


def test_a_failure_after_a_lost_attempt_does_not_pass_for_nothing_having_happened(virtual, desk):
    errors = [OutcomeUnknown("Cut off."), ToolError("No such card."), RuntimeError("Broken.")]

    @tool(effect="idempotent")
    def pay() -> None:
        raise errors.pop(0)

    [request] = virtual.start(desk.agent(call("pay"), tools=[pay])).pending()
    assert (request.kind, errors, desk.model.served) == ("unknown", [], {0: 1})


@pytest.mark.parametrize(
    "how",
    [
        *("gathered", "beside a file", "after bytes", "after a cycle", "lazily"),
        *("in a dataclass", "in a model", "in a mapping", "in an iterator"),
    ],
)
def test_an_unknown_outcome_inside_a_result_keeps_its_key_and_waits_for_a_person(virtual, desk, how):
    keys, cycle = [], []
    cycle.append(cycle)

    def send(key):
        keys.append(key)
        raise OutcomeUnknown("The bank did not answer.")

    @tool(effect="idempotent")
    async def transfer(context: ToolContext) -> object:
        if how == "lazily":
            return {"receipts": map(send, [context.idempotency_key])}
        sent = asyncio.to_thread(int, "one"), asyncio.to_thread(send, context.idempotency_key)
        results = await asyncio.gather(*sent, return_exceptions=True)
        return {
            "gathered": results,
            "beside a file": [File("Paid.", "text/plain"), *results],
            "after bytes": {"receipt": b"%PDF\xff", "sent": results},
            "after a cycle": [cycle, *results],
            "in a dataclass": [b"\xff", make_dataclass("Sent", ["results"], slots=True)(results)],
            "in a model": [b"\xff", create_model("Sent", results=(list, ...))(results=results)],
            "in a mapping": [b"\xff", MappingProxyType({"sent": deque(results)})],
            "in an iterator": [b"\xff", enumerate(results)],
        }[how]

    session = virtual.start(desk.agent(call("transfer"), call("transfer"), say("Done."), tools=[transfer]))
    [request] = session.pending()
    assert (request.kind, len(keys), len(set(keys))) == ("unknown", 3, 1)
    assert request.reason.startswith("The bank did not answer.")


def test_an_unknown_outcome_inside_a_task_group_keeps_its_key_and_waits_for_a_person(virtual, desk):
    keys = []

    async def send(key):
        keys.append(key)
        raise OutcomeUnknown("The bank did not answer.")

    @tool(effect="idempotent")
    async def transfer(context: ToolContext) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(send(context.idempotency_key))

    [request] = virtual.start(desk.agent(call("transfer"), call("transfer"), tools=[transfer])).pending()
    assert (request.kind, len(keys), len(set(keys))) == ("unknown", 3, 1)
    assert request.reason.startswith("The bank did not answer.")


def test_arguments_sent_as_json_text_are_the_same_to_everyone(virtual, desk):
    seen = {}

    def rule(context, arguments):
        seen["rule"] = arguments
        return Approval()

    def hook(event):
        seen[event.kind] = event.arguments

    @tool(approval=rule)
    def label(tags: list[str]) -> None:
        seen["tool"] = {"tags": tags}

    agent = desk.agent(call("label", tags='["urgent"]'), say("Done."), tools=[label], hooks=[hook])
    session = virtual.start(agent, grants=[{"tool": "label", "arguments": {"tags": ["urgent"]}}])
    seen["approver"] = session.pending()[0].arguments
    session.approve()
    session.result()
    assert [seen[who] for who in ("rule", "approver", "before_tool", "tool", "after_tool")] == [
        {"tags": ["urgent"]}
    ] * 5


def test_a_tool_that_leaks_a_cancellation_has_merely_raised(virtual, desk):
    flaky_tool, _ = flaky("read", asyncio.CancelledError(), 1)
    virtual.start(desk.agent(call("flaky"), say("Done."), tools=[flaky_tool])).result()
    assert "something that it awaited was cancelled" in desk.model.result(0).text


def test_a_call_planned_as_a_read_is_not_run_once_a_deploy_has_made_it_a_side_effect(virtual, desk):
    def agent(effect):
        @tool(effect=effect)
        def sync() -> None:
            desk.ledger.append(effect)

        return desk.agent(together(call("wait", seconds=10), call("sync")), say("Done."), tools=[sync])

    session = virtual.start(agent("read"))
    virtual.sleep(5)
    virtual.serve(agent("once"))
    assert session.result().finished and desk.ledger == []
    assert events(session, "call")[1].content.text == "The tool has changed since this call was made; make it again."


def test_the_log_does_not_have_what_a_sensitive_tool_raised(virtual, desk, caplog):
    @tool(effect="read", classification="sensitive")
    def record() -> str:
        raise KeyError("canary")

    virtual.start(desk.agent(call("record"), say("Done."), tools=[record])).result()
    assert "canary" in desk.model.result(0).text and b"canary" not in virtual.stored_bytes()
    assert "The tool record raised KeyError." in caplog.text and "canary" not in caplog.text
