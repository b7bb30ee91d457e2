"""Tools with private results, a family of agents, and ways to reach behind a session's back."""

from pathlib import Path

from temporalio.client import Client

from sojourn import Sessions, tool
from sojourn.runtime.embedded import temporary_server
from sojourn.testing import call, say, together

REPORT = say({"findings": "canary-finding", "sources": [], "obstacles_encountered": []})


@tool(effect="read", classification="sensitive")
def diagnosis(size: int = 1) -> str:
    """Read a medical record."""
    return "canary-diagnosis " * size


@tool(effect="read", classification="scratch")
def draft() -> str:
    """Read a working copy."""
    return "canary-draft"


def lead_of_two(desk, last=None):
    """It delegates twice, and then hands off to an agent that says `last`."""
    analyst = desk.agent(call("page", number=1), REPORT, name="analyst")
    closer = desk.agent(last or say("canary-reply"), name="closer")
    delegations = together(*(call("delegate", agent="analyst", task=f"canary-task {n}") for n in range(2)))
    handoff = call("handoff", agent="closer", task="canary-handoff")
    return desk.agent(delegations, handoff, name="lead", subagents=[analyst], handoffs=[closer])


def folder(stage, session):
    """The journal's."""
    return Path(stage.sessions.store.location, stage.sessions.journal(session.status().journal).prefix)


def entry_files(stage, session):
    return sorted((folder(stage, session) / "entries").iterdir())


def terminate(stage, session):
    stage.run(stage.sessions.client.get_workflow_handle(session.id).terminate())


def elsewhere(stage, work):
    """Run `work(sessions)` on the same store with a Temporal that never heard of it, as after its retention."""

    async def run():
        async with temporary_server() as server:
            return await work(Sessions(await Client.connect(server.address), store=stage.sessions.store))

    return stage.run(run())
