"""Which pools a session draws on under the deployed code, and holding and settling a model call's money in them."""

import asyncio
from functools import partial

from sojourn.agent.agent import Agent
from sojourn.agent.quotas import Quota, listed_quotas
from sojourn.core.boundary import Boundary
from sojourn.core.contracts import ModelTask
from sojourn.core.entries import Entry
from sojourn.core.failures import ModelFailure
from sojourn.core.pools import Caps, Pool, PoolId, Span, Stake, Unit
from sojourn.journal.journal import Journal

from .app_code import call_app
from .deployment import Deployment
from .fallback import Choice
from .slots import SEALED, NotReady, SlotWriter

QUOTAS_SECONDS = 10


def all_pools(boundary: Boundary, unit: Unit) -> list[PoolId]:
    """All that the session may have a stake in, whatever has been deployed since it took one."""
    pools = [PoolId(unit=unit, scope="agent", name=name) for name in boundary.lineage]
    if boundary.budget and unit == "usd":
        pools.append(PoolId(unit=unit, scope="batch", name=boundary.budget.batch))
    return [*pools, PoolId(unit=unit, scope="owner", name=boundary.owner)]


async def caps_for(deployment: Deployment, boundary: Boundary) -> dict[PoolId, Caps]:
    """In the order of drawing. An agent with any quota counts in both of its owner's pools, capped there or not."""
    caps: dict[PoolId, Caps] = {}

    def cap(pool: PoolId, span: Span, most: float) -> None:
        caps.setdefault(pool, {})[span] = min(most, caps.get(pool, {}).get(span, most))

    for agent in map(deployment.agent, boundary.lineage):
        for unit in ("usd", "sessions") if agent.quotas else ():
            caps.setdefault(PoolId(unit=unit, scope="owner", name=boundary.owner), {})
        for quota in await _quotas_of(deployment, agent, boundary):
            name = boundary.owner if quota.scope == "owner" else agent.name
            if quota.usd is not None and quota.per:
                cap(PoolId(unit="usd", scope=quota.scope, name=name), quota.per, quota.usd)
            if quota.sessions is not None:
                cap(PoolId(unit="sessions", scope=quota.scope, name=name), "ever", quota.sessions)
    if boundary.budget:
        cap(PoolId(unit="usd", scope="batch", name=boundary.budget.batch), "ever", boundary.budget.usd)
    return dict(sorted(caps.items(), key=lambda item: item[0].rank))


async def _quotas_of(deployment: Deployment, agent: Agent, boundary: Boundary) -> tuple[Quota, ...]:
    if not callable(agent.quotas):
        return tuple(agent.quotas)
    try:
        own = boundary.model_copy(update={"agent": agent.name}, deep=True)
        found = await call_app(f"the quotas function of {agent.name}", QUOTAS_SECONDS, agent.quotas, own)
        return listed_quotas(found, "what it returned")
    except Exception as error:
        raise NotReady(f"The quotas function of {agent.name} failed: {deployment.redactor.describe(error)}.") from None


async def hold(deployment: Deployment, writer: SlotWriter, usd: float, choice: Choice) -> ModelFailure | None:
    """For a session that has pools: hold a call's whole reservation in each, or say why it cannot be made now."""
    boundary, slot = writer.view.boundary, writer.slot
    try:
        pools = {pool: caps for pool, caps in (await caps_for(deployment, boundary)).items() if pool.unit == "usd"}
    except NotReady as problem:
        return ModelFailure(cause="fault", detail=str(problem))
    agent = deployment.agent(boundary.agent)
    if any(pools.values()) and (unpriced := agent.cannot_keep("a quota or a batch's budget")):
        return ModelFailure(cause="fault", detail=f"{unpriced}.")

    def take(stake: Stake, pool: Pool) -> tuple[bool, bool]:
        """Also whether a fallback is to give way. The first model may come back, and fit, before there is room."""
        pool.declare(boundary.agent, stake.caps)
        return pool.take(stake), "transient" in choice.passed_over.values() or bool(pool.hopeless(stake))

    writer.drawn_on = list(pools) if usd else []
    for pool in writer.drawn_on:
        stake = Stake(journal=slot.journal, position=slot.position, amount=usd, caps=pools[pool])
        taken, gives_way = await deployment.pools.change(pool, partial(take, stake))
        if not taken:
            where = "the batch's budget" if pool.scope == "batch" else f"the {pool.scope}'s quota"
            detail = f"There was no room for ${usd:.4f} in {where}."
            if gives_way and choice.fallback:
                return ModelFailure(cause="fault", detail=detail)
            return ModelFailure(cause="quota", detail=detail, usd=usd)
    return None


async def settle(deployment: Deployment, writer: SlotWriter, task: ModelTask, entry: Entry) -> None:
    """For a session that has pools: charge what the entry says, and free the rest of what was held."""
    pools, cost = writer.drawn_on or all_pools(writer.view.boundary, "usd"), await cost_of(writer.journal, entry)
    settled = partial(Pool.settle, journal=task.slot.journal, position=task.slot.position, cost=cost)
    await asyncio.gather(*(deployment.pools.change(pool, settled) for pool in pools))


async def cost_of(journal: Journal, entry: Entry) -> float:
    """An attempt that lost the claim to its sealing sent nothing, whatever its session was charged for it."""
    spend = getattr(entry.event, "spend", None)
    if spend is None or (spend.unconfirmed_usd and await journal.claim(entry.position, SEALED) == SEALED):
        return 0
    return float(spend.usd + spend.unconfirmed_usd)
