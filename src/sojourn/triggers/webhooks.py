"""`POST /hooks/NAME`. It answers 2xx only once Temporal has the event, so a sender's retries lose nothing."""

import asyncio
import html
import logging

from fastapi import APIRouter, BackgroundTasks, Request, Response
from fastapi.responses import JSONResponse

from sojourn.agent.app import App
from sojourn.agent.calling import on_loop
from sojourn.agent.triggers import Webhook
from sojourn.core.errors import NotFound, Refused, SojournError, Unavailable
from sojourn.core.text import clean
from sojourn.core.wire import Json
from sojourn.sessions.client import Sessions
from sojourn.triggers import slack
from sojourn.triggers.bodies import TooLarge, read_body
from sojourn.triggers.dispatch import dispatch
from sojourn.triggers.signatures import BadSignature, verifier_for

logger = logging.getLogger("sojourn.triggers")

PREFIX = "/hooks/"
APP_LOOP = "sojourn.app_loop"
"""In a request's scope: the loop that a team's code runs on, if the request is served on another."""
ANSWER_SECONDS = 8
"""GitHub hangs up after 10."""

_Answer = tuple[int, Json]
_STATUSES = {BadSignature: 401, NotFound: 404, TooLarge: 413, Refused: 422, Unavailable: 503}


def routes(app: App, sessions: Sessions) -> APIRouter:
    """Raises AppError if a webhook's secret is not set."""
    hooks = {hook.name: (agent, hook, verifier_for(hook)) for agent, hook in app.triggers(Webhook)}
    router, secrets = APIRouter(), app.secret_values()

    async def deliver(name: str, body: bytes, headers: dict[str, str]) -> _Answer:
        agent, hook, verifier = hooks[name]
        try:
            if isinstance(event := await verifier(body, headers), dict):
                return 200, event
            delivery = event and await dispatch(sessions, agent.name, hook, event, secrets)
        except SojournError as error:
            return refusal(name, error)
        if delivery:
            return 202, {"session": delivery.session, "outcome": delivery.outcome}
        return 200, {"session": None, "outcome": "ignored"}

    def refusal(name: str, error: SojournError) -> _Answer:
        status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
        logger.warning("Webhook %.80r failed with %d: %s", name, status, error)
        return status, {"error": clean(str(error), secrets)}

    @router.post(PREFIX + "{name}", include_in_schema=False)
    async def receive(name: str, request: Request, after_answer: BackgroundTasks) -> Response:
        from_slack, body = name in hooks and hooks[name][1].scheme == "slack", b""
        seconds = slack.ANSWER_SECONDS if from_slack else ANSWER_SECONDS
        loop = request.scope.get(APP_LOOP) or asyncio.get_running_loop()
        try:
            if name not in hooks:
                raise NotFound(f"There is no webhook {name!r:.80}; check the URL against the trigger's name.")
            async with asyncio.timeout(seconds):
                body = await read_body(request)
                delivery = asyncio.create_task(on_loop(loop, deliver, name, body, dict(request.headers)))
                # A slow one goes on, and a stop waits for it, since its sender may never try again.
                after_answer.add_task(asyncio.wait, [delivery])
                answer = await asyncio.shield(delivery)
        except TimeoutError:
            late = f"The event was not confirmed in {seconds:g}s: the upload, start, Temporal or the store is slow."
            again = slack.MAY_YET_COUNT if from_slack and slack.is_form(body) else "Send it again; it will count once."
            answer = refusal(name, Unavailable(f"{late} {again}"))
        except SojournError as error:
            answer = refusal(name, error)
        return _for_slack(body, *answer) if from_slack else _as_json(*answer)

    return router


def _as_json(status: int, said: Json) -> Response:
    return JSONResponse(said, status, {"Retry-After": "5"} if status == 503 else None)


def _for_slack(body: bytes, status: int, said: Json) -> Response:
    """Slack takes only 200 for success. It shows the answer to a command to the person, and only with a 200."""
    if status < 300:
        return Response() if slack.is_form(body) else JSONResponse(said)
    if status in (422, 503) and slack.is_command(body):
        return JSONResponse({"response_type": "ephemeral", "text": html.escape(said["error"], quote=False)})
    return _as_json(status, said)
