"""A session from its input to its result."""

from contextlib import asynccontextmanager

import pytest
from pydantic import BaseModel
from temporalio.client import WorkflowFailureError

from sojourn import Refused, ToolContext, tool
from sojourn.testing import call, say
from tests.activities import MemoryStore, workers
from tests.sessions.support import eventually, handle, history_bytes, raw, start_raw, stored_bytes


class Quote(BaseModel):
    total: float
    lines: dict[str, int]


def test_a_session_runs_its_calls_and_reports_the_bill(stage, desk):
    session = stage.start(desk.agent(call("page", number=1, size=5000), call("charge", amount=5), say("Done.")))
    result = session.result()
    assert (result.stop_reason, result.reply, result.turns, result.steps) == ("done", "Done.", 1, 3)
    assert desk.ledger == [("charge", 5)]
    assert result.spent.usd == pytest.approx(desk.model.usd)
    assert (result.spent.tokens, result.spent.unconfirmed_usd) == (desk.model.usage.total(), 0)


def test_any_temporal_client_drives_a_session_with_plain_json(stage, desk):
    stage.serve(desk.agent(say("Hello.")))
    session = start_raw(stage, {"agent": "desk", "message": "Hi \ud83d\0", "limits": {"usd": 1, "time": "1h"}})
    result = stage.run(handle(stage, session).result())
    assert (result["reply"], result["detail"], result["pending"]) == ("Hello.", None, [])
    assert result["limits"] == {"usd": 1, "tokens": None, "steps": 1000, "time": 3600, "on_limit": "stop"}


@pytest.mark.parametrize(
    ("payloads", "cause"),
    [
        ([], "agent: Field required"),
        (["just text"], "expected one JSON object"),
        ([{"agent": "desk", "message": "a"}, "more"], "expected one JSON object"),
        ([raw(b"{not json")], "expected one JSON object"),
        ([raw(b"x", b"binary/unheard-of")], "expected one JSON object"),
        ([{"agent": "desk", "message": "x" * 1_100_000}], "send it with Sessions"),
        ([raw(b'{"agent": "desk", "message": "a", "facts": {"a": ' + b"[" * 300 + b"]" * 300 + b"}}")], "nests"),
        ([{"agent": "dusk", "message": "a"}], "There is no agent 'dusk'; this worker serves desk"),
    ],
)
def test_a_bad_input_fails_at_once_with_the_cause(stage, desk, payloads, cause):
    stage.serve(desk.agent(say("Never.")))
    session = start_raw(stage, *payloads)
    with pytest.raises(WorkflowFailureError) as failure:
        stage.run(handle(stage, session).result())
    assert cause in failure.value.cause.message
    assert (session.status().stop_reason, desk.model.served) == ("error", {})


@pytest.mark.parametrize("name", ["../../etc/passwd", "a/b\\c d", "Überweisung 🧾", "'quoted\" id", "x" * 255])
def test_any_session_id_or_owner_is_safe_and_can_be_found(stage, desk, tmp_path, name):
    session = stage.start(desk.agent(say("Done.")), id=name, owner=name)
    assert session.result().id == name
    assert [path.name for path in tmp_path.iterdir()] == ["store"]

    async def listed():
        return [status.id async for status in stage.sessions.list(owner=name, state="closed")]

    assert eventually(stage, listed) == [name]


def test_an_id_is_taken_once(stage, desk):
    agent = desk.agent(say("Done."))
    session = stage.start(agent)
    session.result()
    with pytest.raises(Refused, match="is taken"):
        stage.start(agent, id=session.id)


def test_a_reused_workflow_id_shares_nothing_with_its_predecessor(stage, desk):
    keys = []

    @tool
    def pay(context: ToolContext) -> None:
        keys.append(context.idempotency_key)

    stage.serve(desk.agent(call("pay"), say("Done."), tools=[pay]))
    for _ in range(2):
        assert start_raw(stage, {"agent": "desk", "message": "Pay."}).result().steps == 2
    assert len(set(keys)) == 2 and desk.model.served == {0: 2, 1: 2}


def test_a_tool_is_given_its_context_and_the_model_is_not(stage, desk):
    seen, lifecycle = [], []

    @asynccontextmanager
    async def database():
        lifecycle.append("opened")
        yield "a pool"
        lifecycle.append("closed")

    @tool(effect="read")
    async def whoami(context: ToolContext) -> None:
        seen.append((context.session_id, context.owner, context.purpose, dict(context.facts), context.deps))
        context.facts["tier"] = "tampered"

    script = (
        call("pin_fact", name="own", value="x"),
        call("whoami"),
        call("whoami"),
        call("whoami", context={}),
        say("."),
    )
    agent = desk.agent(*script, tools=[whoami], lifespan=database)
    session = stage.start(agent, owner="acme", purpose="audit", facts={"tier": "gold"})
    session.result()
    stage.stop_worker()
    assert seen == [(session.id, "acme", "audit", {"tier": "gold"}, "a pool")] * 2
    assert desk.model.result(3).failed and lifecycle == ["opened", "closed"]


def pool():
    yield "a pool"


async def async_pool():
    yield "a pool"


@pytest.mark.parametrize("lifespan", [pool, async_pool])
async def test_a_bare_generator_function_is_a_lifespan_too(desk, lifespan):
    async with workers(MemoryStore(), agent := desk.agent(say("."), lifespan=lifespan)) as [worker]:
        assert worker.deps(agent) == "a pool"


def test_a_long_reply_and_output_are_read_whole_with_no_worker(stage, desk):
    quote = Quote(total=1, lines={f"line {n}": n for n in range(5_000)})
    session = stage.start(desk.agent(say(quote, output_tokens=100), output=Quote))
    session.result()
    stage.stop_worker()
    status = session.status()
    assert Quote.model_validate(status.output) == Quote.model_validate_json(status.reply) == quote
    assert stage.run(stage.sessions.published(session.id)).output is None, "it is too large for the memo"


def test_the_transcript_stays_out_of_history_and_is_stored_once(stage, desk):
    steps = 20
    session = stage.start(desk.agent(*(call("page", number=n, size=4000) for n in range(steps)), say("Read.")))
    session.result()
    assert b"lorem" not in history_bytes(stage, session)
    assert stored_bytes(stage).count(b"</p7>") == 1
    assert desk.model.usage["cache_read"] > 0.85 * (desk.model.usage.total() - desk.model.usage["output"])
