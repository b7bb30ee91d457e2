"""How an audit, an erasure and a family of sessions read on a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC
from typing import TYPE_CHECKING

from sojourn.cli.output import Part, Screen, local_time, suggest
from sojourn.cli.views.status import state_label
from sojourn.core.text import to_json
from sojourn.sessions.wording import counted, dollars

if TYPE_CHECKING:
    from sojourn.sessions.audit import Audit, Verification
    from sojourn.sessions.erasure_plan import Erasure, SessionSummary
    from sojourn.sessions.family import Tree

_RELATIONS = {"delegate": "subagent", "handoff": "successor"}
_ANCHORS = {
    "temporal": "the head that Temporal holds",
    "tombstone": "the head in its tombstone, which is kept in the same store",
}


def show_audit(screen: Screen, audit: Audit) -> None:
    rows = [
        (
            str(header.position),
            local_time(header.at),
            str(header.step),
            header.kind,
            (header.digest[:12], "dim"),
            " ".join(f"{name}={_plain(value)}" for name, value in header.audit.items()),
        )
        for header in audit.entries
    ]
    if rows:
        screen.table(("entry", "time", "step", "kind", "digest", "about"), rows)
    else:
        screen.line("The journal has no entries.")
    if audit.erased_at:
        screen.line(f"Erased on {local_time(audit.erased_at)} by {audit.erased_by}. Only these headers remain.")


def show_verdict(screen: Screen, verdict: Verification) -> None:
    screen.line()
    if verdict.fault:
        screen.line(("Not verified. ", "bold red"), verdict.fault.detail)
    elif verdict.anchor and verdict.anchored_in:
        anchor, count = verdict.anchor, len(verdict.entries)
        screen.line(
            ("Verified. ", "bold green"),
            f"{anchor.entries:,} of {count:,} entries lead to {_ANCHORS[verdict.anchored_in]}:",
        )
        screen.line(f"  {anchor.head}")
        if count > anchor.entries:
            screen.line("The rest came after that head was published, and were checked only against each other.")
    else:
        screen.line(("Consistent. ", "bold yellow"), "Temporal no longer has this session, so only the journal's")
        screen.line("internal consistency was checked: a chain that was wholly rewritten would not show.")


def show_plan(screen: Screen, plan: Erasure) -> None:
    if plan.before:
        screen.line(f"Sessions that closed before {plan.before.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC.")
    _show_listed(screen, "To erase", plan.sessions)
    _show_listed(screen, "Skipped", plan.skipped)
    _show_listed(screen, "Forks that remain, each with a copy of what it was forked from", plan.forks)
    if plan.namesakes:
        screen.line(("Other sessions with the same id that remain", "bold"))
        for other in plan.namesakes:
            about = f"  started {local_time(other.started_at)}, owner {other.owner or 'none'}  "
            screen.line(about, (suggest("erase", other.id, run=other.run), "cyan"))
        screen.line()
    if plan.memories:
        screen.line(("Memories that remain", "bold"), ("  `sojourn memory rm` removes them", "dim"))
        screen.table(("scope", "path", "session"), [(f"{m.scope} {m.name}", m.path, m.session) for m in plan.memories])
        screen.line()


def _show_listed(screen: Screen, heading: str, sessions: Sequence[SessionSummary]) -> None:
    if not sessions:
        return
    screen.line((heading, "bold"), (f"  {counted(len(sessions), 'session')}", "dim"))
    rows = [(s.id, s.agent, s.owner or "-", local_time(s.started_at), _about(s)) for s in sessions]
    screen.table(("id", "agent", "owner", "started", ""), rows)
    screen.line()


def _about(listed: SessionSummary) -> str:
    origin = listed.relation and f"{_RELATIONS.get(listed.relation, listed.relation)} of {listed.source}"
    return "; ".join(filter(None, (origin, listed.note)))


def show_tree(screen: Screen, tree: Tree) -> None:
    """Nothing for a session that stands alone."""
    if tree.children:
        screen.line()
        screen.table(("agent", "state", "spent", "id"), _branches(tree, "", ""))
        screen.line(("Each session's spend includes its finished subagents'.", "dim"))


def _branches(tree: Tree, twig: str, stem: str) -> Iterator[Sequence[Part]]:
    name = f"{twig}{tree.status.agent}{' (successor)' if tree.relation == 'handoff' else ''}"
    state = ("erased", "dim") if tree.erased else state_label(tree.status)
    yield name, state, dollars(tree.status.spent.usd), tree.status.id
    for child in tree.children:
        is_last = child is tree.children[-1]
        yield from _branches(child, stem + ("└─ " if is_last else "├─ "), stem + ("   " if is_last else "│  "))


def _plain(value: object) -> str:
    """Bare if it is one word, and otherwise JSON, so that no value can pass for another field."""
    return value if isinstance(value, str) and value.split() == [value] and '"' not in value else to_json(value)
