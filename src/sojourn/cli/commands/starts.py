"""The commands that start a session. `run` stays with it; the others print its id, and nothing else, on stdout."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sojourn.cli import options, parsing
from sojourn.cli.commands.servers import LogLevel, loaded
from sojourn.cli.connection import connected
from sojourn.cli.options import AgentName, AsJson, By
from sojourn.cli.output import err, out, suggest
from sojourn.core.errors import Refused, Unavailable

if TYPE_CHECKING:
    from sojourn.sessions.client import Sessions


INTERRUPTED = 130


async def run(
    app_name: options.AppName,
    message: Annotated[str | None, Argument(metavar="[MESSAGE]", help=options.MESSAGE_HELP)] = None,
    *,
    agent: Annotated[str | None, Option(metavar="NAME", help="Which of the app's agents.")] = None,
    resume: Annotated[str | None, Option(metavar="ID", help="Go on with a session; MESSAGE is sent to it.")] = None,
    start_options: options.StartOptions,
    by: By,
    log_level: LogLevel = None,
    as_json: AsJson = False,
) -> int:
    """Run one session in the foreground. Exits 0 only if its work finished."""
    from sojourn.cli.live.foreground import Foreground

    text, attached = message and parsing.message(message), parsing.files(start_options.files)
    given = start_options.parsed()
    if resume is not None and given:
        raise Refused(
            f"--resume goes on with a session as it is, so it takes no {', '.join(given)}; "
            "leave that out, or use `sojourn set-limits`, `authorize` or `fork`."
        )
    # With --json, whatever the app itself prints must stay off stdout too.
    with (
        redirect_stdout(sys.stderr if as_json else sys.stdout),
        loaded(app_name, log_level, default_level="warning") as app,
    ):
        foreground = Foreground(app, app_name, err if as_json else out, by)
        if resume is None:
            status = await foreground.start(agent, text, attached, given)
        else:
            status = await foreground.resume(resume, agent, text, attached)
    if status is None:
        return INTERRUPTED
    if as_json:
        out.json(status)
    return 0 if status.finished else 1


async def start(
    agent: AgentName,
    message: options.Message,
    start_options: options.StartOptions,
    *,
    by: By,
    as_json: AsJson = False,
) -> None:
    """Start a session for the workers to run, and print its id."""
    from sojourn.agent.start import Start

    given = Start(parsing.message(message), files=parsing.files(start_options.files), **start_options.parsed())
    async with connected(to_start=True) as sessions:
        await _announce(sessions, await sessions.start(agent, given, by=by), as_json=as_json)


async def batch(
    agent: AgentName,
    file: Annotated[str, Argument(metavar="FILE", help='JSON Lines, such as {"message": "…"}, or - for stdin.')],
    *,
    id: Annotated[str | None, Option("--id", metavar="ID", help="The same id starts nothing twice.")] = None,
    usd: Annotated[str | None, Option(metavar="DOLLARS", help="The most that they may spend together.")] = None,
    running: Annotated[int, Option(metavar="N", help="The most that are open at once.")] = 16,
    by: By,
    as_json: AsJson = False,
) -> int:
    """Run a session for each line of a file, on one budget. Exits 0 only if all finished."""
    from sojourn.agent.batch import Batch
    from sojourn.cli.batch_file import read_starts
    from sojourn.cli.views.batches import follow_batch, show_results

    budget = parsing.usd(usd)
    given = Batch(read_starts(file), id=id, usd=budget, running=running)
    async with connected(to_start=True) as sessions:
        if given.id and await sessions.is_batch(given.id):
            err.line(("Started before: ", "yellow"), f"{given.id} keeps the starts and the options that it had then.")
        id = await sessions.batch(agent, given, by=by)
        err.line(("It goes on if this command ends. To stop it: ", "dim"), (suggest("stop", id), "cyan"))
        ended = await follow_batch(err, sessions.batch_changes(id))
        statuses = await sessions.batch_results(id)
    if as_json:
        out.json(statuses)
    else:
        show_results(out, statuses)
    return 0 if ended.finished else 1


async def fork(
    session: options.SessionId,
    *,
    at: Annotated[int | None, Option(metavar="N", help="The checkpoint.", show_default="the latest")] = None,
    before: Annotated[
        int | None, Option(metavar="STEP", help="In place of --at: take this step again, from all that it was sent.")
    ] = None,
    message: Annotated[str, Option(metavar="TEXT", help=options.MESSAGE_HELP, show_default=False)] = "",
    clean: Annotated[bool, Option("--clean", help="Keep only the task, facts and notes.")] = False,
    id: options.NewId = None,
    files: options.Files = None,
    keep_open: options.KeepOpen = False,
    limit_options: options.LimitOptions,
    by: By,
    as_json: AsJson = False,
) -> None:
    """Start a new session from another's checkpoint, and print its id."""
    text, attached = parsing.message(message), parsing.files(files)
    limits = limit_options.parsed()
    async with connected(to_start=True) as sessions:
        forked = await sessions.fork(
            session,
            at=at,
            before=before,
            id=id,
            message=text,
            files=attached,
            clean=clean,
            limits=limits,
            keep_open=keep_open,
            by=by,
        )
        await _announce(sessions, forked, as_json=as_json)


async def _announce(sessions: "Sessions", session: str, *, as_json: bool) -> None:
    if as_json:
        try:
            out.json(await sessions.status(session, live=False))
        except Unavailable:  # It has started, so this must not say to try again.
            out.json({"id": session})
    else:
        out.line(session)
    if await sessions.ask_worker(session) is None:
        err.line(("Queued: ", "yellow"), "no worker answered. It begins as soon as `sojourn worker APP` is running.")
    elif err.console.is_terminal:
        err.line(("to follow ", "dim"), (suggest("watch", session), "cyan"))
