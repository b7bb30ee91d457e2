"""Tokens, the simulated prompt cache, and dollars."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from sojourn.core.errors import AppError
from sojourn.testing import ScriptedModel, call, say, together

from .scripted_chat import ask, converse, text, user

MARK = {"cache_control": {"type": "ephemeral"}}
LONG = "x" * 4000


async def split(client, messages, **settings):
    """A prompt's tokens: those read, written and sent afresh."""
    usage = (await ask(client, messages, **settings)).usage
    return usage.cache_read_input_tokens, usage.cache_creation_input_tokens, usage.input_tokens


async def test_text_costs_a_token_for_four_bytes_and_a_file_a_fixed_sum():
    client = ScriptedModel(say("é" * 1000)).client()
    reply = await ask(client, [user(LONG)])
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == pytest.approx((1000, 500), abs=10)
    for data in ("AAAA", LONG * 50):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
        assert await split(client, [user(image)]) == (0, 0, 1600)


async def test_a_marked_prefix_is_written_once_and_then_read():
    client = ScriptedModel(say("hi")).client()
    read, written, fresh = await split(client, [user("One")], system=[text(LONG, **MARK)])
    assert (read, written > 1000, fresh < 10) == (0, True, True)
    assert await split(client, [user("Two")], system=[text(LONG, **MARK)]) == (written, 0, fresh)
    assert await split(client, [user("Two")], system=LONG) == (0, 0, written + fresh)
    assert await split(client, [user("Two")], system=[text("y" * 4000, **MARK)]) == (0, written, fresh)


async def test_a_short_prefix_goes_uncached():
    assert (await split(ScriptedModel(say("hi")).client(), [user("x" * 2000)], **MARK))[:2] == (0, 0)


async def test_changing_tool_choice_loses_the_messages_but_not_the_system_prompt():
    client = ScriptedModel(say("hi")).client()
    settings = {"system": [text(LONG, **MARK)], **MARK}
    _, whole, _ = await split(client, [user(LONG)], **settings)
    assert await split(client, [user(LONG)], tool_choice={"type": "none"}, **settings) == (
        whole / 2,
        whole / 2,
        0,
    )


@pytest.mark.parametrize(("added", "hit"), [(19, True), (20, False)])
async def test_a_breakpoint_looks_back_twenty_positions(added, hit):
    client = ScriptedModel(say("hi")).client()
    _, written, _ = await split(client, [user(LONG)], **MARK)
    read, _, _ = await split(client, [user(LONG, *["more"] * added)], **MARK)
    assert read == (written if hit else 0)


async def test_a_growing_conversation_writes_each_token_once_however_many_calls_a_step_has():
    model = ScriptedModel(together(*[call("look")] * 30))
    messages = await converse(model.client(), 3, opening=LONG, **MARK)
    assert sum(await split(model.client(), messages, **MARK)) == model.usage["cache_write"]
    assert model.usage["input"] == 0


@pytest.mark.parametrize(("ttl", "usd_per_million_written"), [("5m", 2.5), ("1h", 4)])
async def test_dollars_follow_the_published_prices(ttl, usd_per_million_written):
    model = ScriptedModel(say("hi", output_tokens=100))
    for _ in range(2):
        await ask(model.client(), [user(text(LONG, cache_control={"type": "ephemeral", "ttl": ttl}), "Hi")])
    usage = model.usage
    assert (usage["output"], usage["cache_read"]) == (200, usage["cache_write"])
    millionths = 2 * usage["input"] + 10 * 200 + (0.1 + usd_per_million_written) * usage["cache_write"]
    assert model.usd == pytest.approx(millionths / 1e6)


async def test_each_request_is_priced_in_its_own_tier():
    model = ScriptedModel(say("hi", output_tokens=0, usage={"input_tokens": 60_000}), name="claude-haiku-5-5")
    await converse(model.client(), 2)
    assert model.usd == pytest.approx(120_000 * 0.10 / 1e6)


async def test_extra_usage_is_reported_and_billed():
    iterations = [{"type": kind, "input_tokens": 500, "output_tokens": 50} for kind in ("compaction", "message")]
    searches = {"web_search_requests": 3, "web_fetch_requests": 0}
    model = ScriptedModel(say("hi", usage={"iterations": iterations, "server_tool_use": searches}))
    usage = (await ask(model.client().beta, [user("Hi")])).usage.to_dict()
    assert (usage["iterations"], usage["server_tool_use"]) == (iterations, searches)
    assert model.usd == pytest.approx((1000 * 2 + 100 * 10) / 1e6 + 3 * 0.01)


async def test_an_unpriced_model_counts_tokens_but_gives_no_dollars():
    model = ScriptedModel(say("hi", output_tokens=7), name="house-model")
    await ask(model.client(), [user("Hi")])
    assert model.usage["output"] == 7
    with pytest.raises(AppError, match="no price for 'house-model'"):
        _ = model.usd


def test_threads_share_one_bill():
    model = ScriptedModel(call("look").but(output_tokens=3))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: asyncio.run(converse(model.client(), 5)), range(6)))
    assert (model.usage["output"], model.served) == (90, dict.fromkeys(range(5), 6))
