import base64
import json
from urllib.parse import quote

import pytest

from sojourn.store import StoreUnavailable
from sojourn.web import link
from tests.web.office import CARD_NUMBER, LONG_REPLY, REFUND, TOKENS, api, decisions


def events(response):
    event = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        if name:
            event[name] = json.loads(value) if name == "data" else value
        elif event:
            yield event
            event = {}


def followed(client, session, **options):
    with client.stream("GET", f"{api(session)}/events", **options) as response:
        return list(events(response))


def all_pages(client, path, **params):
    pages = [client.get(path, params=params).json()]
    while pages[-1]["next"]:
        pages.append(client.get(path, params=params | {"after": pages[-1]["next"]}).json())
    return [item for page in pages for item in page["items"]]


def test_a_session_is_started_steered_and_forked_in_the_operators_name(office, operator):
    body = {"agent": "reader", "message": "Go.", "id": "steered", "keep_open": "1h", "limits": {"time": "2h"}}
    assert operator.post("/api/sessions", json=body).json() == {"id": "steered", "url": "/api/sessions/steered"}
    assert operator.post("/api/sessions", json=body).status_code == 409
    session = office.stage.session("steered")
    session.idle()

    def operate(name, body=None):
        assert operator.post(f"{api(session)}/{name}", json=body).json() == {"carried_out": True}

    operate("message", {"text": "long " * 300_000})
    session.idle(turns=2)
    operate("pause")
    operate("set_limits", {"limits": {"usd": None}})
    operate("authorize", {"grants": [{"tool": "fetch", "by": "someone else"}]})
    operate("rewind", {"checkpoint": 1})
    operate("compact")
    operate("resume")
    assert operator.post(f"{api(session)}/rewind", json={"checkpoint": 99}).status_code == 409
    operate("stop", {"note": "Enough."})
    status = session.result()
    assert (status.stop_reason, status.limits.usd, status.limits.time.seconds) == ("stopped", None, 7200)
    assert {item["by"] for item in all_pages(operator, f"{api(session)}/transcript")} == {"operator", None}
    assert operator.get(f"{api(session)}/boundary").json()["authority"]["grants"][0]["by"] == "operator"
    assert "from operator" in operator.get("/sessions/steered/boundary").text
    assert operator.post(f"{api(session)}/pause").status_code == 409

    assert [point["number"] for point in operator.get(f"{api(session)}/checkpoints").json()] == [0, 1, 2, 3, 4]
    assert operator.post(f"{api(session)}/fork", json={"checkpoint": 99}).status_code == 404
    fork = operator.post(f"{api(session)}/fork", json={"checkpoint": 2}).json()["id"]
    assert office.stage.session(fork).result().stop_reason == "done"


@pytest.mark.parametrize(
    ("agent", "operation", "fields", "ruling"),
    [
        ("refunds", "approve", {}, "approved"),
        ("refunds", "deny", {"note": "No."}, "denied"),
        ("asker", "answer", {"text": "Blue."}, "answered"),
        ("shipper", "resolve", {"outcome": "happened"}, "happened"),
    ],
)
def test_a_decision_names_the_person_and_counts_once(office, clerk, agent, operation, fields, ruling):
    session, request = office.waiting(agent)
    codes = [clerk.post(f"{api(session)}/{operation}", json={"id": request.id, **fields}).status_code for _ in "12"]
    assert codes == [200, 409]
    assert [(decision.ruling, decision.by) for decision in decisions(session)] == [(ruling, "clerk")]


def test_bad_input_is_refused_with_its_cause_and_leaves_the_request_open(office, clerk, operator):
    session, request = office.waiting()
    as_json = {"Content-Type": "application/json"}
    edited = {"id": request.id, "arguments": REFUND | {"amount": "lots"}}
    forged = base64.urlsafe_b64encode(b"{nonsense").decode()
    for response, status, said in [
        (clerk.post(f"{api(session)}/approve", json=edited), 422, "amount"),
        (clerk.post(f"{api(session)}/answer", json={"id": request.id, "text": "Yes."}), 409, "use approve or deny"),
        (clerk.post(f"{api(session)}/approve", content="{", headers=as_json), 422, "one JSON object"),
        (clerk.post(f"{api(session)}/approve", content='{"\\ud800": 1}', headers=as_json), 422, ""),
        (clerk.post(f"{api(session)}/approve", content="[" * 100_000, headers=as_json), 400, "parsing"),
        (clerk.post(f"{api(session)}/approve", data={"id": request.id}), 422, "Content-Type"),
        (operator.post(f"{api(session)}/message", json={"text": " "}), 422, "say something"),
        (operator.post(f"{api(session)}/set_limits", json={"limits": {}}), 422, "at least one"),
        (operator.post("/api/sessions", json={"agent": "nobody", "message": "Go."}), 422, "choose one of refunds"),
        (operator.post("/api/sessions", json={"agent": "reader", "message": "Go.", "id": "x" * 256}), 422, "255"),
        (operator.get("/api/sessions", params={"after": forged}), 422, "token"),
        (operator.get("/api/sessions/" + "x" * 300), 404, "no session"),
    ]:
        assert (response.status_code, said in response.json()["detail"]) == (status, True), response.text
    assert operator.post("/api/sessions", content=b" " * (33 << 20), headers=as_json).status_code == 413
    assert session.status().pending == [request]


