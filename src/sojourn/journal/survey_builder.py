"""Working out a session's boundary from its journal's marks."""

from collections.abc import Iterator
from datetime import datetime

from sojourn.core import marks
from sojourn.core.audit import anchor_of
from sojourn.core.boundary import Boundary, Classification
from sojourn.core.entries import Entry
from sojourn.core.status import Status
from sojourn.core.window.view import View
from sojourn.journal import outline, stored
from sojourn.journal.journal import Journal
from sojourn.journal.sources import sources_of
from sojourn.journal.survey import Authority, Classes, Discard, Expiry, Handoffs, LiveWindow, Permission, Result, Survey
from sojourn.memory import Memories, Scope


async def build_survey(journal: Journal, status: Status, now: datetime) -> Survey:
    found, closed = _Findings(await journal.read(0)), status.state == "closed"
    outlined = await outline.marks(journal)
    for mark in outlined:
        found.add(mark)
    # The chain is taken up from what the last entry in the outline witnessed.
    witness = (await journal.read(len(outlined) - 1)).header if outlined else None
    links: dict[int, str] = {}
    async for entry in stored.entries(journal, witness.settled if witness else 0):
        links[entry.position] = entry.link
        if entry.position >= len(outlined):
            found.add(marks.mark_of(entry.header, entry.event))
    if closed:
        found.approvals.end()
    kept = await stored.temporary_blobs(journal)
    for blob, result in found.private.items():
        result.deleted = blob not in kept
    view = View([await journal.read(position) for position in found.window])
    boundary, rules = view.boundary, view.boundary.rules
    memories = (
        await Memories(journal.store, Scope(rules.memory.scope, rules.memory.name)).entries(now) if rules.memory else []
    )
    ends = [*found.expiries(boundary), *(("memory", m.path, m.expires_at) for m in memories)]
    expiries = [Expiry(kind=kind, name=name, at=at, passed=at <= now) for kind, name, at in ends if at]
    return Survey(
        session=status.id,
        agent=boundary.agent,
        state=status.state,
        as_of=now,
        owner=boundary.owner,
        purpose=boundary.purpose,
        repurposed=boundary.repurposed,
        classes=Classes(
            memory=rules.memory,
            window=None if closed else LiveWindow(first=found.window[0], last=max(links)),
            facts=list(boundary.facts),
            forked_from=[source.journal.session async for source in sources_of(journal.store, view)],
            evidence=found.results["evidence"],
            scratch=found.results["scratch"],
            sensitive=found.results["sensitive"],
            secrets=rules.secrets,
            approvals=list(found.approvals.all.values()),
            discarded=found.discarded,
        ),
        authority=Authority(grants=boundary.grants, tools=rules.tools, workspace=rules.workspace),
        freshness=sorted(expiries, key=lambda expiry: expiry.at),
        handoffs=Handoffs(
            subagents=rules.subagents,
            successors=rules.handoffs,
            ancestors=boundary.ancestors,
            depth=boundary.depth,
            handoffs=boundary.handoffs,
        ),
        audit=anchor_of(witness.head, links, witness.settled) if witness else anchor_of(journal.name.run, links),
    )


class _Approvals:
    def __init__(self) -> None:
        self.all: dict[str, Permission] = {}
        self._given: dict[str, Permission] = {}
        """By call, for the calls that have no result yet."""

    def add(self, mark: marks.Mark) -> None:
        match mark:
            case marks.Asked():
                self._settle(mark.call, ran=False)
                self.all[mark.request] = Permission.model_validate(mark, from_attributes=True)
            case marks.Decision() if asked := self.all.get(mark.request):
                asked.approved_by = mark.approved_by or asked.approved_by
                if mark.leaves_open:
                    return
                asked.state, asked.by = mark.ruling, mark.by
                if mark.ruling == "approved" and mark.call:
                    asked.state, self._given[mark.call] = "unspent", asked
                elif mark.ruling == "approved":
                    asked.state = "spent"
            case marks.Authority(repurposed=True):
                self.void("unspent")  # Unless its call was already running, which the result will show.
            case marks.Begun():
                self._settle(mark.call, ran=True)
            case marks.Result():
                self._settle(mark.call, ran=not mark.refused)
            case marks.Close():
                self._given.clear()

    def end(self) -> None:
        """A call that has no result in a journal that has no close may have been running."""
        for call, given in list(self._given.items()):
            self._settle(call, ran=given.state == "unspent")
        self.void("open", "unspent")

    def void(self, *states: str) -> None:
        for asked in self.all.values():
            asked.state = "void" if asked.state in states else asked.state

    def _settle(self, call: str | None, *, ran: bool) -> None:
        if call and (given := self._given.pop(call, None)):
            given.state = "spent" if ran else "void"


class _Findings:
    def __init__(self, start: Entry) -> None:
        self.window = [0]
        """The positions of the live window's entries that bear on the boundary."""
        self.results: dict[Classification, list[Result]] = {"evidence": [], "scratch": [], "sensitive": []}
        self.private: dict[str, Result] = {}
        self.approvals = _Approvals()
        self.discarded: list[Discard] = []
        brief = View([start]).opening.brief  # A fork begins with its source's evidence.
        self._stale_at = {f"{item.call} ({item.tool})": item.stale_at for item in (*brief.stale, *brief.fresh)}

    def add(self, mark: marks.Mark) -> None:
        self.approvals.add(mark)
        if isinstance(mark, marks.Window):
            self.window = [mark.position]
        match mark:
            case marks.Authority():
                self.window.append(mark.position)
            case marks.Result() if mark.private or not mark.refused:
                self._add_result(mark)
            case marks.Window(replaces=(first, last)):
                self._discard(mark, "summary", f"entries {first} to {last} left the window")
            case marks.Window(checkpoint=int(number)):
                self._discard(mark, "rewind", f"all after checkpoint {number} left the window")
            case marks.Window(without=str(part)):
                self._discard(mark, "reopening", f"{part} left the window")
            case marks.Close():
                self._discard(mark, "close", "the window, unspent approvals, and scratch and sensitive results")

    def expiries(self, boundary: Boundary) -> Iterator[tuple[str, str, datetime | None]]:
        """The kind, the name and the end of each thing in the journal that may have one."""
        for asked in self.approvals.all.values():
            if asked.state == "open":
                yield "approval", f"{asked.request} ({asked.tool or 'review'})", asked.expires_at
        for grant in boundary.grants or ():
            yield "grant", grant.tool, grant.expires_at
        for name, stale_at in self._stale_at.items():
            yield "evidence", name, stale_at

    def _add_result(self, mark: marks.Result) -> None:
        result = Result(call=mark.call, tool=mark.tool, entry=mark.position)
        self.results[mark.classification or "evidence"].append(result)
        if mark.private:
            self.private[mark.private] = result
        if mark.stale_at:
            self._stale_at[f"{mark.call} ({mark.tool})"] = mark.stale_at

    def _discard(self, mark: marks.Mark, cause: str, what: str) -> None:
        self.discarded.append(Discard(entry=mark.position, at=mark.at, cause=cause, what=what))
