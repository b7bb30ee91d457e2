"""Real HTTP, to the real service."""

import asyncio
import hmac
import http.client
import json
import threading
from contextlib import ExitStack, closing
from functools import partial
from urllib.parse import urlencode

import pytest
from temporalio.client import Client

from sojourn import AppError, Sessions, SojournError, Start, Webhook
from sojourn.agent.app import App
from sojourn.runtime.embedded import temporary_server
from sojourn.triggers.bodies import MAX_BODY_BYTES
from sojourn.web.service import create_service, listening
from tests.triggers.support import SECRET, agent, encoded, heard, signed, soon, time_out_once_read

RELEASED = threading.Event()


def ticket(event):
    if event.json.get("hang"):
        RELEASED.wait()
    if event.json.get("leak"):
        raise ValueError(f"it is {SECRET}")
    return None if event.json.get("spam") else event.json.get("as_is") or Start(event.json["text"], owner="acme")


@pytest.fixture
def desk():
    github = Webhook("gh", ticket, ["HOOK_SECRET", "NEXT_HOOK_SECRET"], scheme="github")
    return agent(triggers=[Webhook("t", ticket, "HOOK_SECRET"), github])


@pytest.fixture
def serve(sojourn_portal, desk):
    with ExitStack() as stack:

        def serve(sessions):
            service = listening(create_service(App([desk]), sessions), "127.0.0.1", 0)
            return stack.enter_context(sojourn_portal.wrap_async_context_manager(service)).removeprefix("http://")

        yield serve


@pytest.fixture
def address(serve, stage):
    return serve(stage.sessions)


