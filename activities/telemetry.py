"""Prometheus counters, and OpenTelemetry spans by the GenAI conventions. Neither can fail an activity.

Every label has a bounded set of values. A span holds ids, names and counts, never content or an error's words.
"""

import logging
from collections.abc import Awaitable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import get_args

import anthropic
from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode
from prometheus_client import Counter

from sojourn.agent.agent import Agent
from sojourn.agent.models import Model
from sojourn.core.boundary import Boundary
from sojourn.core.contracts import ModelTask
from sojourn.core.events import (
    Closed,
    Event,
    Interrupted,
    Judged,
    ModelFailed,
    Replied,
    Requested,
    Returned,
    Started,
    Summarised,
)
from sojourn.core.limits import Spend
from sojourn.core.requests import RequestKind
from sojourn.core.status import StopReason
from sojourn.core.window.view import View
from sojourn.core.wire import Json

from .api_errors import status_of
from .billing import spend_of

Streamed = tuple[Json | None, Exception | None]
"""As much of a message as arrived, and whatever cut it short."""

USD = Counter("sojourn_spend_usd", "Dollars billed for model calls.", ["agent"])
UNCONFIRMED_USD = Counter("sojourn_unconfirmed_usd", "Dollars held for calls whose bill was never seen.", ["agent"])
TOKENS = Counter("sojourn_tokens", "Tokens billed.", ["agent", "type"])
MODEL_REQUESTS = Counter("sojourn_model_requests", "Requests to the model.", ["agent", "model", "outcome"])
TOOL_CALLS = Counter("sojourn_tool_calls", "Tool calls that have a result.", ["agent", "tool", "status"])
REQUESTS_OPENED = Counter("sojourn_requests_opened", "Requests put to a person.", ["agent", "kind"])
SESSIONS_STARTED = Counter("sojourn_sessions_started", "Sessions opened.", ["agent"])
SESSIONS_CLOSED = Counter("sojourn_sessions_closed", "Sessions closed.", ["agent", "stop_reason"])

_OUTCOMES = {429: "throttled", 503: "overloaded", 529: "overloaded"}
_PROVIDERS = {"Bedrock": "aws.bedrock", "Vertex": "gcp.vertex_ai"}
_tracer = trace.get_tracer("sojourn")
_is_muted = ContextVar("is_muted", default=False)


@contextmanager
def muted() -> Iterator[None]:
    """For a replay, which has its source's id and agent, and so would pass for it."""
    before = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(before)


@contextmanager
def _never_raising() -> Iterator[None]:
    try:
        yield
    except Exception:
        logging.getLogger("sojourn.telemetry").exception("A counter or a span failed. The session is unaffected.")


@_never_raising()
def start_at_zero(agent: Agent) -> None:
    """Prometheus sees no increase in the event with which a series first appears."""
    _count_spend(agent.name, Spend())
    SESSIONS_STARTED.labels(agent.name)
    for reason in get_args(StopReason):
        SESSIONS_CLOSED.labels(agent.name, reason)
    for kind in get_args(RequestKind):
        REQUESTS_OPENED.labels(agent.name, kind)
    for model in (*agent.models, *agent.judges):
        for outcome in ("ok", "failed", *_OUTCOMES.values()):
            MODEL_REQUESTS.labels(agent.name, model.name, outcome)


@_never_raising()
def count_unrecorded_close(agent: str, stop_reason: str | None, *, opened: bool) -> None:
    if not _is_muted.get():
        SESSIONS_STARTED.labels(agent).inc(not opened)
        SESSIONS_CLOSED.labels(agent, stop_reason).inc()


@_never_raising()
def count_entry(event: Event, before: View) -> None:
    """Called where the entry is written, not where a retry finds it."""
    if _is_muted.get():
        return
    agent = event.agent if isinstance(event, Started) else before.opening.brief.boundary.agent
    match event:
        # Not the spend in a subagent's result, which its own session has counted.
        case Replied() | Summarised() | ModelFailed() | Judged() if event.spend:
            _count_spend(agent, event.spend)
        case Returned():
            offered = any(tool.get("name") == event.tool for tool in before.opening.tools)
            TOOL_CALLS.labels(agent, event.tool if offered else "unknown", event.status).inc()
        case Requested():
            REQUESTS_OPENED.labels(agent, event.about).inc()
        case Started():
            SESSIONS_STARTED.labels(agent).inc()
        case Closed():
            SESSIONS_CLOSED.labels(agent, event.stop_reason).inc()


