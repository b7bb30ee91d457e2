"""Replays: their progress, their outcomes and differences, and a step's prompt."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from sojourn.cli.output import Screen
from sojourn.core.text import to_json
from sojourn.core.wire import Json
from sojourn.replay.prompt import SentPrompt
from sojourn.replay.report import Ending, Replayed
from sojourn.sessions.wording import counted, dollars

_OUTCOME_STYLES = {"same": "green", "diverged": "red", "unknown": "yellow"}
_DIFF_STYLES = {"-": "red", "+": "green", "@": "dim"}


@contextmanager
def progress_bar(screen: Screen, total: int) -> Iterator[Callable[[object], None]]:
    """Gives what to call as each replay ends. Only a terminal is shown anything."""
    columns = "Replaying", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=screen.console, transient=True, disable=not screen.console.is_terminal) as bar:
        task = bar.add_task("", total=total)
        yield lambda _: bar.advance(task)


def show_replays(screen: Screen, found: list[Replayed]) -> None:
    rows = [(each.id, _outcome(each), str(each.step or "-"), _ended(each.before), _ended(each.after)) for each in found]
    screen.table(("id", "outcome", "step", "before", "after"), rows)
    for each in (each for each in found if each.outcome != "same"):
        screen.line()
        screen.line((each.id, "bold"), "  ", _outcome(each), f" at step {each.step}" if each.step else "")
        screen.block(each.detail or "", indent=2)
        for line in each.diff.split("\n") if each.diff else ():
            screen.line("  ", (line, _DIFF_STYLES.get(line[:1], "")))
    counts = Counter[str](each.outcome for each in found)
    before, after = sum(each.before.usd for each in found), sum(each.after.usd for each in found)
    screen.line()
    screen.line(
        ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in _OUTCOME_STYLES if counts[outcome]),
        f". The sessions cost {dollars(before)}, and replaying them {dollars(after)}.",
    )


def _outcome(replayed: Replayed) -> tuple[str, str]:
    return replayed.outcome, _OUTCOME_STYLES[replayed.outcome]


def _ended(ending: Ending) -> str:
    """Of a journal that cannot be read, only the stop reason may be known."""
    counts = f", {counted(ending.steps, 'step')}, {dollars(ending.usd)}"
    return f"{ending.stop_reason or 'unfinished'}{counts}" if ending.steps or ending.usd else ending.stop_reason or "-"


def show_prompt(screen: Screen, sent: SentPrompt) -> None:
    parts = [("model", [sent.model]), ("system", [sent.system]), ("tools", list(map(to_json, sent.tools)))]
    parts += [(message["role"], list(map(_as_text, message["content"]))) for message in sent.messages]
    for heading, texts in parts:
        screen.line((heading, "bold"))
        for text in texts:
            screen.block(text, indent=2)


def _as_text(block: Json) -> str:
    return str(block["text"]) if block["type"] == "text" else to_json(block)
