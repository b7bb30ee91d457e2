"""The commands that serve an app until they are told to stop."""

import logging
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from sojourn.cli.escaping import suggest, visible
from sojourn.cli.options import AppName
from sojourn.cli.output import err, out
from sojourn.core.errors import SojournError
from sojourn.core.text import clean
from sojourn.runtime import logs

if TYPE_CHECKING:
    from sojourn.agent.app import App

LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    Option(envvar="SOJOURN_LOG_LEVEL", case_sensitive=False, help="The least that is logged."),
]


@contextmanager
def loaded(name: str, log_level: str) -> Iterator["App"]:
    """The app, with logging set up. Its secrets are kept out of the log, and out of an error from the block."""
    from sojourn.agent.app import App

    app = App.load(name)
    secrets = app.secret_values()
    logs.log_to_stderr(logging.getLevelNamesMapping()[log_level.upper()], escape=visible)
    logs.remove_secrets(secrets)
    try:
        yield app
    except SojournError as error:
        raise SojournError(clean(str(error), secrets)) from None


async def worker(app_name: AppName, log_level: LogLevel = "info") -> None:
    """Run an app's sessions. SIGTERM or Ctrl-C lets running calls finish."""
    from sojourn.runtime.worker import run_worker

    with loaded(app_name, log_level) as app:
        await run_worker(app)


async def dev(app_name: AppName, log_level: LogLevel = "info") -> None:
    """Run an app on this machine: Temporal, its UI and a worker."""
    from sojourn.runtime.connection import connect
    from sojourn.runtime.worker import stop_signals, working

    with loaded(app_name, log_level) as app, stop_signals() as stop:
        async with AsyncExitStack() as services:
            connection = await services.enter_async_context(connect(ui=True))
            running = await services.enter_async_context(working(app, connection.client))
            addresses = [
                ("Temporal", f"{connection.client.service_client.config.target_host}, queue {running.task_queue}"),
                ("its UI", connection.ui_url),
            ]
            out.line((f"Serving {', '.join(app.agents)}", "bold"), ("  Ctrl-C stops", "dim"))
            out.fields(addresses, indent=2)
            out.command("try", suggest("start", next(iter(app.agents)), "MESSAGE"), indent=2)
            await stop.wait()
            err.line("Stopping once the running calls have finished. Ctrl-C again stops now.")
