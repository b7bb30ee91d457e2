"""`sojourn memory`: what agents have saved for later sessions. It reads the store alone, and needs no Temporal."""

import asyncio
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Context, Option

from sojourn.cli.groups import group
from sojourn.cli.options import AsJson, Yes
from sojourn.cli.output import err, local_time, out
from sojourn.cli.parsing import confirm
from sojourn.core.errors import NotFound, Refused
from sojourn.core.wire import Json
from sojourn.runtime import settings
from sojourn.sessions.wording import counted, time_left

if TYPE_CHECKING:
    from sojourn.memory import MemoryEntry, Scope

Owner = Annotated[str | None, Option(metavar="NAME", help="This owner's memory.")]
Agent = Annotated[str | None, Option(metavar="NAME", help="The memory that this agent keeps for all owners.")]
Expired = Annotated[bool, Option("--expired", help="Include what has expired but is still stored.")]
Path = Annotated[str, Argument(metavar="PATH", help="As listed; /memories/ may be left out.")]


class ScopedEntry(NamedTuple):
    scope: "Scope"
    entry: "MemoryEntry"

    def as_json(self) -> Json:
        fields = ("path", "size", "session", "written_at", "expires_at")
        return {"scope": self.scope.kind, "name": self.scope.name} | {
            name: getattr(self.entry, name) for name in fields
        }


async def ls(owner: Owner = None, agent: Agent = None, expired: Expired = False, as_json: AsJson = False) -> None:
    """List memories, each with the session that wrote it."""
    now = datetime.now(UTC)
    found = [each for each in await _entries(owner, agent) if expired or each.entry.is_live(now)]
    if as_json:
        out.json([each.as_json() for each in found])
    elif found:
        rows = [(_named(s), e.path, f"{e.size:,}", local_time(e.written_at), _expiry(e), e.session) for s, e in found]
        out.table(("scope", "path", "bytes", "written", "expires", "session"), rows)
    else:
        err.line(
            f"No memories{'' if owner is None and agent is None else ' of theirs'} in {settings.store().location}."
        )


async def show(path: Path, owner: Owner = None, agent: Agent = None, as_json: AsJson = False) -> None:
    """Print one memory."""
    target, found = await _entries_at(path, owner, agent)
    scope, entry = found[0]
    if entry.path != target:
        raise Refused(f"{target} is a directory; name a file in it, such as {entry.path}.")
    if as_json:
        out.json(found[0].as_json() | {"text": entry.text})
        return
    out.line((entry.path, "bold"), f"  {_named(scope)}")
    about = {"session": entry.session, "written": local_time(entry.written_at), "expires": _expiry(entry)}
    out.fields(about.items())
    out.line()
    out.block(entry.text, indent=2)


def rm(path: Path, owner: Owner = None, agent: Agent = None, yes: Yes = False, as_json: AsJson = False) -> None:
    """Remove a memory or, after asking, a directory of them. /memories removes the whole scope."""
    from sojourn.memory import Memories
    from sojourn.memory.entries import ROOT

    target, found = asyncio.run(_entries_at(path, owner, agent))
    scope, paths = found[0].scope, [each.entry.path for each in found]
    if paths != [target]:
        err.line(f"{target} of {_named(scope)} holds {counted(len(paths), 'file')}.")
        confirm("Remove all of it?", given=yes)
    memories = Memories(settings.store(), scope)
    removed = asyncio.run(memories.remove(target))
    if target == ROOT:
        asyncio.run(memories.erase())
    if as_json:
        out.json({"scope": scope.kind, "name": scope.name, "removed": removed})
    else:
        out.line(f"Removed {target if paths == [target] else counted(len(removed), 'file')} from {_named(scope)}.")


memory = group(
    "memory", "List, show and remove what agents have saved. With no command, list it.", {"Commands": [ls, show, rm]}
)


@memory.callback(invoke_without_command=True)
def _without_subcommand(context: Context, owner: Owner = None, agent: Agent = None, as_json: AsJson = False) -> None:
    if (command := context.invoked_subcommand) is None:
        asyncio.run(ls(owner, agent, as_json=as_json))
    elif owner is not None or agent is not None or as_json:
        raise Refused(f"Put the options after the command, as in `sojourn memory {command} … --owner NAME`.")


async def _entries(owner: str | None, agent: str | None) -> list[ScopedEntry]:
    """Expired or not."""
    from sojourn.memory import Memories, Scope, scopes

    if owner is not None and agent is not None:
        raise Refused("A memory is an owner's or an agent's; give --owner or --agent, not both.")
    store, ever = settings.store(), datetime.min.replace(tzinfo=UTC)
    if owner is not None:
        chosen = [Scope("owner", owner.strip())]
    else:
        chosen = await scopes(store) if agent is None else [Scope("agent", agent.strip())]
    entries = await asyncio.gather(*(Memories(store, scope).entries(ever) for scope in chosen))
    return [ScopedEntry(scope, entry) for scope, kept in zip(chosen, entries, strict=True) for entry in kept]


async def _entries_at(path: str, owner: str | None, agent: str | None) -> tuple[str, list[ScopedEntry]]:
    """The path in full, and what is at or under it, all in one scope."""
    from sojourn.memory.entries import is_within, typed_path

    entries = await _entries(owner, agent)
    target = typed_path(path, (each.entry for each in entries))
    found = [each for each in entries if is_within(each.entry.path, target)]
    if not found:
        raise NotFound(f"There is no memory at {target}; `sojourn memory ls` lists them.")
    if len(holders := {found.scope for found in found}) > 1:
        raise Refused(f"{len(holders):,} scopes have {target}; choose one with --owner or --agent.")
    return target, found


def _named(scope: "Scope") -> str:
    return f"{scope.kind} {scope.name}"


def _expiry(entry: "MemoryEntry") -> str:
    return time_left(entry.expires_at) if entry.expires_at else "never"
