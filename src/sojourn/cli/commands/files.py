"""The commands that show a session's workspace. They need no worker."""

import sys
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from sojourn.cli.connection import connected
from sojourn.cli.options import AsJson, SessionId
from sojourn.cli.output import err, out

At = Annotated[int | None, Option(metavar="N", min=0, help="At this checkpoint.", show_default="now")]
_STYLES = {"+": "green", "-": "red", "@": "cyan", "#": "yellow", " ": "", "\\": "dim"}


async def files(
    session: SessionId,
    at: At = None,
    to: Annotated[str | None, Option(metavar="FOLDER", help="Write them into this new or empty folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """List a session's files, or write them out."""
    if to == "":
        raise BadParameter("name a folder", param_hint="--to")
    async with connected() as sessions:
        if to is not None:
            await sessions.save_files(session, Path(to), at=at)
            err.line(f"Wrote the files to {to}.")
            if not as_json:
                return
        found = await sessions.files(session, at=at)
    if as_json:
        out.json([file.model_dump(exclude_none=True) for file in found])
    elif found:
        rows = [("link", f"{f.path} -> {f.link}") if f.link else (f"{f.size:,}", f.path) for f in found]
        out.table(("bytes", "path"), rows)
    else:
        err.line("The workspace has no files.")


async def diff(
    session: SessionId,
    start: Annotated[int, Option("--from", metavar="N", min=0, help="From this checkpoint.")] = 0,
    at: At = None,
    binary: Annotated[bool, Option("--binary", help="Include binary files, for `git apply`.")] = False,
) -> None:
    """Print how a session changed its files, as a unified diff."""
    from sojourn.snapshots.diff import LEFT_OUT

    left_out, is_empty = 0, True
    async with connected() as sessions:
        async for patch in sessions.diff(session, start=start, at=at, binary=binary):
            left_out, is_empty = left_out + patch.startswith(LEFT_OUT), False
            if sys.stdout.isatty():
                for line in patch.decode(errors="backslashreplace").removesuffix("\n").split("\n"):
                    out.line((line, _STYLES.get(line[:1], "bold")))
            else:
                out.data(patch)
    if is_empty:
        err.line("No file differs.")
    elif left_out:
        remedy = "`sojourn files --to` has them all" + ("" if binary else ", and --binary adds those that are binary")
        err.line((f"Files left out of this diff: {left_out:,}. {remedy}.", "yellow"))