def _count_spend(agent: str, spend: Spend) -> None:
    USD.labels(agent).inc(spend.usd)
    UNCONFIRMED_USD.labels(agent).inc(spend.unconfirmed_usd)
    for kind in ("input", "output", "cache_read", "cache_write"):
        TOKENS.labels(agent, kind).inc(getattr(spend, f"{kind}_tokens"))


async def chat(
    agent: str, model: Model, client: object, task: ModelTask, max_tokens: int, streaming: Awaitable[Streamed]
) -> Streamed:
    if _is_muted.get():
        return await streaming
    provider = next((name for part, name in _PROVIDERS.items() if part in type(client).__name__), "anthropic")
    attributes = {
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model.name,
        "gen_ai.request.max_tokens": max_tokens,
        "sojourn.purpose": task.purpose,
    }
    with _span(task.slot.journal.session, agent, "chat", model.name, SpanKind.CLIENT, attributes) as span:
        outcome = "failed"
        try:
            message, error = await streaming
            with _never_raising():
                status = status_of(error) if isinstance(error, anthropic.APIStatusError) else 0
                is_whole = message and message.get("stop_reason") and not error
                outcome = "ok" if is_whole else _OUTCOMES.get(status, "failed")
                if message and span.is_recording():
                    span.set_attributes(_of_reply(model, message))
                if not is_whole:
                    _fail(span, str(status or type(error).__name__) if error else "ended_early")
            return message, error
        finally:
            with _never_raising():
                MODEL_REQUESTS.labels(agent, model.name, outcome).inc()


def without_sdk_spans(client: anthropic.AsyncAnthropic) -> anthropic.AsyncAnthropic:
    """The SDK makes a chat span too, without the session or the finish reason. Two would double every count."""
    return client.with_options(open_telemetry=False) if _is_traced() else client


def _is_traced() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


async def execute_tool(boundary: Boundary, tool: str, call_id: str, running: Awaitable[Event]) -> Event:
    attributes = {"gen_ai.tool.name": tool, "gen_ai.tool.call.id": call_id, "gen_ai.tool.type": "function"}
    with _span(boundary.session_id, boundary.agent, "execute_tool", tool, SpanKind.INTERNAL, attributes) as span:
        event = await running
        if isinstance(event, Interrupted):
            _fail(span, event.cause)
        elif isinstance(event, Returned) and event.status != "ok":
            _fail(span, event.status)
        return event


@contextmanager
def _span(session: str, agent: str, operation: str, subject: str, kind: SpanKind, more: Json) -> Iterator[Span]:
    span: Span = trace.INVALID_SPAN
    if _is_muted.get() or not _is_traced():
        yield span
        return
    attributes = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": session, "gen_ai.agent.name": agent}
    stack = ExitStack()
    with _never_raising():
        name = f"{operation} {subject}"
        span = stack.enter_context(_tracer.start_as_current_span(name, kind=kind, attributes=attributes | more))
    try:
        yield span
    except BaseException as error:
        _fail(span, type(error).__name__)
        raise
    finally:
        with _never_raising():
            stack.close()  # The span is not shown an exception, whose words it would record.


def _of_reply(model: Model, message: Json) -> Json:
    spend = spend_of(model, message["usage"])
    attributes = {
        "gen_ai.response.id": message.get("id"),
        "gen_ai.response.model": message.get("model"),
        "gen_ai.response.finish_reasons": message.get("stop_reason") and [message["stop_reason"]],
        "gen_ai.usage.input_tokens": spend.prompt_tokens,
        "gen_ai.usage.output_tokens": spend.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": spend.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": spend.cache_write_tokens,
        "sojourn.usd": spend.usd,
    }
    return {name: value for name, value in attributes.items() if value is not None}


@_never_raising()
def _fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)
