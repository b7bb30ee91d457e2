"""An agent with no workspace, on whichever Sojourn is first on the path. One with a workspace is served beside it."""

import asyncio

import sojourn
from benchmarks import workload
from sojourn import Agent, Limits, tool
from sojourn.agent.app import App
from sojourn.runtime.connection import connect
from sojourn.runtime.worker import working


async def serve() -> None:
    read, limits = tool(effect="read")(workload.read), Limits(usd=1_000_000, steps=None)
    agents = [Agent("reader", workload.MODEL, workload.INSTRUCTIONS, tools=[read], limits=limits)]
    if hasattr(sojourn, "Workspace"):
        agents.append(Agent("coder", workload.MODEL, "Write code.", workspace=sojourn.Workspace()))
    async with connect() as connection, working(App(agents), connection.client):
        print("ready", flush=True)
        await asyncio.Event().wait()
