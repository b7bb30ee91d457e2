"""`sojourn usage`: what sessions have spent. It reads the store alone, and needs no Temporal."""

import sys
from datetime import UTC, datetime
from typing import Annotated

from typer import Option

from sojourn.cli.options import AsJson, OnlyAgent, OnlyOwner
from sojourn.cli.output import err, out, visible
from sojourn.core.errors import Refused
from sojourn.runtime import settings
from sojourn.sessions.wording import period


async def usage(
    by: Annotated[str, Option(metavar="WORDS", help="owner, agent, model or day, or several: owner,day.")] = "owner",
    since: Annotated[
        str | None, Option(metavar="DATE", help="The first day, in UTC: 2026-01-31, 2026-01, yesterday or 7d.")
    ] = None,
    until: Annotated[str | None, Option(metavar="DATE", help="The last day, which is included.")] = None,
    owner: OnlyOwner = None,
    agent: OnlyAgent = None,
    only_quotas: Annotated[bool, Option("--quotas", help="Only what is left of each quota.")] = False,
    as_json: AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Show what sessions have spent, open and erased ones too, and what is left of each quota."""
    from sojourn.cli.views.usage import show_quotas, show_usage
    from sojourn.sessions.dates import days_between
    from sojourn.sessions.usage import lines, quotas
    from sojourn.usage import report

    if as_json and as_csv:
        raise Refused("Give either --json or --csv.")
    store, grouped_by = settings.store(), report.groupings(by)
    if only_quotas:
        if since or until or as_csv:
            raise Refused(
                "--quotas shows them as they stand now, as text or JSON; leave out --since, --until and --csv."
            )
        balances = await quotas(store, owner, agent)
        if as_json:
            out.json(balances)
        elif balances:
            show_quotas(out, balances)
        else:
            err.line(f"No session{' of theirs' * bool(owner or agent)} has drawn on a quota, in {store.location}.")
        return
    first, last = days_between(since, until, datetime.now(UTC))
    found = await lines(store, first, last, owner, agent)
    rows = report.rows(found, grouped_by)
    if as_json:
        out.json([row.as_json() for row in rows])
    elif as_csv:
        text = report.as_csv(rows, grouped_by)
        out.data((visible(text.replace("\r\n", "\n")) if sys.stdout.isatty() else text).encode())
    elif rows:
        show_usage(out, rows, grouped_by, report.rows(found, [])[0], first, last)
    else:
        err.line(f"No usage{' of theirs' * bool(owner or agent)} {period(first, last)}, in {store.location}.")
    if not (as_json or as_csv) and (balances := await quotas(store, owner, agent)):
        out.line()
        show_quotas(out, balances)
    if caveat := await report.caveat(store):
        err.line((caveat, "yellow"))
