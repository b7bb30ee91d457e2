"""`/healthz`, `/readyz` and `/metrics`, for a worker or for `serve`."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Generic, TypeVar

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.service import RPCError

from sojourn.core.errors import SojournError
from sojourn.runtime import settings
from sojourn.sessions.client import Sessions
from sojourn.web.server import bind, serving

logger = logging.getLogger("sojourn.health")

T = TypeVar("T")

TIMEOUT_SECONDS = 3
READINESS_KEPT_SECONDS = 1
OPEN_REQUESTS_KEPT_SECONDS = 30


class Health:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions, self._in_service = sessions, False
        self._unreachable = _Cached(self._unreachable_parts, READINESS_KEPT_SECONDS)
        self._open_requests = _Cached(self._gauge_open_requests, OPEN_REQUESTS_KEPT_SECONDS)
        self._probes = [Route("/healthz", self._alive), Route("/readyz", self._ready)]

    @asynccontextmanager
    async def mounted(self, service: Starlette) -> AsyncIterator[None]:
        async with self.listening():
            with self.probing(service):
                yield

    @contextmanager
    def probing(self, service: Starlette) -> Iterator[None]:
        """The probes tell only up or down, so anyone may call them. The metrics stay on the health port."""
        service.router.routes[:0] = self._probes
        with self.in_service():
            yield

    @contextmanager
    def in_service(self) -> Iterator[None]:
        """Outside this block the process is alive but not ready."""
        self._in_service = True
        try:
            yield
        finally:
            self._in_service = False

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """Serve the probes and the metrics on SOJOURN_HEALTH_PORT, if that is set."""
        if (address := settings.health_address()) is None:
            yield
            return
        app = Starlette(routes=[*self._probes, Route("/metrics", self._metrics)])
        listener = bind(*address, "change SOJOURN_HEALTH_PORT or SOJOURN_HEALTH_HOST")
        async with serving(app, listener, lifespan="off", ws="none"):
            yield

    async def _alive(self, _: Request) -> Response:
        return PlainTextResponse("alive\n")

    async def _ready(self, _: Request) -> Response:
        if not self._in_service:
            return PlainTextResponse("not ready: starting or stopping\n", 503)
        if unreachable := await self._unreachable.get():
            return PlainTextResponse(f"not ready: no answer from {' or '.join(unreachable)}\n", 503)
        return PlainTextResponse("ready\n")

    async def _metrics(self, _: Request) -> Response:
        return Response(generate_latest() + await self._open_requests.get(), media_type=CONTENT_TYPE_LATEST)

    async def _unreachable_parts(self) -> list[str]:
        client = self._sessions.client
        checks = {
            "Temporal": client.workflow_service.describe_namespace(
                DescribeNamespaceRequest(namespace=client.namespace), retry=True
            ),
            "the store": self._sessions.store.get("health"),
        }
        answered = await asyncio.gather(*(_answers(part, check) for part, check in checks.items()))
        return [part for part, ok in zip(checks, answered, strict=True) if not ok]

    async def _gauge_open_requests(self) -> bytes:
        """Left out when the index cannot be read, since a zero would be a lie."""
        counts: Counter[tuple[str, str]] = Counter()

        async def count() -> None:
            for state in ("waiting", "paused"):
                async for status in self._sessions.list(state=state):
                    counts.update((request.agent, request.kind) for request in status.pending)

        if not await _answers("Temporal's index", count(), seconds=2 * TIMEOUT_SECONDS):
            return b""
        registry = CollectorRegistry()
        gauge = Gauge("sojourn_open_requests", "Requests that wait for a person.", ["agent", "kind"], registry=registry)
        for labels, number in counts.items():
            gauge.labels(*labels).set(number)
        return generate_latest(registry)


async def _answers(part: str, check: Awaitable[object], seconds: float = TIMEOUT_SECONDS) -> bool:
    try:
        await asyncio.wait_for(check, seconds)
    except (SojournError, RPCError, TimeoutError) as error:
        logger.warning("No answer from %s: %s", part, str(error) or f"it took over {seconds} s")
        return False
    return True


class _Cached(Generic[T]):
    """An answer that is kept for a time, so that no number of callers can load Temporal or the store."""

    _value: T

    def __init__(self, find: Callable[[], Awaitable[T]], seconds: float) -> None:
        self._find, self._seconds, self._until, self._finding = find, seconds, -math.inf, asyncio.Lock()

    async def get(self) -> T:
        async with self._finding:
            if time.monotonic() >= self._until:
                self._value = await self._find()
                self._until = time.monotonic() + self._seconds
            return self._value
