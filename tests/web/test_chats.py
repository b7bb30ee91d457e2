"""A user's conversation, through the API and on the chat page."""

import json
import re
from unittest.mock import AsyncMock

import pytest
from playwright.async_api import expect

from sojourn import Unavailable
from sojourn.core.events import Judged
from sojourn.sessions.conversation import Conversation
from sojourn.sessions.thread import Thread
from tests.browser import new_page
from tests.sessions.support import events, eventually
from tests.web.archive import PICTURE, SCREENS, on_each_screen
from tests.web.office import HOSTILE, LONG_REPLY, api
from tests.web.shop import ACCOUNT, MARGIN, QUESTION, SHOP_TOKENS, shop, user  # noqa: F401

# ruff: noqa: F811


def said(user, session, part="items"):
    return [(item["kind"], item["text"]) for item in user.get(f"{api(session)}/transcript").json()[part]]


def streamed(lines):
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]


def test_a_message_continues_a_finished_chat_and_a_repeat_counts_once(shop, user):
    session = shop.chat("echo")
    session.result()
    for _ in range(2):
        for _ in range(2):
            assert user.post(f"{api(session)}/message", json={"text": "More.", "token": "t-1"}).is_success
        session.result()
    whole = [("start", QUESTION), ("reply", "First answer."), ("start", "More."), ("reply", "Second answer.")]
    assert said(user, session) == whole
    first = user.get(f"{api(session)}/transcript", params={"size": 3}).json()
    rest = user.get(f"{api(session)}/transcript", params={"after": first["next"]}).json()
    assert [(item["kind"], item["text"]) for item in first["items"] + rest["items"]] == whole


def test_a_message_that_reports_an_outage_was_not_delivered(shop, user, monkeypatch):
    session = shop.chat("echo")
    ended = session.result()
    monkeypatch.setattr("sojourn.web.chats.is_polled", AsyncMock(side_effect=Unavailable("Temporal is down.")))
    assert user.post(f"{api(session)}/message", json={"text": "More."}).status_code == 503
    assert session.result().run == ended.run


def test_a_message_does_not_get_round_a_limit_or_a_stop(shop, user):
    limited, stopped = shop.chat("limited"), shop.chat("desk")
    stopped.pending(2)
    assert user.post(f"{api(stopped)}/stop").is_success
    for session, reason in [(limited, "steps"), (stopped, "stopped")]:
        assert session.result().stop_reason == reason
        refused = user.post(f"{api(session)}/message", json={"text": "Go on."})
        assert (refused.status_code, refused.json()["detail"]) == (409, "This conversation has ended; start a new one.")


def test_a_repeat_counts_once_though_a_later_session_of_the_chat_is_open(shop, user):
    session = shop.chat("buyer")
    for text in ("More.", "Buy it.", "More."):
        session.until(lambda status: status.state != "running")
        assert user.post(f"{api(session)}/message", json={"text": text, "token": "t-1"}).is_success
    session.approve(by="finance")
    session.result()
    assert [text for kind, text in said(user, session) if kind != "reply"] == [QUESTION, "More.", "Buy it."]


def test_a_message_that_is_blocked_does_not_end_the_chat(shop, user):
    session = shop.chat("guarded", MARGIN)
    assert session.result().stop_reason == "refused"
    assert user.post(f"{api(session)}/message", json={"text": QUESTION}).is_success
    session.result()
    assert said(user, session) == [("ignored", MARGIN), ("start", QUESTION), ("reply", "It is fair.")]


def test_a_chat_with_an_agent_that_was_taken_away_can_only_be_read(shop):
    session = shop.chat("echo")
    session.result()
    with shop.client("demoted") as demoted:
        assert said(demoted, session) == [("start", QUESTION), ("reply", "First answer.")]
        assert demoted.post(f"{api(session)}/message", json={"text": "More."}).status_code == 403
        assert "<textarea" not in demoted.get(f"/chat/{session.id}").text


def test_earlier_replies_stay_when_the_agent_gains_a_review(shop):
    session = shop.chat("echo")

    async def items():
        thread = await Thread.of(shop.stage.sessions, status)
        return (await Conversation(is_reviewed=True, is_checked=True).page(thread, 0, 10)).items

    status = session.result()
    assert [item.text for item in shop.stage.run(items())] == [QUESTION, "First answer."]


