from decimal import Decimal

from playwright.async_api import expect

from sojourn.web import link
from sojourn.web.addresses import session_path
from tests.browser import in_new_tab
from tests.web.office import CARD_NUMBER, HOSTILE, LONG_REPLY, REFUND, TOKENS, api, decisions


async def visit(page, url, name):
    """Signing in leads on to the page that was asked for."""
    await page.goto(url)
    await page.get_by_label("Token").fill(TOKENS[name])
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def button(page, name):
    return page.get_by_role("button", name=name)


async def test_a_clerk_approves_from_the_inbox_by_keyboard(office, page):
    session, request = office.waiting()
    office.listed(request)
    await visit(page, office.url, "clerk")
    card = page.get_by_role("article").filter(has_text=session.id)
    for shown in ("Run refund?", "Over 100.", "250", "BrokenU+202E lid", "C-7", "expires in"):
        await expect(card).to_contain_text(shown)
    await card.get_by_label("Note").focus()
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Approved by clerk")
    assert [(decision.by, decision.arguments) for decision in decisions(session)] == [("clerk", None)]


async def test_a_clerk_edits_on_a_phone_without_javascript_and_loses_nothing_to_a_mistake(office, browser):
    session, request = office.waiting()
    async with await browser.new_context(java_script_enabled=False, viewport={"width": 360, "height": 740}) as phone:
        page = await phone.new_page()
        await visit(page, link(office.url, request), "clerk")
        await page.get_by_role("button", name="Edit first").click()
        await page.get_by_label("order_id").fill("007")
        await page.get_by_label("amount").fill("1,5")
        await page.get_by_label("notify").select_option("No")
        await button(page, "Approve and run it with these values").click()
        await expect(page.get_by_label("amount")).to_have_accessible_description(
            "1,5 is not a number. Write one such as 1250 or 1,250.50, with a point for decimals and no unit."
        )
        await expect(page.get_by_label("order_id")).to_have_value("007")
        assert await page.evaluate("document.documentElement.scrollWidth") == 360
        await page.get_by_label("amount").fill("1,200.50")
        await button(page, "Approve and run it with these values").click()
        await expect(page.get_by_role("heading", level=1)).to_have_text("Approved by clerk")
    [decision] = decisions(session)
    assert decision.arguments == REFUND | {"order_id": "007", "amount": 1200.5, "notify": False}
    assert office.paid["007"] == {"amount": Decimal("1200.5"), "notify": False, "memo": REFUND["memo"], "lines": [1, 2]}


async def test_a_clerk_denies_and_the_link_then_says_so(office, page):
    session, request = office.waiting(id="denied/../#1?")
    await visit(page, link(office.url, request), "clerk")
    await page.get_by_label("Note").fill("Out of warranty.")
    await button(page, "Deny").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Denied by clerk")
    assert [(decision.ruling, decision.note) for decision in decisions(session)] == [("denied", "Out of warranty.")]
    page = await in_new_tab(page, link(office.url, request))
    await expect(page.get_by_role("article")).to_contain_text("Out of warranty.")


async def test_a_live_session_unfolds_and_script_in_it_stays_text(office, page):
    session = office.start("slow")
    await visit(page, office.url + session_path(session.id), "operator")
    await expect(page.locator("#connection")).to_contain_text("Live")
    await page.get_by_label("Message to the agent").fill("half a thought")
    office.go_on.set()
    await expect(page.locator("#draft")).to_contain_text("word0")
    await expect(page.locator("#summary .badge")).to_have_text("done")
    await expect(page.locator("#draft")).to_be_hidden()
    await expect(page.get_by_label("Message to the agent")).to_have_value("half a thought")
    await expect(page.get_by_role("img", name="Cost by step").locator("rect")).to_have_count(3)

    live = await page.locator("#timeline").inner_text()
    await page.reload()
    assert await page.locator("#timeline").inner_text() == live
    assert HOSTILE in live and LONG_REPLY in live and CARD_NUMBER not in await page.content()
    assert await page.locator("main :is(script, img)").count() == 0
    assert await page.title() == f"{session.id} · Sojourn"


async def test_an_operator_pauses_sends_stops_and_forks(office, page):
    session = office.start("reader", keep_open=True)
    session.idle()
    await visit(page, office.url + session_path(session.id), "operator")
    await expect(page.get_by_role("link", name="Open in Temporal")).to_have_attribute(
        "href", f"http://temporal.example/namespaces/default/workflows/{session.id}"
    )
    await button(page, "Pause").click()
    await button(page, "Resume").click()
    await expect(button(page, "Pause")).to_be_visible()
    await page.get_by_label("Message to the agent").fill("Once more.")
    await button(page, "Send").click()
    await expect(page.locator("#timeline")).to_contain_text("Again.")
    await page.get_by_text("Stop…").click()
    await button(page, "Stop the session").click()
    await expect(page.locator("#summary .badge")).to_have_text("stopped")
    await page.get_by_role("link", name="Fork from before step 2").click()
    await page.get_by_label("New session's id").fill("forked-in-a-browser")
    await button(page, "Start the fork").click()
    await expect(page.locator("#summary .badge")).to_have_text("done")
    assert office.stage.session("forked-in-a-browser").entries()[0].event.origin.checkpoint == 1


async def test_one_person_approves_on_the_page_and_another_by_the_api(office, page, clerk, operator):
    session, request = office.waiting("treasury", by="Operator")
    await visit(page, link(office.url, request), "bystander")
    await button(page, "Add my approval").click()
    for shown in ("1 of 2 approvals", "Approved by bystander.", "You have approved this"):
        await expect(page.get_by_role("article")).to_contain_text(shown)
    await expect(page.get_by_role("button", name="approv")).to_have_count(0)
    refused = operator.post(f"{api(session)}/approve", json={"id": request.id})
    assert refused.status_code == 409 and "operator started this session" in refused.text
    assert clerk.post(f"{api(session)}/approve", json={"id": request.id}).is_success
    assert [decision.by for decision in decisions(session)] == ["bystander", "clerk"]
    await page.reload()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Approved by bystander and clerk")
