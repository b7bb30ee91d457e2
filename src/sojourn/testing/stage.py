"""Running real sessions from plain, synchronous tests."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from anyio.from_thread import BlockingPortal
from temporalio.client import Client

from sojourn.agent.agent import Agent
from sojourn.agent.app import App
from sojourn.core.entries import Entry
from sojourn.core.status import Pending, Status
from sojourn.journal.files import snapshot_at
from sojourn.replay.export import imported
from sojourn.replay.replays import Check, replay_all
from sojourn.replay.report import Replayed
from sojourn.runtime import settings
from sojourn.runtime.worker import working
from sojourn.sessions import completion
from sojourn.sessions.backend import describe
from sojourn.sessions.client import Sessions
from sojourn.snapshots import Archive

T = TypeVar("T")

_QUEUE_PREFIX = "sojourn-stage-"


class Stage:
    """A task queue and a store of its own on a real Temporal server, and a worker in this process."""

    patience = 60.0
    """Seconds that any wait may take before it fails the test."""
    public_url = "https://sojourn.invalid"
    """What callback URLs begin with. Nothing listens there: use `complete`, or set this before serving an agent."""

    def __init__(self, portal: BlockingPortal, client: Client, store: settings.StoreLike) -> None:
        self._portal, self._worker = portal, ExitStack()
        self._served: dict[str, Agent] = {}
        self.sessions = Sessions(client, store=store, task_queue=_QUEUE_PREFIX + uuid.uuid4().hex)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_worker()

    def start(self, agent: Agent, message: str = "Go.", **options: Any) -> "StagedSession":
        """Serve the agent if need be, and start a session. `options` are those of `Start`."""
        if self._served.get(agent.name) is not agent:
            self.serve(*(self._served | {agent.name: agent}).values())
        return self.session(self.run(self.sessions.start(agent.name, message, **options)))

    def serve(self, *agents: Agent) -> None:
        """Replace the worker with a fresh one that serves these agents, as a deploy would."""
        self.stop_worker()
        sessions, app = self.sessions, App(agents)
        worker = working(
            app,
            sessions.client,
            store=sessions.store,
            task_queue=sessions.task_queue,
            public_url=self.public_url,
            graceful_shutdown_timeout=timedelta(milliseconds=200),
        )
        self._worker.enter_context(self._portal.wrap_async_context_manager(worker))
        self._served = app.agents

    def stop_worker(self) -> None:
        self._worker.close()
        self._served = {}

    def session(self, session_id: str) -> "StagedSession":
        return StagedSession(self, session_id)

    def replay(self, file: str | Path, *agents: Agent, recorded: bool = True, check: Check | None = None) -> Replayed:
        """Run the agents on a session from `sojourn export`. With `recorded=False` their models are called afresh."""

        async def replayed() -> list[Replayed]:
            store, card = await imported(Path(file))
            return await replay_all(App(agents), store, [card], recorded=recorded, check=check)

        return self.run(replayed())[0]

    def run(self, work: Awaitable[T]) -> T:
        """Wait for anything async, such as a method of `self.sessions`."""

        async def bounded() -> T:
            try:
                async with asyncio.timeout(self.patience) as timer:
                    return await work
            except TimeoutError as error:
                if timer.expired():
                    error.add_note(
                        f"It took over stage.patience, {self.patience:g} s. Does a session wait for a person?"
                    )
                raise

        return self._portal.call(bounded)


class StagedSession:
    """A decision waits for its request to open. Pass the request if there may be several."""

    def __init__(self, stage: Stage, session_id: str) -> None:
        self.id, self._run, self._sessions = session_id, stage.run, stage.sessions
        self._completed: set[str] = set()

    def status(self) -> Status:
        return self._run(self._sessions.status(self.id))

    def until(self, condition: Callable[[Status], object]) -> Status:
        """Wait for a status that meets the condition. Fails if the session closes or stalls first."""
        latest: list[Status] = []

        async def watch() -> Status | None:
            if await self._is_another_stages():
                raise AssertionError(
                    f"Session {self.id} is another test's. Give each test ids and event ids of its own."
                )
            async for status in self._sessions.changes(self.id):
                latest[:] = [status]
                if condition(status):
                    return status
            return None

        try:
            found = self._run(watch())
        except TimeoutError:
            found = None
        if found is None:
            below = self._run(self._sessions.subagents(self.id)).open if latest else []
            stands = [f"The session never got there. It stands at: {latest and latest[0]!r}"]
            stands += [f"Its subagent, stage.session({each.status.id!r}), stands at: {each.status!r}" for each in below]
            raise AssertionError("\n".join(stands))
        return found

    async def _is_another_stages(self) -> bool:
        run = await describe(self._sessions.client, self.id)
        if not (run and run.task_queue.startswith(_QUEUE_PREFIX)) or run.task_queue == self._sessions.task_queue:
            return False
        return not await self._sessions.cards.latest(self.id)

    def result(self) -> Status:
        """Wait for the session to close."""
        self.until(lambda status: status.state == "closed")
        return self._run(self._sessions.result(self.id))

    def pending(self, count: int = 1) -> list[Pending]:
        """Wait until exactly that many requests are open."""

        def still_open(status: Status) -> list[Pending]:
            return [request for request in status.pending if request.id not in self._completed]

        return still_open(self.until(lambda status: len(still_open(status)) == count))

    def idle(self, *, turns: int = 1) -> Status:
        """Wait until a session with `keep_open` has finished that many turns."""
        return self.until(lambda status: status.state == "idle" and status.turns >= turns)

    def entries(self) -> list[Entry]:
        async def read() -> list[Entry]:
            return [entry async for entry in self._sessions.entries(self.id)]

        return self._run(read())

    def files(self, *, at: int | None = None) -> dict[str, bytes]:
        """The workspace's files by path, now or at a checkpoint. Links and folders are left out."""

        async def read() -> dict[str, bytes]:
            journal = self._sessions.journal((await self._sessions.published(self.id)).journal)
            archive, snapshot = Archive(journal.store, journal.prefix), await snapshot_at(journal, at)
            files = {p: e for p, e in (await archive.entries(snapshot)).items() if e.kind == "file"} if snapshot else {}
            return {path: b"".join([part async for part in archive.read(files[path])]) for path in sorted(files)}

        return self._run(read())

    def approve(self, request: Pending | None = None, *, by: str = "test", **options: Any) -> None:
        self._run(self._sessions.approve(*self._address(request), by=by, **options))

    def deny(self, request: Pending | None = None, *, by: str = "test", **options: Any) -> None:
        self._run(self._sessions.deny(*self._address(request), by=by, **options))

    def answer(self, text: str, request: Pending | None = None, *, by: str = "test") -> None:
        self._run(self._sessions.answer(*self._address(request), text, by=by))

    def resolve(
        self,
        outcome: Literal["happened", "retry"],
        request: Pending | None = None,
        *,
        by: str = "test",
        **options: Any,
    ) -> None:
        self._run(self._sessions.resolve(*self._address(request), outcome, by=by, **options))

    def complete(
        self, result: object, request: Pending | None = None, *, error: bool = False, by: str = "test"
    ) -> None:
        """Give its result to a call whose tool returned `Later`, as its callback or its key would."""
        session, id = self._address(request)

        async def deliver() -> None:
            given = await completion.result_of(result, by, (), error=error)
            await completion.settle(self._sessions, await self._sessions.published(session), id, given)

        self._run(deliver())
        self._completed.add(id)  # The status lists it until a worker has taken the result.

    def send(self, text: str, *, by: str = "test", **options: Any) -> None:
        self._run(self._sessions.send(self.id, text, by=by, **options))

    def _address(self, request: Pending | None) -> tuple[str, str]:
        request = request or self.pending()[0]
        return request.session, request.id
