"""What a session's page and the list show, in a browser."""

import re
import uuid

import pytest
from playwright.async_api import expect

from sojourn.sessions.wording import dollars
from sojourn.web.addresses import request_path, session_path
from tests.relay import relayed
from tests.sessions.support import events, eventually, recorded
from tests.web.archive import COSTLY_STEP, PDF, PICTURE, REVERSING, archive, on_each_screen, tab  # noqa: F401
from tests.web.office import api

# ruff: noqa: F811


def address(archive, session):
    return archive.url + session_path(session.id)


@pytest.fixture(scope="module")
def long(archive):
    """It has been compacted twice."""
    session = archive.start("reader", keep_open=True)
    session.idle()
    for compactions in (1, 2):
        archive.stage.run(archive.stage.sessions.compact(session.id))
        session.send("More.")
        assert session.idle(turns=compactions + 1).compactions == compactions
    return session


async def test_a_sampled_plot_has_the_true_peak(archive, long, tab, monkeypatch):
    monkeypatch.setattr("sojourn.web.session_reader.SAMPLES", 2)
    replies = events(long, "reply")
    await tab.goto(address(archive, long))
    async for _ in on_each_screen(tab):
        plot = tab.get_by_role("figure")
        await expect(plot).to_contain_text("a sample")
        await expect(plot).to_contain_text(f"peak {dollars(replies[COSTLY_STEP - 1].spend.usd)}")
        await expect(plot).to_contain_text(f"peak {max(reply.context_tokens for reply in replies):,} tokens")


async def test_there_is_a_way_to_any_step_and_any_compaction(archive, long, tab, monkeypatch):
    monkeypatch.setattr("sojourn.web.pages.sessions.ENTRIES_PER_PAGE", 5)
    first, second = [entry.position for entry in long.entries() if entry.event.kind == "summary"]

    async def go(to, number):
        await tab.get_by_label("Go to").select_option(to)
        await tab.get_by_label("Number").fill(str(number))
        await tab.get_by_role("button", name="Go").click()

    await tab.goto(address(archive, long))
    async for _ in on_each_screen(tab):
        await go("step", 3)
        await expect(tab.get_by_role("heading", name="Step 3", exact=True)).to_be_in_viewport()
        await go("compaction", 1)
        await expect(tab.locator(f"#entry-{first}:target")).to_be_in_viewport()
    await tab.get_by_role("link", name="2 compactions").click()
    await expect(tab.locator(f"#entry-{second}:target")).to_contain_text("Compacted")
    await go("compaction", 3)
    await expect(tab.get_by_role("alert")).to_contain_text("has no compaction 3; it has had 2")
    with archive.client("operator") as client:
        assert client.get(f"{api(long)}/transcript?compaction=1").json()["items"][0]["position"] == first


async def test_a_parent_leads_to_the_request_that_blocks_it_and_counts_only_subagents(archive, tab, monkeypatch):
    monkeypatch.setattr("sojourn.web.pages.sessions.CLOSED_SUBAGENTS", 1)
    lead = archive.start("lead")
    await tab.goto(address(archive, lead))

    async def asked():
        return [request async for request in archive.stage.sessions.inbox() if request.root == lead.id]

    [request] = eventually(archive.stage, asked)
    card = tab.locator("section", has=tab.get_by_role("heading", name="Subagents 3"))
    async for _ in on_each_screen(tab):
        await expect(tab.locator("#needs")).to_contain_text("Its subagent shredder waits: Run shred?")
        await expect(card.locator(".badge")).to_have_text(["its subagent waits", "done"])
        await expect(card).to_contain_text("And 1 more that closed.")
    await expect(tab.get_by_role("link", name="Decide")).to_have_attribute(
        "href", request_path(request.session, request.id)
    )
    await card.get_by_role("link", name="middle").click()
    async for _ in on_each_screen(tab):
        await expect(tab.locator(".family .badge")).to_have_text("waiting")
    await tab.goto(address(archive, lead))
    with archive.client("operator") as client:
        below = client.get(f"{api(lead)}/subagents").json()
    assert (below["total"], [each["id"] for each in below["open"][0]["requests"]]) == (3, [request.id])
    archive.stage.session(request.session).approve(request)
    archive.stage.session(lead.result().successor).result()
    await tab.reload()
    await expect(card).to_contain_text("And 2 more that closed.")
    await expect(tab.get_by_role("link", name="Decide")).to_have_count(0)


