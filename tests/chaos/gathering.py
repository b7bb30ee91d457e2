"""Reading what Sojourn says of each job, from Temporal and the store, once the workers have stopped."""

import asyncio
import re
import shutil
from contextlib import suppress

from sojourn import NotFound, SojournError
from sojourn.journal import stored
from sojourn.journal.files import snapshot_at
from sojourn.sessions.statuses import status_of
from sojourn.snapshots import Archive
from tests.chaos import files
from tests.chaos.evidence import Branch, Job, Result, Session
from tests.chaos.plans import AT_ONCE, POOL_USD, WRITES

READERS = 4


async def read_jobs(sessions, plans, provider, acknowledged, scratch):
    cards = sorted([card async for card in sessions.cards.all()], key=lambda card: card.started_at)
    turns = asyncio.Semaphore(READERS)

    async def read(plan):
        model = provider.models[plan.id]
        async with turns:
            own = [await _session(sessions, plan, card, scratch) for card in cards if card.owner == plan.id]
            return Job(
                id=plan.id,
                kind=plan.kind,
                sessions=own,
                starts=list(plan.starts),
                endings=plan.endings,
                ceilings=plan.limits | ({"usd": POOL_USD} if plan.pooled else {}),
                billed={"usd": model.usd, "tokens": model.usage.total()},
                writes=[call.ref for call in plan.calls if call.tool in WRITES and call.fate not in ("deny", "block")],
                blocked=[call.ref for call in plan.calls if call.fate == "block"],
                messages=[
                    {"text": text, "acknowledged": text in acknowledged, "shown": provider.shown[text]}
                    for text in plan.messages
                ],
                outputs=sorted(provider.outputs[plan.id]),
                branch=plan.branch and _branch(plan, provider.last_prompts.get(plan.branch.ref), own),
                at_once=AT_ONCE if plan.pooled else None,
                quotas=[each.model_dump(mode="json") for each in await _quotas(sessions, plan)],
                batch=await _batch(sessions, plan),
                invalid_requests=model.violations,
            )

    return await asyncio.gather(*map(read, plans))


async def _quotas(sessions, plan):
    return await sessions.quotas(owner=plan.id) if plan.kind == "quotas" else []


async def _batch(sessions, plan):
    with suppress(NotFound):
        return (await sessions.batch_status(plan.id)).model_dump() if plan.kind == "batches" else None
    return None


def _branch(plan, prompt, sessions):
    def refs(steps):
        return [call.ref for step in steps for call in step if call.tool in WRITES]

    steps, checkpoint = plan.scripts[0].steps, plan.branch.first
    replies = [each["content"] for each in prompt.body["messages"] if each["role"] == "assistant"] if prompt else []
    return Branch(
        before=refs(steps[:checkpoint]),
        after=refs(steps[checkpoint:]),
        in_conversation=[ref for blocks in replies for block in blocks if (ref := block.get("input", {}).get("ref"))],
        mentioned=re.findall(r"job-\d+#\d+", prompt.text if prompt else ""),
        rewinds=sum(session.paths.count("rewinds") for session in sessions),
    )


async def _session(sessions, plan, card, scratch):
    try:
        return await _read_session(sessions, plan, card, scratch)
    except SojournError as error:
        return Session(card.journal.session, card.stop_reason, card.relation, audit_fault=str(error))


async def _read_session(sessions, plan, card, scratch):
    status, journal = await status_of(sessions, card), sessions.journal(card.journal)
    entries = [entry async for entry in stored.entries(journal)]
    events = [entry.event for entry in entries]
    verified = await sessions.verify(status.id, run=status.run)
    has_hooks, has_files = (plan.scripts[0].agent == agent for agent in ("guard", "coder"))
    said = [getattr(event, "message", event) for event in events if event.kind in ("start", "message")]
    return Session(
        id=status.id,
        stop_reason=status.stop_reason if status.state == "closed" else None,
        relation=card.relation,
        detail=status.detail,
        successor=status.successor,
        began=entries[0].header.at.timestamp() if entries else 0,
        ended=entries[-1].header.at.timestamp() if entries else 0,
        audit_fault=None if verified.ok and verified.anchored_in else str(verified.fault or "it has no anchor"),
        usd=status.spent.usd,
        unconfirmed_usd=status.spent.unconfirmed_usd,
        messages=[message.content.text for message in said if message],
        results=list(_results(events)),
        notifications=[entry.link[:32] for entry in entries if has_hooks and _is_notified(entry.event)],
        checkpoints=await _checkpoints(journal, entries, scratch / status.run) if has_files else [],
        uncited=await _uncited(journal) if has_files else [],
        paths=[path for event in events if (path := _path(event))],
    )


def _results(events):
    refs, interrupted = {}, set()
    for event in events:
        if event.kind == "reply":
            refs, interrupted = {call["id"]: call["input"].get("ref") for call in event.calls}, set()
        elif event.kind == "interruption":
            interrupted.add(event.call)
        elif event.kind == "call" and refs.get(event.call):
            yield Result(refs[event.call], event.status, event.content.text[:1_000], event.call in interrupted)


def _is_notified(event):
    return event.kind in ("call", "request", "decision", "close") or (event.kind == "reply" and event.ends_turn)


async def _checkpoints(journal, entries, folder):
    """The start, and each step whose command ran."""
    told, found = {}, []
    for entry in (entry for entry in entries if entry.event.kind == "call"):
        for before, _, after in files.outputs_in(entry.event.content.text):
            told.setdefault(0, before)
            told[entry.header.step] = after
    for number, digest in told.items():
        await Archive(journal.store, journal.prefix).extract(await snapshot_at(journal, number), folder)
        found.append({"number": number, "told": digest, "restored": await asyncio.to_thread(files.describe, folder)})
        await asyncio.to_thread(shutil.rmtree, folder)
    return found


async def _uncited(journal):
    cited = {
        f"{journal.prefix}/{each.snapshot.stem}" for each in await stored.inspect_entries(journal) if each.snapshot
    }
    return [key for key in await journal.store.list(f"{journal.prefix}/files") if key.rpartition("-")[0] not in cited]


def _path(event):
    match event.kind:
        case "summary":
            return "compactions"
        case "reply":
            return "replies"
        case "window" if event.checkpoint is not None:
            return "rewinds"
        case "call":
            return f"{'commands' if event.tool == 'bash' else 'calls'}: {event.status}"
        case "attempt":
            return f"model attempts missed: {event.cause}"
        case "interruption":
            return f"tool attempts interrupted: {event.cause}"
        case "request":
            return f"requests: {event.about}"
    return None
