"""Results from outside on the real parts: HTTP, Temporal, the store and the pages."""

import asyncio
import fnmatch
import json
import logging
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest

from sojourn import Complete, Later, Refused, SojournError, ToolContext, Webhook, tool
from sojourn.agent.app import App
from sojourn.journal.mailbox import Mailbox
from sojourn.runtime import logs, settings
from sojourn.store import StoreUnavailable
from sojourn.testing import call, say, together
from sojourn.web.addresses import session_path
from sojourn.web.service import create_service, listening
from tests.sessions.support import events, eventually, history_bytes, lose_worker_in_a_task, stored_bytes
from tests.triggers.support import agent, encoded, signed
from tests.web.office import CONFIGURED, TLS, TOKENS, page_of

DONE, JOB = say("Done."), call("job", key="a")
POLICY = Path(__file__).parents[2] / "deploy/iam/serve.json"


class Site:
    def __init__(self, stage, http):
        self.stage, self.http, self.urls = stage, http, []

        @tool
        def job(context: ToolContext, key: str) -> Later:
            self.urls.append(context.callback_url)
            return Later(key, reason="The <b>build</b>.")

        self.job = job

    def waiting(self, *script, count=1, **options):
        self.desk = agent(*script or (JOB, DONE), tools=[self.job])
        (session := self.stage.start(self.desk, **options)).pending(count)
        return session

    def post(self, text, url=None):
        return self.http.post(url or self.urls[0], content=text).status_code

    def signed_in(self, name):
        return {"Authorization": f"Bearer {TOKENS[name]}"}


@pytest.fixture
def site(stage, other_sender, sojourn_portal, monkeypatch):
    """Its `serve` has a store of its own on the same folder, whose writes a test may watch."""
    monkeypatch.setenv("SOJOURN_TOKENS", CONFIGURED)
    hook = Webhook("t", lambda event: Complete(event.json["key"], event.json, owner="acme"), "HOOK_SECRET")
    other_sender.store = settings.store(stage.sessions.store.location)
    service = listening(create_service(App([agent(triggers=[hook])]), other_sender), "127.0.0.1", 0)
    with (
        sojourn_portal.wrap_async_context_manager(service) as stage.public_url,
        httpx2.Client(base_url=stage.public_url, timeout=60, trust_env=False, verify=TLS) as http,
    ):
        yield Site(stage, http)


def test_a_callback_is_the_result_and_neither_reaches_the_history(stage, site):
    session = site.waiting()
    [url], page = site.urls, site.http.get(session_path(session.id), headers=site.signed_in("operator")).text
    assert "Waiting for the result of <code>job</code>" in page and "The &lt;b&gt;build" in page
    stage.stop_worker()

    named = url.rpartition(".")[0]
    wrong = [
        url[:-1],
        url + "0",
        f"{named}.sjcb_{'0' * 32}",
        url.replace(".1.0.", ".0.0."),
        url.replace(".1.0.", ".1.1."),
    ]
    assert {site.post("forged", other) for other in (*wrong, "/callbacks/", "/callbacks/a/é")} == {404}
    assert site.post("canary", url + "?attempt=1") == site.post("second") == 202
    with pytest.raises(Refused, match="already has a result"):
        session.answer("An operator's.")
    stage.serve(site.desk)

    assert session.result().finished and site.desk.model.result(0).text == "canary"
    assert site.post("third") == 202 and stage.run(stage.sessions.verify(session.id)).ok
    history, secret = history_bytes(stage, session), url[-32:]
    assert b"canary" not in history and secret.encode() not in history + stored_bytes(stage)
    assert secret not in page + site.desk.model.prompts[-1].text


def test_a_result_goes_to_the_source_of_a_fork_and_the_fork_knows_of_the_call(stage, site):
    session = site.waiting()
    fork = stage.session(stage.run(stage.sessions.fork(session.id)))
    assert fork.result().finished
    assert 'job {"key": "a"}: made, but no result came' in site.desk.model.prompts[-1].text
    assert site.post("Green.") == 202 and site.post("Green.", site.urls[1]) == 410
    assert session.result().finished and [event.content.text for event in events(session, "call")] == ["Green."]