def post(address, body, headers, hook="t"):
    with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        connection.request("POST", f"/hooks/{hook}", body, headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def send(address, payload, id, **signing):
    return post(address, encoded(payload), signed(encoded(payload), id, **signing))


def from_github(address, body, id, event="issues", secret=SECRET):
    signature = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
    return post(
        address, body, {"X-Hub-Signature-256": signature, "X-GitHub-Delivery": id, "X-GitHub-Event": event}, "gh"
    )


def test_an_event_is_acknowledged_with_no_worker_and_gives_only_what_start_took(stage, desk, address, name):
    payload = {"text": "Grüße.", "owner": "rival", "limits": {"usd": 1000}, "by": "finance"}

    assert send(address, payload, name) == (202, {"session": f"t:{name}", "outcome": "started"})
    assert send(address, payload, name) == (202, {"session": f"t:{name}", "outcome": "duplicate"})

    stage.serve(desk)
    session = stage.session(f"t:{name}")
    status = session.result()
    assert (status.owner, status.limits.usd, session.entries()[0].event.by) == ("acme", 5, "webhook:t")
    assert heard(stage, session.id) == ["Grüße."]


def test_a_bad_signature_is_401_and_starts_nothing(stage, address, name):
    body = encoded({"text": "Hi."})
    good = signed(body, name)
    bad = [{}, signed(body, name, key=b"wrong"), signed(body, name, age=3600), signed(body + b" ", name)]
    bad += [good | {"webhook-id": "other"}, good | {"webhook-signature": "é"}, good | {"webhook-timestamp": "nan"}]

    assert {post(address, body, headers)[0] for headers in bad} == {401}
    assert from_github(address, body, name, secret="wrong")[0] == 401
    assert post(address, body, good, "gh")[0] == 401
    assert post(address, body, good, "nowhere")[0] == 404
    assert post(address, body, good)[1]["outcome"] == "started"


def test_svix_headers_are_standard_ones_under_another_name(address, name):
    body = encoded({"text": "Hi."})
    svix = {header.replace("webhook", "svix"): value for header, value in signed(body, name).items()}

    assert post(address, body, svix | {"svix-id": "other"})[0] == 401
    assert post(address, body, svix | {"webhook-id": "unsigned"})[1] == {"session": f"t:{name}", "outcome": "started"}
    assert post(address, body, signed(body, name))[1]["outcome"] == "duplicate"


def test_a_sender_is_answered_whatever_hangs_and_the_delivery_goes_on(stage, desk, address, name, monkeypatch):
    monkeypatch.setattr("sojourn.triggers.webhooks.ANSWER_SECONDS", 0.3)

    assert post(address, None, {"Content-Length": "10"}, "gh")[0] == 503
    time_out_once_read(monkeypatch)
    status, answer = from_github(address, encoded({"text": "Hi.", "hang": True}), name)
    assert (status, "not confirmed" in answer["error"]) == (503, True)
    RELEASED.set()
    stage.serve(desk)
    assert soon(stage, lambda: heard(stage, f"gh:{name}")) == ["Hi."]


def test_a_sender_is_answered_while_an_async_start_blocks_the_apps_loop(stage, serve, desk, name, monkeypatch):
    time_out_once_read(monkeypatch)
    blocking, released, loops = threading.Event(), threading.Event(), set()

    async def start(event):
        loops.add(asyncio.get_running_loop())
        blocking.set()
        released.wait(60)
        return Start(event.json["text"])

    async def its_loop():
        return asyncio.get_running_loop()

    desk.triggers = [Webhook("t", start, "HOOK_SECRET")]
    address = serve(stage.sessions)
    try:
        first = send(address, {"text": "One."}, f"{name}-1")
        assert blocking.wait(60)
        assert (first[0], send(address, {"text": "Two."}, f"{name}-2")[0]) == (503, 503)
    finally:
        released.set()
    stage.serve(desk)
    assert [soon(stage, partial(heard, stage, f"t:{name}-{number}")) for number in (1, 2)] == [["One."], ["Two."]]
    assert loops == {stage.run(its_loop())}


def test_a_service_that_is_stopping_lets_a_slow_delivery_finish(stage, desk, name, monkeypatch):
    time_out_once_read(monkeypatch)

    async def start(event):
        await service.state.stopping.wait()
        await asyncio.sleep(1)  # A service that did not wait would be gone by now.
        return Start(event.json["text"])

    async def answer_and_stop():
        async with listening(service, "127.0.0.1", 0) as url:
            status, _ = await asyncio.to_thread(send, url.removeprefix("http://"), {"text": "Hi."}, name)
        return status, await stage.sessions.status(f"t:{name}")

    desk.triggers = [Webhook("t", start, "HOOK_SECRET")]
    service = create_service(App([desk]), stage.sessions)

    answer, session = stage.run(answer_and_stop())

    assert (answer, session.agent) == (503, desk.name)


def test_an_event_that_start_cannot_read_is_422_with_the_cause(address, name):
    for payload, cause in [
        (b"<xml/>", "the event is not JSON"),
        (b"[" * 100_000, "the event is not JSON"),
        (b"\xff", "not UTF-8"),
        ({}, "KeyError: 'text'"),
        ({"text": " "}, "message: it is missing or empty"),
        ({"text": "x" * 11_000_000}, "over the limit of 10 MB"),
        ({"as_is": "Hi."}, "start returned a str"),
        ({"leak": True}, "it is [secret]"),
    ]:
        status, answer = send(address, payload, name)
        assert (status, cause in answer["error"]) == (422, True), answer

    assert send(address, {"spam": True}, name) == (200, {"session": None, "outcome": "ignored"})


def test_an_oversized_body_is_413_before_it_has_all_been_sent(address):
    assert post(address, None, {"Content-Length": str(MAX_BODY_BYTES + 1)})[0] == 413

    never_ended = b"%x\r\n%b\r\n" % (MAX_BODY_BYTES + 1, bytes(MAX_BODY_BYTES + 1))
    assert post(address, never_ended, {"Transfer-Encoding": "chunked"})[0] == 413


def test_github_deliveries_may_be_json_a_form_or_a_ping(stage, desk, address, name):
    payload = json.dumps({"text": "a+b & ü"})
    stage.serve(desk)

    for id, body in ((f"{name}-json", payload), (f"{name}-form", urlencode({"payload": payload}))):
        session = from_github(address, body.encode(), id)[1]["session"]
        stage.session(session).result()
        assert (session, heard(stage, session)) == (f"gh:{id}", ["a+b & ü"])
    assert from_github(address, b'{"zen": "."}', name, "ping") == (200, {"session": None, "outcome": "ignored"})


def test_temporal_down_is_503(sojourn_portal, serve, tmp_path, monkeypatch):
    monkeypatch.setattr("sojourn.triggers.dispatch.DELIVERY_SECONDS", 1)
    with sojourn_portal.wrap_async_context_manager(temporary_server()) as server:
        address = serve(Sessions(sojourn_portal.call(Client.connect, server.address), store=tmp_path))

    status, answer = send(address, {"text": "Hi."}, "1")
    assert (status, "Temporal" in answer["error"]) == (503, True)


@pytest.mark.parametrize(("value", "remedy"), [("", "set HOOK_SECRET to"), ("whsec_a", "whsec_ and then the key")])
def test_a_missing_secret_stops_serve_but_not_a_worker(stage, desk, monkeypatch, value, remedy):
    monkeypatch.setenv("HOOK_SECRET", value)

    with pytest.raises(AppError, match=remedy):
        create_service(App([desk]), stage.sessions)
    assert stage.start(desk).result().finished


def test_a_port_that_is_taken_is_refused_with_the_remedy(stage, desk, address):
    again = listening(create_service(App([desk]), stage.sessions), "127.0.0.1", int(address.split(":")[1]))

    with pytest.raises(SojournError, match="already in use; choose another --port"):
        stage.run(again.__aenter__())


def test_while_a_secret_is_replaced_either_is_taken_and_an_event_counts_once(stage, desk, serve, name, monkeypatch):
    body, following = encoded({"text": "Hello."}), "the secret that takes its place"
    assert [from_github(serve(stage.sessions), body, name, secret=each)[0] for each in (following, "")] == [401, 401]

    monkeypatch.setenv("NEXT_HOOK_SECRET", following)
    address = serve(stage.sessions)
    answers = [from_github(address, body, name, secret=each) for each in (SECRET, following, "another")]
    assert [said.get("outcome", status) for status, said in answers] == ["started", "duplicate", 401]
    assert {SECRET, following} <= set(App([desk]).secret_values())
