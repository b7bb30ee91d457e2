import json
import threading
import time
from types import SimpleNamespace

import pytest
from starlette.testclient import TestClient

from sojourn import Identity, SojournError
from sojourn.agent.app import App
from sojourn.web import authentication, tokens
from sojourn.web.service import create_service
from tests.web.office import CONFIGURED, TOKENS, decisions, page_of

TOKEN = "s3cret-" * 4


def test_a_cookie_hides_its_token_and_works_at_any_copy_that_has_the_token(office):
    with office.client() as browser:
        response = browser.post("/sign-in", data={"token": f" {TOKENS['clerk']}\n"})
        cookie = response.headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie and TOKENS["clerk"] not in cookie
        with office.serving() as (_, copy):
            assert browser.get(f"{copy}/api/inbox").status_code == 200
        with office.serving(tokens=CONFIGURED.replace(TOKENS["clerk"], TOKEN)) as (_, copy):
            assert browser.get(f"{copy}/api/inbox").status_code == 401
        browser.post("/sign-out")
        assert browser.get("/api/inbox").status_code == 401


def test_a_cookie_works_at_a_copy_whose_clock_is_a_little_behind(monkeypatch):
    known = tokens.Tokens({TOKEN: (ann := Identity("Ann"))})
    cookie, earlier = known.cookie_for(TOKEN), time.time() - 2
    monkeypatch.setattr(time, "time", lambda: earlier)
    assert known.signed_in(cookie) == ann


def test_a_redirect_keeps_to_tls_behind_a_proxy_that_ends_it(office):
    service = create_service(App(office.agents), office.stage.sessions)
    response = TestClient(service).get("/api/inbox/", headers={"X-Forwarded-Proto": "https"}, follow_redirects=False)
    assert response.headers["location"] == "https://testserver/api/inbox"


def test_a_cookie_is_secure_behind_a_proxy_that_ends_tls(office):
    headers = {"Origin": "https://desk.example", "Sec-Fetch-Site": "same-origin"}
    with office.client() as browser:
        assert (
            "Secure" in browser.post("/sign-in", data={"token": TOKENS["clerk"]}, headers=headers).headers["set-cookie"]
        )


def test_signing_in_leads_only_to_this_site(office):
    elsewhere = ["//a.example", "https://a.example", "/\\a.example", "/\t/a.example", "a.example", "/\r\nX: y"]
    with office.client() as browser:
        for then, expected in [("/sessions?state=idle", "/sessions?state=idle"), *((path, "/") for path in elsewhere)]:
            assert (
                browser.post("/sign-in", data={"token": TOKENS["clerk"], "then": then}).headers["location"] == expected
            )


def test_a_wrong_token_a_token_in_a_link_and_a_huge_form_sign_nobody_in(office):
    with office.client() as browser:
        assert browser.post("/sign-in", data={"token": "wröng"}).status_code == 401
        assert browser.get("/sign-in", params={"token": TOKENS["clerk"]}).status_code == 401
        assert browser.post("/sign-in", data={"token": "x" * 300_000}).status_code == 413
        assert browser.get("/", headers={"Cookie": "sojourn=\xe9.\xe9.\xe9".encode("latin-1")}).status_code == 401
        assert not browser.cookies


def test_the_dev_link_signs_in_someone_who_may_do_everything_but_only_at_this_machines_address(office):
    session, request = office.waiting()
    with office.serving(tokens="", dev=True) as (service, url), office.client(url=url) as browser:
        assert browser.get("/").status_code == 401
        assert browser.get(service.state.sign_in_path, headers={"Host": "rebound.example"}).status_code == 403
        assert browser.get(service.state.sign_in_path, follow_redirects=True).status_code == 200
        assert browser.post(page_of(request), data={"action": "deny"}).status_code == 303
    assert [decision.ruling for decision in decisions(session)] == ["denied"]


def test_only_dev_insists_on_localhost(office):
    with office.client("operator") as client:
        assert client.get("/api/inbox", headers={"Host": "sojourn.example"}).status_code == 200


def test_tokens_are_read_from_a_file(monkeypatch, tmp_path):
    (tmp_path / "tokens.json").write_text(json.dumps({TOKEN: {"name": "clerk", "owners": "acme"}}), "utf-8-sig")
    monkeypatch.setenv("SOJOURN_TOKENS", str(tmp_path / "tokens.json"))
    clerk = tokens.configured()[TOKEN]
    assert [clerk.sees(owner) for owner in ("acme", "a", None)] == [True, False, False]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ('{"s3cret": {"name": "clerk"}}', "at least 24"),
        (TOKEN, "neither JSON nor a readable"),
        (f'{{"{TOKEN}": ', "cannot be read as JSON"),
        (f'["{TOKEN}"]', "one JSON object"),
        (f'{{"clerk": "{TOKEN}"}}', "needs a name"),
        (f'{{"{TOKEN}": {{"name": "clerk", "owner": "acme"}}}}', "takes no fields but"),
        (f'{{"{TOKEN}": {{"name": "clerk", "operator": "false"}}}}', "true or false"),
        (f'{{"{TOKEN}": {{"name": " "}}}}', "name must be text"),
        (f'{{"{TOKEN}": {{"name": "a"}}, "{TOKEN}": {{"name": "b"}}}}', "given twice"),
    ],
)
def test_a_mistake_in_the_tokens_is_refused_without_repeating_one(monkeypatch, given, said):
    monkeypatch.setenv("SOJOURN_TOKENS", given)
    with pytest.raises(SojournError, match=said) as refusal:
        tokens.configured()
    assert "s3cret" not in str(refusal.value)


def test_a_client_whose_token_was_replaced_is_told_that_it_is_not_known(office):
    rotated = CONFIGURED.replace(TOKENS["clerk"], "the-next-token-of-the-clerk")
    with office.serving(tokens=rotated) as (_, url), office.client("clerk", url) as old, office.client(url=url) as none:
        response = old.get("/api/inbox")
        assert response.status_code == 401 and "token is not known here" in response.json()["detail"]
        assert TOKENS["clerk"] not in response.text
        assert none.get("/api/inbox").json()["detail"].startswith("Sign in with a token")


def test_an_identify_that_hangs_is_cut_off_and_a_form_is_kept(office, monkeypatch, caplog):
    monkeypatch.setattr(authentication, "IDENTIFY_SECONDS", 0.2)
    directory = threading.Event()
    module = SimpleNamespace(identify=lambda request: directory.wait(60))
    with office.serving(module=module) as (_, url), office.client(url=url) as client:
        try:
            response = client.get("/api/inbox", timeout=30)
            assert response.status_code == 503 and "sign-in could not be checked" in response.json()["detail"]
            assert "identify() took over" in caplog.text

            form = client.post("/sessions/any", data={"action": "message", "text": "A long thought."})
            assert form.status_code == 503 and "A long thought." in form.text and "Send it again" in form.text
            assert client.get("/", headers={"Authorization": f"Bearer {TOKENS['clerk']}"}).status_code == 200
        finally:
            directory.set()