@pytest.mark.parametrize("ending", ["stop", "terminate", "erase", "erase as it is stored"])
def test_a_session_that_has_ended_answers_410_and_keeps_nothing(stage, site, ending, monkeypatch):
    session, sessions = site.waiting(), stage.sessions
    stage.run(sessions.stop(session.id) if ending == "stop" else sessions.handle(session.id).terminate())
    stage.run(sessions.result(session.id))
    monkeypatch.setattr("sojourn.sessions.erasure.LATE_WRITE_SECONDS", 0)
    monkeypatch.setattr("sojourn.sessions.erasure.DELETION_SECONDS", 0)
    put = Mailbox.put

    async def erase_first(*arguments, **options):
        await sessions.erase(session.id, by="ann")
        return await put(*arguments, **options)

    if ending == "erase":
        stage.run(sessions.erase(session.id, by="ann"))
    elif ending.startswith("erase"):
        monkeypatch.setattr(Mailbox, "put", erase_first)
    assert site.post("canary") == 410
    with pytest.raises(Refused, match="no longer waits"):
        stage.run(sessions.complete("a", "canary"))
    assert b"canary" not in stored_bytes(stage)


def test_erasing_an_owner_erases_the_results_that_no_call_has_claimed(stage):
    for owner in ("acme", "globex"):
        assert stage.run(stage.sessions.complete("a", f"canary of {owner}", owner=owner)).outcome == "kept"
    assert not stage.run(stage.sessions.erase(owner="acme", before="1h", by="ann")).unclaimed
    assert len(stage.run(stage.sessions.erase(owner="acme", by="ann")).unclaimed) == 1
    assert b"canary of acme" not in stored_bytes(stage) and b"canary of globex" in stored_bytes(stage)


def test_a_worker_deletes_the_results_that_no_call_has_claimed_in_time(stage, monkeypatch):
    stage.run(stage.sessions.complete("a", "canary"))
    monkeypatch.setattr("sojourn.journal.result_keys.KEPT_FOR", timedelta())
    monkeypatch.setattr("sojourn.runtime.upkeep.FIRST_SWEEP_SECONDS", 0)
    stage.serve(agent())

    async def swept():
        return not await stage.sessions.store.list("unclaimed")

    assert eventually(stage, swept) and b"canary" not in stored_bytes(stage)


def test_a_result_that_is_too_large_is_refused_and_the_call_goes_on_waiting(stage, site, monkeypatch):
    session = site.waiting()
    monkeypatch.setattr("sojourn.triggers.bodies.MAX_BODY_BYTES", 10)
    monkeypatch.setattr("sojourn.sessions.completion.MAX_RESULT_BYTES", 10)
    assert site.post("x" * 11) == 413
    with pytest.raises(Refused, match="over the limit of 10; send a reference"):
        stage.run(stage.sessions.complete("a", "x" * 11))
    assert site.post("Green.") == 202 and session.result().finished and site.desk.model.result(0).text == "Green."


def test_a_result_is_not_acknowledged_in_an_outage(stage, site, other_sender, monkeypatch):
    session = site.waiting()

    async def down(*_):
        raise StoreUnavailable("The store at s3://private is down.")

    with monkeypatch.context() as patch:
        patch.setattr(other_sender.store, "update", down)
        refusal = site.http.post(site.urls[0], content="Green.")
    assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "5") and "private" not in refusal.text
    assert site.post("Green.") == 202 and session.result().finished


def test_a_webhook_completes_by_key_within_what_serve_may_write(stage, site, other_sender, monkeypatch):
    written = set()
    for name in ("create", "put", "update", "delete"):

        def noted(key, *more, write=getattr(other_sender.store, name)):  # noqa: B008
            written.add(f"arn:aws:s3:::BUCKET/PREFIX/{key}")
            return write(key, *more)

        monkeypatch.setattr(other_sender.store, name, noted)

    def send(key):
        body = encoded({"key": key})
        response = site.http.post("/hooks/t", content=body, headers=signed(body, key))
        return response.status_code, *response.json().values()

    assert send("a") == (202, None, "kept")
    session = site.waiting(together(JOB, call("job", key="b")), call("job", key="c"), owner="acme")
    assert [send("b"), send("b")] == [(202, session.id, "delivered"), (202, session.id, "duplicate")]
    session.until(lambda status: [request.key for request in status.pending] == ["c"])
    stage.run(stage.sessions.stop(session.id))
    session.result()
    assert send("c") == (200, None, "ignored")
    assert [(e.content.text, e.by) for e in events(session, "call")[:2]] == [
        (f'{{"key": "{k}"}}', "webhook:t") for k in "ab"
    ]
    [allowed] = [s["Resource"] for s in json.loads(POLICY.read_text())["Statement"] if s["Sid"] == "ResultsFromOutside"]
    assert written == {path for pattern in allowed for path in fnmatch.filter(written, pattern)} != set()


