"""Sojourn, on its own defaults but for the limits on dollars and steps."""

import json
import os
from collections.abc import Sequence
from typing import Any

from benchmarks import workload
from benchmarks.counting import CountingStore
from sojourn import Agent, Approval, Limits, Quota, Window, tool
from sojourn.agent.app import App
from sojourn.agent.tools import BaseTool
from sojourn.runtime import settings
from sojourn.runtime.connection import connect
from sojourn.runtime.signals import stop_signals
from sojourn.runtime.worker import working

SMALL_WINDOW_TOKENS = 60_000


def _agent(name: str, approval: Approval | None = None, more: Sequence[BaseTool] = (), **options: Any) -> Agent:
    read = tool(effect="read", approval=approval)(workload.read)
    # A dollar limit that is never reached, so that each call is still reserved and priced.
    limits = Limits(usd=1_000_000, steps=None)
    return Agent(name, workload.MODEL, workload.INSTRUCTIONS, tools=[read, *more], limits=limits, **options)


def _reports(*, defer: bool) -> list[BaseTool]:
    """Only for the measure that needs them, as they take time and memory to declare."""

    def declared(number: int) -> BaseTool:
        def report(account: str, since: str, until: str, currency: str = "USD", detailed: bool = False) -> str:
            return ""

        report.__name__ = f"report_{number}"
        report.__doc__ = f"Print report {number} for one account, between two dates. " * 5
        return tool(effect="read", defer=defer)(report)

    return [declared(number) for number in range(workload.DEFERRED_TOOLS) if os.environ.get("BENCH_MANY_TOOLS")]


reader = _agent("reader")  # At the top level, where `sojourn replay` looks.
app = App(
    [
        reader,
        _agent("metered", quotas=[Quota(usd=1_000_000, per="day")]),
        _agent("narrow", quotas=[Quota(sessions=1)]),
        _agent(
            "capped", max_tokens=1_000, quotas=[Quota(usd=float(os.environ.get("BENCH_QUOTA_USD", 0)), per="month")]
        ),
        _agent("asker", Approval()),
        _agent("forgetter", window=Window(compact_at=SMALL_WINDOW_TOKENS)),
        _agent("searcher", more=_reports(defer=True)),
        _agent("hoarder", more=_reports(defer=False)),
    ]
)


async def serve() -> None:
    """With BENCH_COUNT set, it prints the store's requests as it stops."""
    counting = CountingStore(settings.store()) if os.environ.get("BENCH_COUNT") else None
    with stop_signals() as stop:
        async with connect() as connection, working(app, connection.client, store=counting):
            print("ready", flush=True)
            await stop.wait()
    if counting:
        print(json.dumps(counting.requests), flush=True)
