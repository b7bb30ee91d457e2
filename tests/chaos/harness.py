"""One run: a storm, then calm, then the evidence."""

import asyncio
import logging
import random
from contextlib import suppress

import httpx2
from temporalio.client import Client

from sojourn import Sessions
from tests.chaos.callers import Caller
from tests.chaos.cluster import running_cluster
from tests.chaos.evidence import Evidence
from tests.chaos.gathering import read_jobs
from tests.chaos.ledger import Ledger
from tests.chaos.owners import Owners
from tests.chaos.people import People
from tests.chaos.plans import KINDS, make_plans
from tests.chaos.provider import Provider
from tests.chaos.storm import Storm

logger = logging.getLogger(__name__)

STRAGGLER_SECONDS = 60


async def run(folder, *, seed, sessions, faults, kinds=KINDS):
    rng = random.Random(seed)
    plans = make_plans(sessions, rng, kinds)
    provider, runs = Provider(plans), Ledger(folder / "runs.jsonl")
    with provider.serve() as url:
        async with running_cluster(folder, url) as cluster, httpx2.AsyncClient(trust_env=False, timeout=30) as http:
            temporal = await Client.connect(cluster.temporal.address)
            client, caller = Sessions(temporal, store=cluster.location, task_queue="sojourn"), Caller(cluster, http)
            people, owners = People(client, caller, plans, runs), Owners(client, caller, provider, runs)
            storm = Storm(cluster, provider, runs, rng)
            async with asyncio.TaskGroup() as tasks:
                attending = tasks.create_task(people.attend())
                await storm.blow(owners.see_through, plans, faults)
                await _stragglers_closed(temporal)
                attending.cancel()
            for service in (*cluster.services["worker"], *cluster.services["serve"]):
                service.stop()  # So that the ledgers and the bills are final.
            await cluster.awake("store")
            logger.info("Reading the evidence.")
            return Evidence(
                jobs=await read_jobs(client, plans, provider, owners.acknowledged, folder / "restored"),
                runs=runs.lines(),
                notifications=[line["id"] for line in Ledger(folder / "notifications.jsonl").lines()],
                decisions=list(people.decisions.values()),
                results=owners.results,
                surprises=caller.surprises + cluster.crashes,
                faults=storm.struck,
                broken_replies=len(provider.broken),
                new_runs=await _count(temporal, "ContinuedAsNew"),
            )


async def _stragglers_closed(temporal):
    """A second delivery of an event may open a session that no owner waits for."""
    with suppress(TimeoutError):
        async with asyncio.timeout(STRAGGLER_SECONDS):
            while await _count(temporal, "Running"):  # noqa: ASYNC110
                await asyncio.sleep(1)


async def _count(temporal, status):
    return (await temporal.count_workflows(f"WorkflowType = 'AgentSession' AND ExecutionStatus = '{status}'")).count