def test_only_an_operator_settles_an_event_and_it_is_in_nobodys_inbox(stage, site):
    session = site.waiting(
        together(JOB, call("job", key="b"), call("ask_person", question="So?")), DONE, count=3, owner="acme"
    )
    question, first, second = session.pending(3)

    async def listed():
        return [status async for status in stage.sessions.list(state="waiting") if len(status.pending) == 3]

    eventually(stage, listed)
    assert [each["id"] for each in site.http.get("/api/inbox", headers=site.signed_in("operator")).json()["items"]] == [
        question.id
    ]

    def press(name, request, action):
        form = {"action": action, "note": "canary"}
        return site.http.post(page_of(request), data=form, headers=site.signed_in(name)).status_code

    assert [press("clerk", first, "answer"), press("clerk", second, "deny")] == [403, 403]
    with pytest.raises(Refused, match="use answer or deny"):
        session.approve(first)
    assert [press("operator", first, "answer"), press("operator", second, "deny")] == [303, 303]
    assert [site.post("Late.", url) for url in site.urls] == [202, 410]
    session.answer("Yes.", question)

    assert session.result().finished and b"canary" not in history_bytes(stage, session)
    results = [site.desk.model.result(0, index) for index in (0, 1)]
    denied = (
        "This call was made, but no result came. operator ended the wait for it. Their note: canary "
        "What it began may still be going on."
    )
    assert [(result.text, result.failed) for result in results] == [("canary", False), (denied, True)]
    assert [(e.ruling, e.by) for e in events(session, "decision")[:2]] == [
        ("answered", "operator"),
        ("denied", "operator"),
    ]


def test_an_answer_is_refused_behind_a_stop_that_waits_for_a_worker(stage, site):
    [request] = (session := site.waiting()).pending()
    lose_worker_in_a_task(stage, session)
    stage.run(stage.sessions.stop(session.id, by="ann"))
    with pytest.raises(Refused, match="by ann"):
        stage.run(stage.sessions.answer(session.id, request.id, "canary", by="bob"))
    assert b"canary" not in stored_bytes(stage)


def test_of_results_that_race_one_is_delivered(stage, site):
    session = site.waiting()

    async def race():
        return await asyncio.gather(*(stage.sessions.complete("a", f"Result {number}.") for number in range(8)))

    outcomes = [done.outcome for done in stage.run(race())]
    assert sorted(outcomes) == ["delivered", *["duplicate"] * 7] and session.result().finished
    assert site.desk.model.result(0).text == f"Result {outcomes.index('delivered')}."


def test_the_test_kit_completes_a_call(stage):
    desk = agent(JOB, DONE, tools=[Site(stage, None).job])
    session = stage.start(desk)
    session.complete({"state": "failed"}, error=True)
    assert session.result().finished
    assert (desk.model.result(0).text, desk.model.result(0).failed) == ('{"state": "failed"}', True)


def test_with_no_public_url_a_tool_that_asks_for_one_does_not_begin(stage):
    begun = []

    def url_of(context):
        return context.callback_url

    @tool
    def job(ctx: ToolContext) -> Later:
        begun.append("job")
        return Later(reason=ctx.callback_url)

    @tool
    def unforeseen(context: ToolContext) -> Later:
        begun.extend(map(url_of, [context]))
        return Later()

    stage.public_url, desk = None, agent(together(call(job), call(unforeseen)), DONE, tools=[job, unforeseen])
    assert stage.start(desk).result().finished and not begun
    assert all("set the workers' SOJOURN_PUBLIC_URL" in desk.model.result(0, index).text for index in (0, 1))


@pytest.mark.parametrize(
    ("given", "meant"),
    [(" ", None), ("https://a.example/", "https://a.example"), ("http://[::1]:80/agents/", "http://[::1]:80/agents")],
)
def test_the_public_url_is_read_as_it_is_typed(monkeypatch, given, meant):
    monkeypatch.setenv("SOJOURN_PUBLIC_URL", given)
    assert settings.public_url() == meant


@pytest.mark.parametrize("given", ["agents.example.com", "https://", "https://a.example/?x=1", "ftp://a.example"])
def test_a_public_url_that_nothing_could_post_to_is_refused(given):
    with pytest.raises(SojournError, match="such as https://"):
        settings.public_url(given)


def test_a_teams_own_log_lines_lose_the_secret_of_a_callback_url(caplog):
    factory, url = logging.getLogRecordFactory(), f"https://a.example/callbacks/s.r.1.0.sjcb_{'a' * 32}"
    try:
        logs.remove_secrets([])
        logging.getLogger("team").error("POST %s", url, exc_info=ValueError(url))
    finally:
        logging.setLogRecordFactory(factory)
    assert caplog.text.count("1.0.[secret]") == 2 and "a" * 32 not in caplog.text
