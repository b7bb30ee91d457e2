"""Someone's rights are narrowed while they have a page open."""

from contextlib import contextmanager
from types import SimpleNamespace

from playwright.async_api import expect

from sojourn import Identity
from sojourn.web.addresses import session_path
from tests.web.office import page_of


@contextmanager
def serving_ann(office):
    ann = SimpleNamespace(identity=Identity("ann", groups=["finance"], operator=True))
    with office.serving(tokens="", identify=lambda request: ann.identity) as (_, url):
        yield ann, url


def test_a_form_that_is_no_longer_allowed_keeps_its_text(office):
    session, request = office.waiting()
    with serving_ann(office) as (ann, url), office.client(url=url) as browser:
        ann.identity = Identity("ann")
        for path, form in [
            (session_path(session.id), {"action": "message", "text": "A long thought."}),
            (page_of(request), {"action": "deny", "note": "A long thought."}),
        ]:
            response = browser.post(path, data=form)
            assert response.status_code == 403 and "A long thought." in response.text


async def test_an_open_page_says_that_it_is_no_longer_allowed(office, page):
    session, _ = office.waiting()
    with serving_ann(office) as (ann, url):
        await page.goto(url + session_path(session.id))
        await expect(page.locator("#connection")).to_have_text("Live")
        await page.locator("textarea#text").fill("A long thought.")

        ann.identity = Identity("ann", role="approver")
        await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # She comes back to the tab.

        await expect(page.locator("#connection, #refusal")).to_contain_text("ann is an approver")
        await expect(page.locator("textarea")).to_have_value("A long thought.")
