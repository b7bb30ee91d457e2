"""What each role gets from every route in the service's own table."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from sojourn import Batch, Identity, Start
from sojourn.core.errors import AppError, Refused
from tests.sessions.support import eventually
from tests.web.office import api, page_of
from tests.web.shop import ACCOUNT, ANSWER, MARGIN, QUESTION, RECEIPT, SUPPLIER, shop, user  # noqa: F401
from tests.web.test_access import FOR_MACHINES, FOR_SIGNING_IN

# ruff: noqa: F811

SESSION, REQUEST = "/api/sessions/{session}", "/sessions/{session}/requests/{id}"
FORM = {"action": "show", "agent": "echo"}
FOR_ALL = {"GET /", "GET /api/openapi.json"}
CHAT_PAGES = {"POST /chat", "GET /chat/{session}", "POST /chat/{session}", "GET /chat/{session}/live"}
OPEN_TO = {
    "approver": {
        *FOR_ALL,
        "GET /api/inbox",
        f"GET /api{REQUEST}",
        f"GET {REQUEST}/standing",
        *(f"{method} {REQUEST}{page}" for method in ("GET", "POST") for page in ("", "/edit")),
        *(f"POST {SESSION}/{decision}" for decision in ("approve", "deny", "answer", "resolve")),
    },
    "user": {
        *FOR_ALL,
        *CHAT_PAGES,
        "GET /api/sessions",
        "POST /api/sessions",
        *(f"GET {SESSION}{part}" for part in ("", "/transcript", "/events")),
        f"GET {SESSION}/transcript/{{position}}/attachments/{{number}}",
        *(f"POST {SESSION}/{operation}" for operation in ("message", "stop")),
    },
}


@pytest.fixture(scope="module")
def waiting(shop):
    """The user's session, which waits for finance and for legal. No test here may change it."""
    session = shop.chat("desk")
    finance, legal = session.pending(2)
    shop.listed(finance)
    yield session, finance, legal
    assert session.status().pending == [finance, legal]


def walk(shop, name, session, request):
    """Each route's status and text. Every write is sent a body that is wrong, so that it changes nothing."""
    found = {}
    with shop.client(name) as client:
        for route in iter_route_contexts(shop.service.routes):
            if FOR_MACHINES.match(route.path) or route.path in FOR_SIGNING_IN:
                continue
            url = route.path_format.format(session=session, id=request, path="notes", position=2, number=1)
            body = {"json": {"wrong": 1}} if route.path.startswith("/api") else {"data": FORM}
            for method in route.methods:
                with client.stream(method, url, **body if method == "POST" else {}) as response:
                    found[f"{method} {route.path}"] = response.status_code, text_of(response)
    assert len(found) > 50
    return found


def text_of(response):
    """A stream has caught up when it gives the status."""
    lines = []
    for line in response.iter_lines():
        lines.append(line)
        if lines[-2:-1] == ["event: status"]:
            break
    return "\n".join(lines)


def shown(found, *texts):
    return {text for text in texts for _, body in found.values() if text in body}


EVERYTHING = (QUESTION, ANSWER, MARGIN, ACCOUNT, SUPPLIER, "claude-sonnet", "look_up")


@pytest.mark.parametrize(("name", "sees"), [("approver", {ACCOUNT}), ("user", {QUESTION, ANSWER})])
def test_a_role_has_its_own_routes_and_they_show_only_its_part(shop, waiting, name, sees):
    found = walk(shop, name, waiting[0].id, waiting[1].id)
    assert {route for route, (status, _) in found.items() if status != 403} == OPEN_TO[name]
    assert {status for status, _ in found.values()} <= {200, 403, 404, 422}
    assert shown(found, *EVERYTHING) == sees


@pytest.mark.parametrize("name", ["operator", "controller"])
def test_an_identity_with_no_role_sees_everything_and_has_no_chats(shop, waiting, name):
    found = walk(shop, name, waiting[0].id, waiting[1].id)
    assert shown(found, *EVERYTHING) == set(EVERYTHING)
    assert {found[route][0] for route in CHAT_PAGES} == {403}


@pytest.mark.parametrize("name", ["other-approver", "neighbour", "namesake"])
def test_what_is_someone_elses_reads_like_what_never_was(shop, waiting, name):
    session, request, _ = waiting
    absent = session.id[:-1] + "x"
    hidden, never = walk(shop, name, session.id, request.id), walk(shop, name, absent, request.id)
    assert shown(hidden, *EVERYTHING) == set()
    about_it = [route for route in hidden if "{session}" in route]
    assert {hidden[route][0] for route in about_it} <= {403, 404, 422}
    assert [route for route in about_it if hidden[route][1] != never[route][1].replace(absent, session.id)] == []


def test_nobody_else_writes_to_it(shop, waiting):
    session, finance, legal = waiting
    for name, operation, body in [
        ("approver", "approve", {"id": legal.id}),
        ("other-approver", "deny", {"id": finance.id}),
        ("neighbour", "message", {"text": "Hello."}),
        ("namesake", "stop", {}),
    ]:
        with shop.client(name) as client:
            assert client.post(f"{api(session)}/{operation}", json=body).status_code == 404


