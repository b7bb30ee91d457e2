"""Faults, gates and pacing, which behave alike in process and over HTTP."""

import asyncio
import json
import socket
import threading
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import anthropic
import pytest

from sojourn.testing import Fault, ScriptedModel, call, say, together

from .scripted_chat import ask, converse, said, user

HI = [user("Hi")]
ARGUMENTS = {"order": "A-1é🙂\n", "amount": -12.5e-3, "now": True, "lines": [None, {"n": 10}]}


def over_http(url):
    http_client = anthropic.DefaultAsyncHttpxClient(trust_env=False)
    return anthropic.AsyncAnthropic(base_url=url, api_key="any", max_retries=0, http_client=http_client)


@pytest.fixture(params=["in process", "over HTTP"])
async def connect(request):
    async with AsyncExitStack() as stack:

        def connect(model):
            if request.param == "in process":
                return model.client()
            client = over_http(stack.enter_context(model.serve()))
            stack.push_async_callback(client.close)
            return client

        yield connect


async def test_http_errors_come_once_each_in_order_and_are_free(connect):
    limit = Fault(429, error_code="enforced_spend_limit_reached", message="No more.", headers={"retry-after": 3})
    model = ScriptedModel(say("hi", faults=[529, limit, Fault.refused()]))
    client = connect(model)
    with pytest.raises(anthropic.OverloadedError) as overloaded:
        await ask(client, HI)
    with pytest.raises(anthropic.RateLimitError, match="No more") as limited:
        await ask(client, HI)
    with pytest.raises(anthropic.APIConnectionError):
        await ask(client, HI)
    assert overloaded.value.type == "overloaded_error"
    assert limited.value.error_code == "enforced_spend_limit_reached"
    assert limited.value.response.headers["retry-after"] == "3"
    assert (model.usd, model.violations) == (0, [])
    assert said(await ask(client, HI)) == "hi"
    assert model.served == {0: 4}


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (Fault.error_event(), anthropic.APIStatusError),
        (Fault.dropped(), anthropic.APIConnectionError),
        (Fault.silence(), anthropic.APITimeoutError),
    ],
)
async def test_a_broken_stream_raises_and_is_billed(connect, fault, error):
    model = ScriptedModel(say("hello", faults=[fault], output_tokens=10))
    client = connect(model)
    with pytest.raises(error) as raised:
        await ask(client, HI, timeout=1 if fault.breakage == "silence" else 60)
    assert type(raised.value) is error
    assert said(await ask(client, HI)) == "hello"
    assert model.usage["output"] == 20


@pytest.mark.parametrize(("fault", "stop_reason"), [(Fault.early_end(), None), (Fault.cut_off(), "max_tokens")])
async def test_a_stream_that_stops_short_leaves_a_plausible_call(connect, fault, stop_reason):
    client = connect(ScriptedModel(call("pay", **ARGUMENTS).but(faults=[fault])))
    short = await ask(client, HI)
    assert short.stop_reason == stop_reason
    assert set() < short.content[-1].input.keys() < ARGUMENTS.keys()
    assert (await ask(client, HI)).content[-1].input == ARGUMENTS


async def test_a_long_reply_is_cut_off_wherever_max_tokens_falls():
    client = ScriptedModel(together(say("Paying."), call("pay", **ARGUMENTS), output_tokens=100)).client()
    for max_tokens in range(1, 100):
        reply = await ask(client, HI, max_tokens=max_tokens)
        assert (reply.stop_reason, reply.usage.output_tokens) == ("max_tokens", max_tokens)
    assert (await ask(client, HI, max_tokens=100)).stop_reason == "tool_use"


async def test_a_reply_can_be_a_fault():
    client = ScriptedModel(say("hi", faults=[say("")])).client()
    assert said(await ask(client, HI)) == ""
    assert said(await ask(client, [*HI, user("Say something.")])) == "hi"


async def test_each_conversation_meets_a_fault_once_even_through_a_summary():
    client = ScriptedModel(call("a"), say("done", faults=[Fault(400, message="prompt is too long")])).client()
    for opening in ("One.", "Two."):
        messages = await converse(client, 1, opening=opening)
        with pytest.raises(anthropic.BadRequestError):
            await ask(client, messages)
        summary = said(await ask(client, [*messages, user("<write_summary>")]))
        assert said(await ask(client, [user(summary)])) == "done"


async def test_a_gate_holds_one_reply_and_no_other(connect):
    gate = threading.Event()
    client = connect(ScriptedModel(lambda prompt: say("late", gate=gate) if prompt.text == "Hi" else say("now")))
    held = asyncio.create_task(ask(client, HI))
    with pytest.raises(anthropic.APITimeoutError):
        await ask(client, HI, timeout=0.1)
    assert said(await ask(client, [user("Other")])) == "now"
    assert not held.done()
    gate.set()
    assert said(await held) == "late"


async def test_a_slow_reply_streams_in_pieces(connect):
    words = "One word after another, slowly."
    client = connect(ScriptedModel(say(words, seconds=0.3)))
    async with client.messages.stream(model="claude-sonnet-5-5", max_tokens=99, messages=HI) as stream:
        pieces = [piece async for piece in stream.text_stream]
    assert len(pieces) > 4
    assert "".join(pieces) == words


async def test_the_server_keeps_connections_alive():
    with ScriptedModel(say("hi")).serve() as url:
        async with over_http(url) as client:
            addresses = set()
            for _ in range(3):
                async with client.messages.stream(model="m", max_tokens=99, messages=HI) as stream:
                    addresses.add(stream.response.extensions["network_stream"].get_extra_info("client_addr"))
                    await stream.until_done()
    assert len(addresses) == 1


async def test_the_server_outlives_clients_that_vanish(capfd):
    model = ScriptedModel(say("hello", faults=[say("slow", seconds=0.2)]))
    body = json.dumps({"model": "m", "max_tokens": 99, "stream": True, "messages": HI}).encode()
    request = b"POST /v1/messages HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
    with model.serve() as url:
        address = ("127.0.0.1", urlsplit(url).port)
        with socket.create_connection(address) as mid_request:
            mid_request.sendall(request[:-9])
        with socket.create_connection(address) as mid_reply:
            mid_reply.sendall(request)
            mid_reply.recv(1)
        async with over_http(url) as client:
            assert said(await ask(client, HI)) == "hello"
    assert (model.served, model.violations, capfd.readouterr().err) == ({0: 2}, [], "")


@pytest.mark.parametrize("options", [{"gate": threading.Event()}, {"faults": [Fault.silence()]}, {"seconds": 900}])
async def test_leaving_the_server_hangs_up_on_unfinished_replies(options):
    arrived = threading.Event()
    with ScriptedModel(lambda _: arrived.set() or say("hi", **options)).serve() as url:
        client = over_http(url)
        asking = asyncio.create_task(ask(client, HI))
        await asyncio.to_thread(arrived.wait)
    with pytest.raises(anthropic.APIConnectionError):
        await asking
    await client.close()
