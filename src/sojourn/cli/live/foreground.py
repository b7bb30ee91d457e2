"""One session, with its worker in this process."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from sojourn.agent.agent import Agent
from sojourn.agent.app import App
from sojourn.agent.files import File
from sojourn.agent.start import Start
from sojourn.cli.connection import connected
from sojourn.cli.live.keyboard import Interrupted, Keyboard
from sojourn.cli.live.prompter import Prompter
from sojourn.cli.live.watcher import watch
from sojourn.cli.output import OutputLost, Screen, err, suggest
from sojourn.core.errors import Refused, SojournError, Unavailable
from sojourn.core.status import Status
from sojourn.core.text import line
from sojourn.runtime.signals import stop_signals
from sojourn.runtime.worker import working
from sojourn.sessions.client import Sessions

DEFAULT_MESSAGE = "Begin."


class Foreground:
    """`start` and `resume` return the closing status, or None if they were interrupted."""

    def __init__(self, app: App, app_name: str, screen: Screen, by: str) -> None:
        self._app, self._app_name, self._screen, self._by = app, app_name, screen, by
        at_terminal = sys.stdin is not None and sys.stdin.isatty() and screen.console.file.isatty()
        self._keyboard = Keyboard(screen) if at_terminal else None

    async def start(
        self, agent_name: str | None, message: str | None, files: list[File], options: dict[str, Any]
    ) -> Status | None:
        agent = choose_agent(self._app, agent_name)
        require_credentials(self._app, agent)
        if message is None and self._keyboard:
            try:
                message = (
                    await self._keyboard.read(f'Message for {agent.name} (Enter for "{DEFAULT_MESSAGE}"):') or None
                )
            except Interrupted:
                return None
        start = Start(DEFAULT_MESSAGE if message is None else message, files=files, **options)
        grants = start.as_input(agent.name, {"message": DEFAULT_MESSAGE}).grants
        if objection := self._app.objection_to_grants(agent, grants or ()):
            err.line(("A grant has no effect: ", "yellow"), objection)
        async with connected(to_start=True) as sessions:
            return await self._serve(sessions, lambda: sessions.start(agent.name, start, by=self._by))

    async def resume(
        self, session: str, agent_name: str | None, message: str | None, files: list[File]
    ) -> Status | None:
        async def rejoin() -> str:
            if message is not None or files:
                await sessions.send(session, message or "", by=self._by, files=files)
            return session

        async with connected() as sessions:
            status = await sessions.published(session)
            while status.successor:
                status = await sessions.published(session := status.successor)
            if agent_name not in (None, status.agent):
                raise Refused(f"Session {session} belongs to {status.agent}; leave --agent out.")
            if status.state == "closed":
                return await watch(sessions, await rejoin(), self._screen)
            require_credentials(self._app, choose_agent(self._app, status.agent))
            return await self._serve(sessions, rejoin)

    async def _serve(self, sessions: Sessions, begin: Callable[[], Awaitable[str]]) -> Status | None:
        """The worker comes up first, so that an app that cannot be served starts nothing."""
        prompter = Prompter(sessions, self._screen, self._keyboard, self._by) if self._keyboard else None
        with stop_signals() as stop:
            async with working(self._app, sessions.client):
                if stop.is_set():
                    return None
                session = await begin()
                watching = asyncio.create_task(watch(sessions, session, self._screen, prompter))
                stopping = asyncio.create_task(stop.wait())
                stopping.add_done_callback(lambda _: watching.cancel())
                try:
                    await asyncio.wait([watching])
                finally:
                    stopping.cancel()
                go_on = suggest("run", self._app_name, resume=session)
                try:
                    if not watching.cancelled():
                        return watching.result()
                except Interrupted:
                    pass
                except (OutputLost, BrokenPipeError, Unavailable):
                    err.line(("Not watched to its end. ", "yellow"), "To go on with it: ", (go_on, "cyan"))
                    raise
                stop.set()
                err.line()
                err.line(("Interrupted. ", "yellow"), "Running calls may finish first; Ctrl-C again stops now.")
                err.command("to go on", go_on)
                return None


def choose_agent(app: App, name: str | None) -> Agent:
    """Without a name, the only one that no other delegates or hands off to."""
    if name is not None:
        return app.agent_named(name)
    leads = app.leads()
    if len(leads) != 1:
        raise Refused(f"This app has several agents; choose one with --agent: {', '.join(app.agents)}.")
    return leads[0]


def require_credentials(app: App, first: Agent) -> None:
    """For it, and for every agent that it can reach. One with a client of its own brings its own."""
    keyless = [agent for agent in app.reached_from(first) if isinstance(agent.model, str) and agent.client is None]
    if keyless and not _has_credentials():
        raise SojournError(
            f"Agent {keyless[0].name} calls {keyless[0].model_name}, and there is no API key; set ANTHROPIC_API_KEY, "
            "or give it a ScriptedModel from sojourn.testing."
        )


def _has_credentials() -> bool:
    """The SDK knows all the places where they may be."""
    import anthropic

    try:
        with anthropic.Anthropic() as client:
            headers = {name.lower() for name, value in client.default_headers.items() if value}
            return bool(client.credentials or headers & {"x-api-key", "authorization"})
    except anthropic.AnthropicError as error:
        raise SojournError(f"Anthropic's credentials cannot be used: {line(str(error), 400)}") from None