def test_an_approver_is_told_how_the_call_went_but_not_what_it_returned(shop):
    session = shop.chat("desk")
    finance, legal = session.pending(2)
    with shop.client("approver") as approver, shop.client("operator") as operator:
        assert approver.post(f"{api(session)}/approve", json={"id": finance.id}).is_success
        session.deny(legal, by="legal")
        session.result()
        theirs, whole = approver.get(page_of(finance)).text, operator.get(page_of(finance)).text
        assert approver.get(page_of(legal)).status_code == 404
    assert "The call ran." in theirs and RECEIPT not in theirs and RECEIPT in whole
    assert re.findall('href="(/[^"]*)"', theirs) and 'href="/sessions' not in theirs


def test_an_approver_is_not_told_of_the_request_that_theirs_waits_behind(shop):
    session = shop.chat("desk")
    finance, legal = session.pending(2)
    session.approve(legal, by="legal")
    with shop.client("lawyer") as lawyer, shop.client("operator") as operator:
        theirs, whole = lawyer.get(page_of(legal)).text, operator.get(page_of(legal)).text
    assert "It waits behind another request." in theirs and finance.id not in theirs and finance.id in whole


def test_an_approver_who_comes_too_late_is_not_told_why_the_session_closed(shop):
    session = shop.chat("desk")
    finance, _ = session.pending(2)
    shop.stage.run(shop.stage.sessions.stop(session.id, by="on-call", note=SUPPLIER))
    session.result()
    for name, is_told in [("approver", False), ("controller", True)]:
        with shop.client(name) as client:
            answers = [
                client.get(page_of(finance)),
                client.post(page_of(finance), data={"action": "approve"}),
                client.post(f"{api(session)}/approve", json={"id": finance.id}),
            ]
        assert [answer.status_code for answer in answers] == [200, 409, 409]
        assert all("The session closed first." in answer.text for answer in answers)
        assert [SUPPLIER in answer.text for answer in answers] == [is_told] * 3


def test_a_role_is_not_told_where_the_store_is_when_it_fails(shop, caplog):
    session, store = shop.chat("echo"), shop.stage.sessions.store
    shop.stage.run(store.delete(shop.stage.sessions.journal(session.result().journal).key(0)))
    for name, is_told in [("user", False), ("operator", True)]:
        with shop.client(name) as client:
            page, stream = (client.get(f"{api(session)}/{part}") for part in ("transcript", "events"))
        assert page.status_code == 410 and "event: problem" in stream.text
        assert [store.location in answer.text for answer in (page, stream)] == [is_told] * 2
    assert store.location in caplog.text


@pytest.mark.parametrize(
    "more",
    [
        {"agent": "analyst"},
        {"owner": "globex"},
        {"id": "mine"},
        {"limits": {"usd": 99}},
        {"facts": {"customer": "C-1"}},
        {"grants": []},
        {"purpose": "Anything."},
        {"goal": "Anything."},
        {"keep_open": True},
    ],
    ids=lambda more: next(iter(more)),
)
def test_a_user_starts_with_a_message_and_nothing_else(user, more):
    refused = user.post("/api/sessions", json={"agent": "echo", "message": "Go."} | more)
    assert refused.status_code == 403 and next(iter(more)) in refused.text


def test_a_users_list_has_each_of_their_chats_once(shop):
    session = shop.chat("echo", name="neighbour")
    session.result()
    with shop.client("neighbour") as client:
        client.post(f"{api(session)}/message", json={"text": "More."}).raise_for_status()
        session.result()

        async def both_turns():
            return len([status async for status in shop.stage.sessions.list(root=session.id)]) == 2

        eventually(shop.stage, both_turns)
        [listed] = client.get("/api/sessions").json()["items"]
    assert (listed["id"], listed["owner"], listed["reply"]) == (session.id, "acme", "Second answer.")
    assert not listed.keys() & {"spent", "limits", "pending", "detail"}


def test_nobody_else_can_start_a_session_that_would_pass_for_a_users(shop, waiting):
    for batch in (Batch([Start("Hi.", id=f"{waiting[0].id}0")]), Batch([Start("Hi.")], id=f"{waiting[0].id}0")):
        with pytest.raises(Refused, match="kept for users' chats"):
            shop.stage.run(shop.stage.sessions.batch("echo", batch))
    with pytest.raises(Refused, match="kept for users' chats"):
        shop.start("echo", id=waiting[0].id + "0", by="someone")


@pytest.mark.parametrize(
    ("fields", "remedy"),
    [
        ({"role": "admin"}, '"approver" or "user"'),
        ({"role": "approver", "operator": True}, "cannot be an operator"),
        ({"role": "user"}, "exactly one in owners"),
        ({"role": "user", "owners": ["acme", "globex"]}, "exactly one in owners"),
        ({"agents": ["desk"]}, 'give the role "user"'),
        ({"owners": {"acme": False}}, "owners must be a list of names"),
        ({"groups": [7]}, "groups must be text"),
    ],
)
def test_a_role_that_makes_no_sense_is_refused(fields, remedy):
    with pytest.raises(AppError, match=remedy):
        Identity("someone", **fields)


def test_one_name_stands_for_a_list_of_one():
    given = Identity("ann", groups=" finance", owners="acme", role="user", agents="desk")
    assert (given.groups, given.owners, given.agents) == (("finance",), ("acme",), ("desk",))
