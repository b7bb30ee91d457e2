"""The forms to start, fork, rewind, set limits and authorize."""

import re

import pytest
from playwright.async_api import expect

from sojourn import Agent, Grant, Limits, Mcp, Workspace, tool
from sojourn.agent.app import App
from sojourn.testing import ScriptedModel, say
from sojourn.web.addresses import session_path
from sojourn.web.errors import Invalid
from sojourn.web.pages import session_fields
from tests.sessions.support import events, recorded
from tests.web.archive import PICTURE, archive, on_each_screen, tab  # noqa: F401

# ruff: noqa: F811


async def fill(tab, **fields):
    for name, text in fields.items():
        await tab.locator(f"#{name}").fill(text)


async def press(tab, name):
    await tab.get_by_role("button", name=name, exact=True).click()


async def test_a_session_is_started_with_files_and_a_mistake_loses_no_text(archive, tab):
    picture = {"name": "dot.png", "mimeType": "image/png", "buffer": PICTURE.data}
    await tab.goto(f"{archive.url}/sessions")
    await tab.get_by_role("link", name="Start a session").click()
    await tab.get_by_label("Agent", exact=True).select_option("talker")
    await tab.get_by_text("Id, purpose, goal").click()
    await fill(tab, message="Look.", owner="acme", usd="1,5", steps="none", facts="zip=00501", grants="leaf")
    await tab.get_by_label("Files").set_input_files(picture)
    await press(tab, "Start")
    async for _ in on_each_screen(tab):
        await expect(tab.get_by_label("Dollars")).to_have_attribute("aria-invalid", "true")
        await expect(tab.get_by_label("Message to the agent")).to_have_value("Look.")
        await expect(tab.get_by_text("Choose them again")).to_be_visible()
    session = archive.stage.session(await tab.get_by_label("Session's id").input_value())
    await fill(tab, usd="$1.50")
    await tab.get_by_label("Files").set_input_files(picture)
    await press(tab, "Start")
    await expect(tab.get_by_alt_text("Open image 1")).to_be_attached()

    status, [started] = session.result(), events(session, "start")
    assert (status.agent, status.owner, status.limits.usd, status.limits.steps) == ("talker", "acme", 1.5, None)
    boundary = started.opening.brief.boundary
    assert (started.by, boundary.facts, boundary.grants[0].tool) == ("operator", {"zip": "00501"}, "leaf")


async def test_a_session_is_rewound_and_then_forked_before_its_next_step(archive, tab):
    session = archive.start("talker", keep_open=True)
    session.idle()
    session.send("<abandoned>")
    session.idle(turns=2)
    await tab.goto(archive.url + session_path(session.id))
    await tab.get_by_role("link", name="Rewind…").click()
    await fill(tab, checkpoint="7")
    await press(tab, "Rewind")
    async for _ in on_each_screen(tab):
        await expect(tab.get_by_role("alert")).to_contain_text("they run from 0 to 2")
    await fill(tab, checkpoint="1")
    await press(tab, "Rewind")
    await expect(tab.locator("#timeline")).to_contain_text("Rewound to checkpoint 1")

    session.send("<instead>")
    await tab.get_by_role("link", name="Fork from before step 3").click()
    await fill(tab, usd="0.75")
    async for _ in on_each_screen(tab):
        await tab.get_by_label("Keep open").check()
    fork = archive.stage.session(await tab.get_by_label("New session's id").input_value())
    await press(tab, "Start the fork")
    await expect(tab.locator("#summary .badge")).to_have_text("idle")
    sent = str(events(fork, "start")[0].opening.messages)
    assert "<instead>" in sent and "<abandoned>" not in sent and fork.status().limits.usd == 0.75
    await tab.locator("dl > div", has_text="Forked from").get_by_role("link").click()
    await expect(tab.get_by_role("heading", level=1)).to_have_text(session.id)