def test_the_list_copes_with_a_chat_that_has_no_words_or_was_erased(shop):
    sessions = shop.stage.sessions
    with shop.client("newcomer") as client:
        photo = client.post("/api/sessions", data={"agent": "echo"}, files={"files": ("lid.png", PICTURE.data)})
        wordless = shop.stage.session(photo.json()["id"])
        cut, erased = shop.chat("echo", name="newcomer"), shop.chat("echo", name="newcomer")
        first, _, _ = cut.result(), erased.result(), wordless.result()
        client.post(f"{api(cut)}/message", json={"text": "More."}).raise_for_status()
        cut.result()
        shop.stage.run(sessions.erase(cut.id, run=first.run, by="test"))
        shop.stage.run(sessions.erase(erased.id, by="test"))

        async def has_both():
            return {status.run async for status in sessions.list(owner="initech")} >= runs

        runs = {cut.status().run, wordless.status().run}
        eventually(shop.stage, has_both)
        listed = re.findall('href="/chat/(.*?)#send">(.*?)<', client.get("/").raise_for_status().text)
    assert dict(listed) == {cut.id: "More.", wordless.id: "echo"}


def test_a_reply_is_not_shown_until_its_review_accepts_it(shop, user):
    session = shop.chat("reviewed")
    with user.stream("GET", f"{api(session)}/events") as stream:
        [first] = session.pending()
        assert user.post(f"{api(session)}/message", json={"text": "Hello?"}).is_success
        assert user.get(api(session)).json()["reply"] is None
        session.deny(first, note="Never mention that.")
        session.until(lambda status: status.pending and status.pending[0].id != first.id)
        assert said(user, session) == [("start", QUESTION), ("message", "Hello?")]
        session.approve()
        texts = [each.get("text") or each.get("reply") for each in streamed(stream.iter_lines())]
    assert list(filter(None, texts)) == [QUESTION, "Hello?", "It is fair.", "It is fair."]


@pytest.mark.parametrize("agent", ["guarded", "judged"])
def test_what_a_hook_or_a_goal_turns_down_is_not_shown_even_as_a_draft(shop, user, agent):
    session = shop.chat(agent)
    assert MARGIN not in user.get(f"{api(session)}/events").text
    assert said(user, session) == [("start", QUESTION), ("reply", "It is fair.")]
    assert MARGIN in events(session, "reply")[0].text


@pytest.mark.parametrize(("is_reviewed", "passes"), [(False, True), (True, None)])
def test_a_reply_that_met_its_goal_has_passed_whatever_the_next_turn_does(is_reviewed, passes):
    met = Judged(purpose="goal", met=True, feedback="")
    assert Conversation(is_reviewed, is_checked=True, has_goal=True).passes(1, met) is passes


def test_the_draft_of_an_attempt_that_fails_is_withdrawn(shop, user):
    with user.stream("GET", f"{api(shop.chat('flaky'))}/events") as stream:
        updates = [each for each in streamed(stream.iter_lines()) if "position" in each]
    drafts = [each["text"] for each in updates if "kind" not in each]
    assert drafts[0].startswith("word0") and "" in drafts and updates[-1]["text"] == LONG_REPLY


def test_a_user_follows_a_handoff_and_never_sees_a_subagent(shop, user):
    session = shop.chat("front")
    successor = shop.stage.session(session.result().successor)
    successor.result()
    [subagent] = [shop.stage.session(result.child) for result in events(session, "call") if result.tool == "delegate"]
    assert user.get(api(subagent)).status_code == 404
    assert successor.id in user.post(f"{api(session)}/message", json={"text": "More."}).text
    assert user.post(f"{api(successor)}/message", json={"text": "More."}).is_success
    successor.result()
    assert said(user, successor) == [("reply", "First answer."), ("start", "More."), ("reply", "Second answer.")]
    assert (successor.status().limits.usd, successor.status().limits.steps) == (2, 9)
    assert f"goes on in {successor.id}; stop it there" in user.post(f"{api(session)}/stop", json={}).text


