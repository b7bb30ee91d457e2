"""The commands for trying a change to an app before it is deployed."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from sojourn.cli import parsing
from sojourn.cli.commands.servers import loaded
from sojourn.cli.connection import connected, has_temporal
from sojourn.cli.options import AppName, AsJson, OnlyAgent, SessionId, Since
from sojourn.cli.output import err, out
from sojourn.core.errors import Refused
from sojourn.runtime import settings
from sojourn.sessions.dates import start_of

if TYPE_CHECKING:
    from sojourn.agent.app import App
    from sojourn.journal.cards import Card
    from sojourn.replay.replays import Check
    from sojourn.store import Store


async def replay(
    app_name: AppName,
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="The sessions, or all of the app's.")] = None,
    agent: OnlyAgent = None,
    since: Since = None,
    recorded: Annotated[bool, Option("--recorded", help="Use the model's recorded replies too. It is free.")] = False,
    check: Annotated[
        str | None, Option(metavar="NAME", help="A function in the app that judges before and after.")
    ] = None,
    usd: Annotated[str | None, Option(metavar="DOLLARS", help="The most to spend on all of them.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run an app on past sessions, with no side effects. Exits with 1 if any diverged."""
    from sojourn.cli.live.foreground import require_credentials
    from sojourn.cli.views.replays import progress_bar, show_replays
    from sojourn.replay.replays import replay_all

    with loaded(app_name, "warning") as app:
        judge, store = None if check is None else _function_in(app, check), settings.store()
        most = parsing.usd(usd)
        cards = await _chosen(app, store, ids, agent, since)
        for name in () if recorded else sorted({card.agent for card in cards} & app.agents.keys()):
            require_credentials(app, app.agents[name])
        with progress_bar(err, len(cards)) as advance:
            found = await replay_all(app, store, cards, recorded=recorded, check=judge, usd=most, on_each=advance)
    if as_json:
        out.json(found)
    elif found:
        show_replays(out, found)
    if not found:
        err.line(f"No session in {store.location} matches, so nothing was replayed.")
    if any(each.outcome == "diverged" for each in found):
        raise Exit(1)


async def _chosen(
    app: "App", store: "Store", ids: list[str] | None, agent: str | None, since: str | None
) -> list["Card"]:
    from sojourn.replay.selection import card_of, cards_of

    if ids and (agent is not None or since is not None):
        raise Refused("--agent and --since choose sessions, so give them or ids, not both.")
    if ids:
        return list({card.journal.run: card for card in [await card_of(store, id) for id in ids]}.values())
    earliest = None if since is None else start_of(since, datetime.now(UTC))
    return await cards_of(store, app.agents if agent is None else [app.agent_named(agent).name], earliest)


def _function_in(app: "App", name: str) -> "Check":
    function: Check | None = getattr(app.module, name, None)
    if function is None or not callable(function):
        raise Refused(f"The app has no function {name!r:.80}; --check names one that takes before and after.")
    return function


async def check(app_name: AppName, as_json: AsJson = False) -> None:
    """List the open sessions that deploying an app would disturb. Exits with 1 if there are any."""
    from sojourn.replay.disturbances import disturbances
    from sojourn.sessions import index

    with loaded(app_name, "warning") as app:
        if not has_temporal():  # It would find no session, and so let any deploy through.
            raise Refused("There is no Temporal to check; set TEMPORAL_ADDRESS, or run this where `sojourn dev` runs.")
        async with connected() as sessions:
            running = index.all_pages(lambda after: index.search(sessions, [], after=after))
            statuses = [status async for status in running if status.state != "closed"]
            found = await disturbances(app, sessions.store, statuses)
    if as_json:
        out.json(found)
    else:
        if found:
            out.table(("id", "agent", "what would happen"), [(each.id, each.agent, each.detail) for each in found])
        count = len({each.id for each in found})
        err.line(f"Open sessions on task queue {sessions.task_queue}: {len(statuses):,}. Disturbed: {count:,}.")
    if found:
        raise Exit(1)


async def prompt(
    session: SessionId,
    step: Annotated[int | None, Option(metavar="N", min=1, help="From 1.", show_default="the latest")] = None,
    as_json: AsJson = False,
) -> None:
    """Print what the model was sent for a step."""
    from sojourn.cli.views.replays import show_prompt
    from sojourn.replay.prompt import prompt_at
    from sojourn.replay.selection import card_of

    sent = await prompt_at(store := settings.store(), await card_of(store, session), step)
    out.json(sent) if as_json else show_prompt(out, sent)
    if sent.gone:
        said = f"The model was sent the results of {', '.join(sent.gone)}, which were not kept. A note stands for each."
        err.line((said, "yellow"))


async def export(
    session: SessionId,
    file: Annotated[Path, Argument(metavar="FILE", help="Where to write it.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a session, with its subagents and successors, to one file that a test can replay."""
    from sojourn.replay.export import export_to
    from sojourn.replay.selection import card_of

    lacking = await export_to(file, store := settings.store(), await card_of(store, session), overwrite=overwrite)
    err.line(f"Wrote {file}. It holds all that was said in the session, so read it before you commit it.")
    for child in lacking:
        err.line(f"It lacks {child}, which has no journal. If that has yet to begin, export again once it has.")
