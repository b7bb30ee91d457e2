"""Stripe's signatures, Slack's, and a team's own."""

import asyncio
import hmac
import json
import time
from urllib.parse import urlencode

import pytest

from sojourn import Start, Unavailable, Webhook
from sojourn.triggers import signatures
from sojourn.triggers.signatures import BadSignature, verifier_for
from tests.triggers.support import SECRET, from_slack

CHARGE = '{"id": "evt_1", "type": "charge.succeeded", "data": {"name": "Zoë"}}'.encode()


def verify(scheme, body, headers):
    return verifier_for(Webhook("w", Start("Go."), "HOOK_SECRET", scheme=scheme))(body, headers)


def from_stripe(layout="t={t},v1={right}", *, age=0, sent_at=None):
    t = sent_at or int(time.time() - age)
    right, wrong = (hmac.digest(key.encode(), f"{t}.".encode() + CHARGE, "sha256").hex() for key in (SECRET, "old"))
    return {"stripe-signature": layout.format(t=t, right=right, wrong=wrong)}


@pytest.mark.parametrize(
    "layout", ["t={t},v1={right}", "t={t},v1={wrong},v1={right},v0={wrong}", "v1={right}, v1={wrong}, t={t}"]
)
async def test_any_of_stripes_signatures_will_do(layout):
    event = await verify("stripe", CHARGE, from_stripe(layout, age=100))
    assert (event.id, event.json["data"]) == ("evt_1", {"name": "Zoë"})


@pytest.mark.parametrize(
    ("scheme", "headers", "cause"),
    [
        *(
            ("stripe", lambda layout=layout: from_stripe(layout), "does not match")
            for layout in ("", "t={t}", "v1={right}", "t={t},v0={right}", "t={t},v1={wrong}", "t=1{t},v1={right}", "é")
        ),
        ("stripe", lambda: from_stripe(age=400), "within 5 minutes"),
        ("stripe", lambda: from_stripe(age=-3_600), "within 5 minutes"),
        ("stripe", lambda: from_stripe(sent_at="nan"), "within 5 minutes"),
        ("slack", dict, "does not match"),
        ("slack", lambda: from_slack(CHARGE + b" "), "does not match"),
        ("slack", lambda: from_slack(CHARGE) | {"x-slack-request-timestamp": "1"}, "does not match"),
        ("slack", lambda: from_slack(CHARGE, age=400), "within 5 minutes"),
    ],
)
async def test_a_wrong_or_old_signature_is_refused(scheme, headers, cause):
    with pytest.raises(BadSignature, match=cause):
        await verify(scheme, CHARGE, headers())


async def test_the_example_in_slacks_documents_verifies(monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "8f742231b10e8888abcd99yyyzzz85a5")
    monkeypatch.setattr("sojourn.triggers.signatures.REPLAY_SECONDS", float("inf"))
    body = (
        b"token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V"
        b"&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text="
        b"&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN"
        b"&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c"
    )
    signature = "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503"
    event = await verify("slack", body, {"x-slack-request-timestamp": "1531420618", "x-slack-signature": signature})
    assert (event.json["command"], event.json["text"], event.id[:12]) == ("/webhook-collect", "", "398738663015")


@pytest.mark.parametrize(
    ("encode", "fields", "id"),
    [
        (json.dumps, {"type": "event_callback", "event_id": "Ev1", "event": {"text": "a&ssl_check=1&b"}}, "Ev1"),
        (urlencode, {"command": "/ask", "text": "a+b & ü", "trigger_id": "1.2"}, "1.2"),
        (lambda fields: urlencode({"payload": json.dumps(fields)}), {"type": "block_actions", "trigger_id": "3"}, "3"),
    ],
)
async def test_whatever_slack_sends_reads_as_json(encode, fields, id):
    event = await verify("slack", body := encode(fields).encode(), from_slack(body))
    assert (event.id, event.json) == (id, fields)


async def test_slacks_payloads_without_an_id_are_told_apart():
    bodies = [urlencode({"payload": json.dumps({"type": "view_closed", "view": view})}).encode() for view in "aab"]
    first, again, other = [(await verify("slack", body, from_slack(body))).id for body in bodies]
    assert first == again != other


async def checked_later(headers, body, secret):
    await asyncio.sleep(0)
    return json.loads(body)["id"]


@pytest.mark.parametrize(
    ("scheme", "id"),
    [
        (lambda headers, body, secret: headers["X-Id"] + secret[:5], "7whsec"),
        (checked_later, "evt_1"),
        (lambda *_: 7, "7"),
    ],
)
async def test_a_function_names_the_event(scheme, id):
    event = await verify(scheme, CHARGE, {"x-id": "7"})
    assert (event.id, event.text) == (id, CHARGE.decode())


@pytest.mark.parametrize("returned", [None, "", " ", True, False, b"id"])
async def test_a_function_that_gives_no_id_lets_nothing_in(returned):
    with pytest.raises(BadSignature, match="have it return the event's id, or raise"):
        await verify(lambda *_: returned, CHARGE, {})


async def test_a_function_that_hangs_has_the_sender_try_again(monkeypatch):
    async def scheme(*_):
        await asyncio.Event().wait()

    monkeypatch.setattr(signatures, "FUNCTION_SECONDS", 0.01)
    with pytest.raises(Unavailable, match="send the event again"):
        await verify(scheme, CHARGE, {})


async def test_what_a_function_raises_is_only_logged(caplog):
    def scheme(headers, body, secret):
        raise ValueError(f"expected abc123 under {secret}")

    with pytest.raises(BadSignature) as refusal:
        await verify(scheme, CHARGE, {})
    assert "abc123" not in str(refusal.value) and "ValueError: expected abc123 under [secret]" in caplog.text