@pytest.mark.parametrize("agent", ["censor", "front"], ids=["blocked", "erased"])
def test_a_successor_with_nothing_to_carry_on_from_takes_no_message(shop, user, agent):
    successor = shop.stage.session(shop.chat(agent).result().successor)
    run = successor.result().run
    if agent == "front":
        shop.stage.run(shop.stage.sessions.erase(successor.id, by="privacy"))
    assert "has ended; start a new one" in user.post(f"{api(successor)}/message", json={"text": "Pay me."}).text
    page = user.post(f"/chat/{successor.id}", data={"action": "message", "text": "Pay me."}).text
    assert "has ended; start a new one" in page and "Pay me." in page
    assert [card.journal.run for card in shop.stage.run(shop.stage.sessions.cards.of(successor.id))] == [run]


@pytest.fixture
async def tab(browser, shop):
    """The user's, as on a phone."""
    async with new_page(browser) as page:
        await page.set_viewport_size(SCREENS["phone"])
        await page.goto(shop.url)
        await page.get_by_label("Token").fill(SHOP_TOKENS["user"])
        await page.keyboard.press("Enter")
        yield page


async def send(tab, text, agent=None):
    if agent:
        await tab.get_by_label("With").select_option(agent)
    await tab.get_by_label("Message").fill(text)
    await tab.get_by_role("button", name="Send").click()


async def test_a_user_chats_with_files_sees_the_reply_stream_and_stops(shop, tab):
    photo = {"name": "lid.png", "mimeType": "image/png", "buffer": PICTURE.data}
    note = {"name": "order.txt", "mimeType": "text/plain", "buffer": b"Order A-1"}
    await tab.get_by_label("Files").set_input_files([photo, note])
    await send(tab, "The lid is broken.", "typist")
    await expect(tab.locator("#connection")).to_contain_text("Live")
    shop.go_on.set()
    await expect(tab.locator("#draft")).to_contain_text("word0")
    await expect(tab.locator("#progress")).to_contain_text("answered")
    await expect(tab.locator("#progress")).to_be_in_viewport()
    await send(tab, "Refund it.")
    await expect(tab.locator("#progress")).to_contain_text("waiting")
    await expect(tab.locator("#progress")).to_be_in_viewport()
    async for _ in on_each_screen(tab):
        await expect(tab.locator(".said:visible")).to_contain_text(["The lid is broken.", LONG_REPLY, "Refund it."])
        await expect(tab.get_by_text("order.txt")).to_be_visible()
        await expect(tab.get_by_role("img", name="Open image 1")).to_have_js_property("naturalWidth", 64)
    assert ACCOUNT not in await tab.content() and "Order A-1" in shop.models["typist"].prompts[-1].text
    await tab.get_by_role("button", name="Stop").click()
    await expect(tab.locator("#progress")).to_contain_text("stopped")
    await expect(tab.get_by_label("Message")).to_have_count(0)

    session = tab.url.rpartition("/")[2].partition("#")[0]

    async def is_listed():
        return (await shop.stage.sessions.page(id=session)).items[1:]

    eventually(shop.stage, is_listed)
    await tab.get_by_role("link", name="Start a new chat").click()
    async for _ in on_each_screen(tab):
        await expect(tab.get_by_role("link", name="The lid is broken.")).to_be_visible()


async def test_a_user_is_told_that_a_message_is_saved_while_no_worker_runs(shop, tab):
    shop.stage.stop_worker()
    try:
        await send(tab, "Is anyone there?", "limited")
        async for _ in on_each_screen(tab):
            await expect(tab.locator("#progress")).to_contain_text("Your message is saved.")
    finally:
        shop.stage.serve(*shop.agents)
    await expect(tab.locator("#timeline")).to_contain_text("Is anyone there?")
    await expect(tab.locator("#progress")).to_contain_text("It reached its limit of steps.")


def test_a_chat_that_is_stopped_while_no_worker_runs_is_seen_to_have_ended(shop, user):
    (session := shop.chat("desk")).pending(2)
    shop.stage.stop_worker()
    try:
        page = user.post(f"/chat/{session.id}", data={"action": "stop"}, follow_redirects=True).text
        assert "It has been stopped" in page and "<textarea" not in page
        assert "has ended; start a new one" in user.post(f"{api(session)}/message", json={"text": "Wait."}).text
    finally:
        shop.stage.serve(*shop.agents)