async def test_an_overloaded_model_is_named(archive, tab):
    session = archive.start("crowded")
    await tab.goto(address(archive, session))
    async for _ in on_each_screen(tab):
        await expect(tab.locator("#needs")).to_contain_text(re.compile("will be tried again.*Overloaded"))
    archive.stage.run(archive.stage.sessions.stop(session.id))
    await expect(tab.locator("#needs")).not_to_contain_text("tried again")


async def test_a_stop_during_a_read_is_shown_as_that(archive, tab):
    session = archive.start("listener")
    assert archive.listening.wait(60)
    await tab.goto(address(archive, session))
    await tab.get_by_text("Stop…").click()
    await tab.get_by_role("button", name="Stop the session").click()
    async for _ in on_each_screen(tab):
        await expect(tab.locator("#timeline")).to_contain_text("listen was cut off by the session's end")
        await expect(tab.locator(".item.call")).to_contain_text("This call was cut off before it gave a result.")


async def test_a_message_that_is_too_late_for_a_handoff_is_kept_and_the_successor_named(archive, tab):
    session = archive.start("greeter")
    await tab.goto(address(archive, session))
    await tab.get_by_label("Message to the agent").fill("One more thing.")
    archive.greet.set()
    successor = session.result().successor
    await tab.get_by_role("button", name="Send").click()
    async for _ in on_each_screen(tab):
        await expect(tab.get_by_role("alert")).to_contain_text(f"send this to its successor, {successor}")
        await expect(tab.get_by_label("Message to the agent")).to_have_value("One more thing.")


async def test_an_unknown_address_is_a_page_for_a_person_and_json_for_a_program(archive, tab):
    assert (await tab.goto(f"{archive.url}/no/such/thing")).status == 404
    async for _ in on_each_screen(tab):
        await expect(tab.get_by_role("heading", name="Not found")).to_be_visible()
        await expect(tab.get_by_role("link", name="Go to the inbox")).to_be_visible()
    with archive.client("operator") as client:
        assert "/api/openapi.json lists the routes" in client.get("/api/no/such/thing").json()["detail"]


async def test_a_message_is_in_sight_at_once_during_a_slow_call(archive, tab):
    session = archive.start("digger")
    assert archive.begun.wait(60)
    await tab.goto(address(archive, session))
    texts = iter(["From a phone.", "From a desk."])
    async for _ in on_each_screen(tab):
        await tab.get_by_label("Message to the agent").fill(text := next(texts))
        await tab.get_by_role("button", name="Send").click()
        await expect(tab.locator(".item", has_text=text)).to_be_in_viewport()
    with archive.client("operator") as client:
        ahead = client.get(f"{api(session)}/transcript").json()["ahead"]
    assert [item["text"] for item in ahead] == ["From a phone.", "From a desk."]
    archive.go_on.set()
    await expect(tab.locator("#timeline")).to_contain_text(re.compile("Dug.*phone.*desk.*Finished", re.S))
    await expect(tab.locator(".item.message")).to_have_count(2)


async def test_files_open_safely_long_text_folds_and_no_text_is_reversed(archive, tab):
    said = f"{REVERSING} " + "word " * 70_000
    options = {"purpose": REVERSING, "facts": {"note": REVERSING}, "owner": REVERSING, "by": REVERSING}
    session = archive.stage.session(archive.stage.run(archive.stage.sessions.start("scanner", said, **options)))
    session.result()
    await tab.goto(address(archive, session))
    async for _ in on_each_screen(tab):
        await expect(tab.locator("#entry-0 summary")).to_contain_text(f"{len(said):,} characters")
        assert await tab.evaluate("document.documentElement.scrollHeight") < 4_000
        await tab.get_by_alt_text("Open image 1").scroll_into_view_if_needed()
        await expect(tab.get_by_alt_text("Open image 1")).to_have_js_property("naturalWidth", 64)
    await expect(tab.locator(".reply strong")).to_have_text("Seen")
    shown = await tab.locator("main").text_content()
    assert "\u202e" not in shown and shown.count("pay U+202E0001 back") == 7

    with archive.client("operator") as client:
        links = await tab.locator("#timeline a[href*='/transcript/']").all()
        text, picture, pdf = [client.get(await link.get_attribute("href")) for link in links]
        [withheld] = [entry.position for entry in session.entries() if getattr(entry.event, "private", None)]
        assert client.get(f"{api(session)}/transcript/{withheld}/attachments/1").status_code == 404
    assert (text.text, picture.content, pdf.content) == (said, PICTURE.data, PDF.data)
    assert picture.headers["content-type"] == "image/png" and picture.headers["x-content-type-options"] == "nosniff"
    for download in (text, pdf):
        assert download.headers["content-type"] == "application/octet-stream"
        assert download.headers["content-disposition"].startswith("attachment")