async def test_grants_are_replaced_and_those_left_alone_keep_their_expiry(archive, tab):
    session = archive.start(
        "talker", keep_open=True, grants=[Grant(tool="leaf", arguments={"number": 1}, expires="1h")]
    )
    session.idle()
    await tab.goto(archive.url + session_path(session.id))
    await tab.get_by_role("link", name="Authorize…").click()
    kept = await tab.get_by_label("Grants").input_value()
    await fill(tab, grants=f"{kept}\n{{scan", purpose="An audit.")
    await press(tab, "Replace the grants")
    async for _ in on_each_screen(tab):
        await expect(tab.get_by_label("Grants")).to_have_attribute("aria-invalid", "true")
    await fill(tab, grants=f"{kept}\nscna")
    await press(tab, "Replace the grants")
    async for _ in on_each_screen(tab):
        await expect(tab.get_by_label("Grants")).to_have_accessible_description(re.compile("no tool 'scna'.* scan,"))
    await fill(tab, grants=f"{kept}\nscan")
    await press(tab, "Replace the grants")
    await expect(tab.locator("#timeline")).to_contain_text("Grants replaced by operator")
    [change], [before] = events(session, "authorize"), events(session, "start")[0].opening.brief.boundary.grants
    assert (change.tools, change.purpose) == (["leaf", "scan"], "An audit.")
    assert (change.grants[0].arguments, change.grants[0].expires_at) == (before.arguments, before.expires_at)


def test_authorizing_says_whose_tools_the_grants_also_cover(archive):
    recorded(archive.stage, lead := archive.start("lead"), "reply")
    with archive.client("operator") as client:
        assert "name their tools too: quick, middle, talker." in client.get(f"{session_path(lead.id)}/authorize").text


def test_the_api_takes_a_spare_grant_but_none_that_limits_a_built_in(archive):
    session = archive.start("talker", keep_open=True, grants=[{"tool": "retired"}])
    session.idle()
    with archive.client("operator") as client:
        path = f"/api{session_path(session.id)}/authorize"
        kept, new = (client.post(path, json={"grants": [{"tool": name}]}) for name in ("retired", "leef"))
        started = client.post("/api/sessions", json={"agent": "talker", "message": "Hi.", "grants": [{"tool": "leef"}]})
        limiting = client.post(path, json={"grants": [{"tool": "wait", "arguments": {"seconds": 1}}]})
    assert [answer.status_code for answer in (kept, new, started, limiting)] == [200, 200, 201, 422]
    archive.stage.session(started.json()["id"]).result()


def test_a_grant_may_name_any_tool_that_its_agents_could_have():
    @tool
    def dig() -> None: ...

    def objection(name, **options):
        model = ScriptedModel(say("Done."))
        lead = Agent("lead", model, "Work.", subagents=[Agent("aide", model, "Work.", **options)])
        return App([lead]).objection_to_grants(lead, [Grant(tool=name)])

    assert objection("dig", tools=[dig]) is None
    assert objection("bash", workspace=Workspace()) is None
    assert objection("dig", tools=[Mcp("garden", url="http://127.0.0.1/mcp")]) is None
    assert "lead has no tool 'dig', nor has an agent that it passes work to" in objection("dig")


def test_a_grant_cannot_limit_a_built_in():
    app = App([lead := Agent("lead", ScriptedModel(say("Done.")), "Work.", workspace=Workspace())])
    assert "wait needs no grant" in app.objection_to_grants(lead, [Grant(tool="wait", arguments={"seconds": 1})])
    assert not app.objection_to_grants(lead, [Grant(tool="wait"), Grant(tool="bash", arguments={"command": "ls"})])


async def test_limits_are_changed_and_the_rest_stay(archive, tab):
    session = archive.start("talker", keep_open=True, limits=Limits(steps=7))
    session.idle()
    await tab.goto(archive.url + session_path(session.id))
    await tab.get_by_role("link", name="Limits…").click()
    await press(tab, "Set the limits")
    async for _ in on_each_screen(tab):
        await expect(tab.get_by_role("alert")).to_contain_text("Every field is empty")
    await fill(tab, usd="12")
    await press(tab, "Set the limits")
    await expect(tab.locator("#panels")).to_contain_text("of $12")
    assert session.status().limits.steps == 7


