"""Requests arrive by webhook, twice over and with no worker running, and each is still filed once."""

import asyncio
import base64
import json
import os
import secrets
import sys
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from rig import POLL_SECONDS, Rig, check, run, show, tell
from standardwebhooks import Webhook

from sojourn.triggers.schedules import Schedules

SECRET = f"whsec_{base64.b64encode(secrets.token_bytes(24)).decode()}"
FIRST = {"client": "acme", "text": "Could you check our lease before we renew it?"}
SECOND = {"client": "acme", "text": "The landlord wants our deposit by tomorrow. Must we pay?"}


async def demo(rig: Rig) -> None:
    os.environ["INTAKE_SECRET"] = SECRET
    hook = f"{await rig.start_serve()}/hooks/requests"

    tell("1. `sojourn serve` is up, with no worker. A client's request is delivered twice.")
    show(FIRST["client"], FIRST["text"])
    sessions = {await asyncio.to_thread(post, hook, "request-1", FIRST) for _ in range(2)}
    check(len(sessions) == 1, f"one request opened {len(sessions)} sessions.")

    tell(f"2. A worker starts (process {rig.start_worker()}). It drafts a reply, which a partner reviews.")
    await review(rig, sessions.pop())

    tell("3. The same client writes again. A new session finds their history in memory.")
    show(SECOND["client"], SECOND["text"])
    recalled = await review(rig, await asyncio.to_thread(post, hook, "request-2", SECOND))
    check("lease" in recalled.lower(), "the second session did not read about the first request.")

    tell("4. The nightly schedule is fired by hand, as `sojourn triggers run nightly` does.")
    schedules = Schedules(rig.sessions)
    await schedules.run("nightly")
    while not (fired := (await schedules.get("nightly")).recent):  # noqa: ASYNC110
        await asyncio.sleep(POLL_SECONDS)
    async for _ in rig.follow(fired[-1]):
        pass
    digest = (await rig.finished(fired[-1])).reply or ""
    show("digest", digest)
    check("acme" in digest.lower(), "the digest does not name the client.")

    records = [path.read_text() for path in (rig.folder / "records").glob("*.json")]
    check(len(records) == 2, f"{len(records)} records were filed instead of two.")
    tell("Three deliveries of two requests left two records.")
    for record in sorted(records, key=lambda text: json.loads(text)["session"]):
        show("record", record)


def post(url: str, delivery: str, request: dict[str, str]) -> str:
    """Sign and send it, as the firm's web form would. Returns the session's id."""
    body, now = json.dumps(request), datetime.now(UTC)
    headers = {
        "webhook-id": delivery,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(SECRET).sign(delivery, now, body),
    }
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, body.encode(), headers)) as response:
        answer = json.load(response)
    show(f"HTTP {response.status}", json.dumps(answer))
    return str(answer["session"])


async def review(rig: Rig, session: str) -> str:
    """Approve the draft, and wait for the end. Returns what the agent had read from memory."""
    read = [
        e.content.text
        async for e in rig.follow(session)
        if e.kind == "call" and e.tool == "memory" and e.status == "ok"
    ]
    show("memory", " ".join(read) or "nothing yet")
    pending = (await rig.sessions.status(session)).pending
    check([request.tool for request in pending] == ["file_intake"], "no draft is waiting for review.")
    show("draft", json.dumps(pending[0].arguments))
    await rig.sessions.approve(session, pending[0].id, by="partner")
    async for event in rig.follow(session, decided=pending[0].id):
        if event.kind == "decision":
            show(event.ruling, f"by {event.by}")
    await rig.finished(session)
    return " ".join(read)


if __name__ == "__main__":
    run(demo, Path(__file__).with_name("app.py"))