async def test_a_file_that_is_refused_loses_no_text(tab):
    await tab.get_by_label("Files").set_input_files({"name": "lid.png", "mimeType": "image/png", "buffer": b"no"})
    await send(tab, "See the photo.", "echo")
    async for _ in on_each_screen(tab):
        await expect(tab.get_by_role("alert")).to_contain_text("'lid.png' ('image/png') is not a PNG image")
        await expect(tab.get_by_label("Message")).to_have_value("See the photo.")


def test_only_an_operator_is_told_what_a_workspace_would_take(shop):
    (done := shop.chat("echo")).result()
    (waiting := shop.chat("desk")).pending(2)
    for name, path, form in [
        ("user", "/api/sessions", {"agent": "echo", "message": "See."}),
        ("user", f"{api(done)}/message", {"text": "See."}),
        ("user", f"{api(waiting)}/message", {"text": "See."}),
        ("operator", f"{api(waiting)}/message", {"text": "See."}),
    ]:
        with shop.client(name) as client:
            refused = client.post(path, data=form, files={"files": ("lid.png", b"no", "image/png")})
        assert refused.status_code == 422 and "is not a PNG image" in refused.text
        assert ("workspace" in refused.text) == (name == "operator")


async def test_a_file_that_is_too_large_is_refused_before_it_is_sent(tab, tmp_path):
    with (video := tmp_path / "video.mp4").open("wb") as stream:
        stream.truncate(70 * 2**20)
    await expect(tab.get_by_label("Files")).to_be_visible()
    await tab.wait_for_load_state()
    for chosen, objection in [([video], "Choose up to 20 files, and 50 MB in all."), ([__file__], "")]:
        await tab.get_by_label("Files").set_input_files(chosen)
        await expect(tab.get_by_label("Files")).to_have_js_property("validationMessage", objection)


async def test_a_reply_is_markdown_that_runs_and_fetches_nothing(shop, tab):
    fetched = []
    tab.on("request", lambda request: fetched.append(request.url))
    await send(tab, QUESTION, "illustrator")
    reply = tab.locator("#timeline .markdown")
    async for _ in on_each_screen(tab):
        await expect(reply.locator("strong")).to_have_text("Shipped")
        await expect(reply.locator("ol")).to_have_css("list-style-type", "decimal")
        await expect(reply.get_by_role("link", name="map")).to_have_attribute("href", f"{shop.url}/{shop.picture}")
        await expect(reply).to_contain_text(HOSTILE.partition("<img")[0])
    assert await reply.locator("script, img").count() == 0 and not [url for url in fetched if shop.picture in url]


async def test_an_approver_decides_their_own_and_is_offered_nothing_else(shop, browser):
    session = shop.chat("desk")
    shop.listed(session.pending(2)[0])
    async with new_page(browser) as page:
        await page.set_extra_http_headers({"Authorization": f"Bearer {SHOP_TOKENS['approver']}"})
        await page.goto(shop.url)
        card = page.get_by_role("article").filter(has_text=session.id)
        async for _ in on_each_screen(page):
            await expect(card).to_contain_text(ACCOUNT)
            await expect(page.get_by_role("navigation", name="Main")).to_have_text("Inbox")
        await card.get_by_role("button", name="Approve").click()
        await expect(page.get_by_role("heading", level=1)).to_have_text("Approved by approver")


async def test_an_unknown_address_is_a_page_for_people_and_json_for_programs(shop, tab, user):
    await expect(tab.get_by_role("heading", name="New chat")).to_be_visible()
    assert (await tab.goto(f"{shop.url}/nowhere")).status == 404
    async for _ in on_each_screen(tab):
        await expect(tab.get_by_role("heading", level=1)).to_have_text("Not found")
        await expect(tab.get_by_role("link", name="Go to your chats")).to_be_visible()
    for response, status in [(user.get("/api/nowhere"), 404), (user.put("/api/sessions"), 405)]:
        assert response.status_code == status and "/api/openapi.json lists the routes" in response.json()["detail"]