def test_each_form_may_be_sent_twice(archive):
    name = f"twice-{archive.stage.sessions.task_queue}"
    path, session = session_path(name), archive.stage.session(name)
    with archive.client("operator") as client:

        def send_twice(path, **form):
            first, second = (client.post(path, data=form | {"token": "t"}) for _ in "12")
            assert (first.status_code, second.status_code) == (303, 303)
            return second.headers["location"]

        assert send_twice("/start", agent="talker", message="Go.", id=name, keep_open="on") == path
        session.idle()
        assert send_twice(f"{path}/fork", before="1", id=f"{name}-fork") == f"{path}-fork"
        assert client.post(f"{path}/fork", data={"at": "1", "id": f"{name}-fork", "token": "t"}).status_code == 409
        send_twice(f"{path}/authorize", grants="none")
        send_twice(f"{path}/rewind", checkpoint="0")
    recorded(archive.stage, session, "window")
    assert len(events(session, "authorize")) == len(events(session, "operation")) == 1


def test_only_the_limits_that_were_filled_in_are_given():
    given = session_fields.limits({"usd": "None", "steps": " 1,000 ", "tokens": "200k", "time": "", "on_limit": "ask"})
    assert given.model_dump() == Limits(usd=None, steps=1_000, tokens=200_000, on_limit="ask").model_dump()
    assert session_fields.limits({"usd": " "}) is None


@pytest.mark.parametrize(
    ("name", "text"), [("usd", "-1"), ("usd", "1,250"), ("steps", "1.5"), ("tokens", "1_20"), ("time", "soon")]
)
def test_an_unclear_limit_is_refused_by_name(name, text):
    with pytest.raises(Invalid) as refusal:
        session_fields.limits(form := {"usd": "2", name: text})
    assert list(session_fields.refusal(refusal.value, form)["wrong"]) == [name]


def test_the_field_at_fault_is_marked_whichever_layer_refuses_it(archive):
    session, start = archive.start("talker", keep_open=True), {"agent": "talker", "message": "Go.", "owner": "acme"}
    session.idle()
    path = session_path(session.id)
    with archive.client("operator") as client:
        for address, form, field in [
            ("/start", start | {"message": ""}, "message"),
            ("/start", start | {"goal": "x" * 20_000}, "goal"),
            ("/start", start | {"grants": '{"tol": "leaf"}'}, "grants"),
            ("/start", start | {"grants": "leef"}, "grants"),
            (f"{path}/fork", {"at": "99"}, "at"),
            (f"{path}/fork", {"before": "99"}, "before"),
            (f"{path}/rewind", {"checkpoint": "99"}, "checkpoint"),
            (f"{path}/authorize", {"grants": "leaf", "purpose": "x" * 20_000}, "purpose"),
            ("/start", start | {"id": session.id}, "id"),
        ]:
            page = client.post(address, data=form).text
            assert re.findall(r'name="(\w+)"[^>]*aria-invalid', page) == [field]
    assert f'<a href="{path}">See that session</a>' in page


async def test_a_message_takes_files(archive, tab):
    session = archive.start("talker", keep_open=True)
    session.idle()
    await tab.goto(archive.url + session_path(session.id))
    await fill(tab, text="And this.")
    await tab.get_by_label("Files").set_input_files({"name": "a.bin", "mimeType": "", "buffer": bytes(range(256))})
    await press(tab, "Send")
    async for _ in on_each_screen(tab):
        await expect(tab.locator("#send")).to_contain_text(re.compile("Not sent.*a.bin.*Choose them again", re.S))
    await tab.get_by_label("Files").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": PICTURE.data})
    await press(tab, "Send")
    await expect(tab.locator(".message", has_text="And this.").get_by_alt_text("Open image 1")).to_be_attached()


@pytest.mark.parametrize("name", ["facts", "grants"])
def test_a_list_that_is_longer_than_any_session_takes_is_refused_unparsed(name):
    with pytest.raises(Invalid, match=f"{name}: It is over 1,000,000 characters"):
        getattr(session_fields, name)({name: "a " * 600_000})