def test_json_with_more_values_than_any_field_takes_is_refused_unparsed(office, operator):
    many, as_json = '{"a": [' + "{}," * 600_000 + "{}]}", {"content-type": "application/json"}
    for path in ("/api/sessions", "/api/sessions/any/stop"):
        assert operator.post(path, content=many, headers=as_json).status_code == 413
    assert operator.post("/api/sessions", files={"facts": (None, many)}).status_code == 413
    as_text = operator.post("/api/sessions", json={"agent": "nobody", "message": many})
    assert "There is no agent" in as_text.json()["detail"]


@pytest.mark.parametrize("path", ["/api/sessions", "/api/sessions/any/stop"])
def test_a_sender_that_hangs_up_is_no_error_of_the_services(office, path):
    headers, sent = [(b"authorization", f"Bearer {TOKENS['operator']}".encode())], []
    scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": headers}

    async def receive():
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    with office.serving() as (service, _):
        office.portal.call(service, scope, receive, send)
    assert sent[0]["status"] == 400


def test_a_store_that_is_away_is_503(office, operator, monkeypatch):
    async def away(*_, **__):
        raise StoreUnavailable("The store cannot be reached.")

    monkeypatch.setattr(office.stage.sessions.store, "list", away)
    assert [operator.get(f"{prefix}/sessions/any").status_code for prefix in ("/api", "")] == [503, 503]


@pytest.mark.parametrize("session_id", ["org/repo#12?a=b%2F", "..", "~2F 注文 'ü'\\", "a/transcript"])
def test_any_id_works_in_an_address(office, clerk, session_id):
    session, request = office.waiting(id=session_id)
    assert clerk.get(api(session)).json()["id"] == session_id
    assert "Approve and run it" in clerk.get(link(f"{office.url}/", request)).text
    if "/" in session_id:
        assert clerk.get(f"/api/sessions/{quote(session_id, safe='')}").json()["id"] == session_id


def test_lists_are_filtered_and_paged(office, operator):
    requests = [office.waiting(agent, owner="o'paged")[1] for agent in ("refunds", "refunds", "asker")]
    for request in requests:
        office.listed(request)
    inbox = all_pages(operator, "/api/inbox", owner="o'paged", size=2)
    assert sorted(item["id"] for item in inbox) == sorted(request.id for request in requests)
    assert REFUND in [item["arguments"] for item in inbox]
    listed = all_pages(operator, "/api/sessions", owner="o'paged", agent="refunds", state="waiting", size=1)
    assert sorted(item["id"] for item in listed) == sorted(request.session for request in requests[:2])
    assert all_pages(operator, "/api/sessions", owner="o'paged", state="closed") == []


def test_the_stream_and_the_transcript_agree_and_the_stream_resumes(office, clerk):
    session = office.start("reader")
    stream = followed(clerk, session)
    items = [event for event in stream if event["event"] == "item"]
    assert [event["data"] for event in items] == all_pages(clerk, f"{api(session)}/transcript", size=2)
    assert stream[-1]["data"]["state"] == "closed"
    resumed = followed(clerk, session, headers={"Last-Event-ID": items[2]["id"]}, params={"start": 0})
    assert resumed[:-1] == items[3:]


def test_a_sensitive_result_is_on_no_route(office, operator):
    session = office.start("reader", keep_open=True)
    session.idle()
    for path in ("", "/transcript", "/boundary", "/checkpoints"):
        assert CARD_NUMBER not in operator.get(api(session) + path).text
    results = [item for item in all_pages(operator, f"{api(session)}/transcript") if item["tool"] == "card"]
    assert [(item["withheld"], item["text"]) for item in results] == [("sensitive", "")]


def test_a_retried_attempt_replaces_its_draft(office, clerk):
    stream = followed(clerk, office.start("flaky"))
    items = {event["data"]["position"]: event["data"] for event in stream if event["event"] == "item"}
    drafts = [event["data"] for event in stream if event["event"] == "draft"]
    assert [item["kind"] for item in items.values()] == ["start", "attempt", "reply", "close"]
    assert items[drafts[-1]["position"]]["text"] == LONG_REPLY
    assert all(LONG_REPLY.startswith(draft["text"]) for draft in drafts)
    assert len(drafts[0]["text"]) < len(LONG_REPLY)


def test_a_stream_ends_cleanly_when_its_server_stops(office):
    session, _ = office.waiting()
    with (
        office.serving() as (service, url),
        office.client("clerk", url) as clerk,
        clerk.stream("GET", f"{api(session)}/events") as response,
    ):
        stream = events(response)
        assert next(event for event in stream if event["event"] == "status")["data"]["state"] == "waiting"
        office.portal.call(service.state.stopping.set)
        assert "problem" not in [event["event"] for event in stream]