async def test_a_thread_is_whole_and_its_page_goes_on_with_it(archive, tab):
    name = f"thread-{uuid.uuid4().hex}"

    def carry_on(text):
        archive.stage.run(archive.stage.sessions.start("talker", text, id=name, if_closed="continue"))
        archive.stage.session(name).result()

    carry_on("One.")
    carry_on("Two.")
    await tab.goto(archive.url + session_path(name))
    await expect(tab.get_by_role("link", name="Fork from before")).to_have_count(1)
    carry_on("Three.")
    async for _ in on_each_screen(tab):
        await expect(tab.locator(".item.start .text")).to_have_text(["One.", "Two.", "Three."])
        await expect(tab.locator("#summary")).to_contain_text("the latest of 3 sessions in this thread")
        await expect(tab.get_by_role("link", name="Fork from before")).to_have_count(1)


async def test_the_list_is_searched_by_id_and_a_full_last_page_is_the_last(archive, tab, monkeypatch):
    monkeypatch.setattr("sojourn.web.pages.sessions.SESSIONS_PER_PAGE", 2)
    start, sessions = uuid.uuid4().hex, archive.stage.sessions
    for name in ("a", "b", "it's", "it's 100%"):
        archive.start("talker", id=f"{start}-{name}").result()

    async def indexed():
        return len([status async for status in sessions.list(id=start, state="closed")]) == 4

    eventually(archive.stage, indexed)
    await tab.goto(f"{archive.url}/sessions")
    async for _ in on_each_screen(tab):
        await tab.get_by_label("Id", exact=True).fill(start)
        await tab.get_by_role("button", name="Filter").click()
        await tab.get_by_role("link", name="More sessions").click()
        await expect(tab.locator("tbody th")).to_have_text([f"{start}-b", f"{start}-a"])
        await expect(tab.get_by_role("link", name="More sessions")).to_have_count(0)
    assert [status.id for status in archive.stage.run(sessions.page(id=f"{start}-it's 1")).items] == [
        f"{start}-it's 100%"
    ]


async def test_it_is_live_only_while_temporal_is_there(archive, long, tab, monkeypatch):
    monkeypatch.setattr("sojourn.sessions.updates.ASK_SECONDS", 0.2)
    sessions = archive.stage.sessions
    with archive.portal.wrap_async_context_manager(relayed(sessions)) as (relay, through_it):
        archive.service.state.sessions = through_it
        try:
            await tab.goto(address(archive, long))
            await expect(tab.locator("#connection")).to_contain_text("Live")
            archive.portal.call(relay.cut)
            async for _ in on_each_screen(tab):
                await expect(tab.locator("#connection")).to_contain_text("Connection lost")
            relay.is_cut = False
            await expect(tab.locator("#connection")).to_contain_text("Live")
        finally:
            archive.service.state.sessions = sessions


async def test_a_message_waits_for_a_worker_only_until_one_is_back(archive, tab):
    session = archive.start("talker", keep_open=True)
    session.idle()
    await tab.goto(address(archive, session))
    archive.stage.stop_worker()
    try:
        await tab.get_by_label("Message to the agent").fill("Anyone there?")
        await tab.get_by_role("button", name="Send").click()
        async for _ in on_each_screen(tab):
            await expect(tab.locator("#needs")).to_contain_text("No worker is answering")
            await expect(tab.locator("#ahead")).to_contain_text("Anyone there?")
    finally:
        archive.stage.serve(*archive.agents)
    recorded(archive.stage, session, "message")
    await expect(tab.locator("#timeline")).to_contain_text("Anyone there?")
    await expect(tab.locator("main")).not_to_contain_text("worker")
