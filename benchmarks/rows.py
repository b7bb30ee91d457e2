"""From each measure's raw figures to its rows of the table. The targets are here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import exp, log, sqrt
from statistics import geometric_mean, mean, median, stdev

from benchmarks.workload import Json

NAMES = {"sojourn": "Sojourn", "floor": "Floor", "bare": "Bare step", "peer": "Pydantic AI"}
STORES = {"folder": "in a folder", "s3": "on S3"}
JOURNAL_BYTES = 2500
"""An allowance for a command's two journal entries, which the `workspace` measure does not write."""
TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Target:
    figure: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool:
        if self.at_least is not None:
            return self.figure >= self.at_least
        return self.at_most is not None and self.figure <= self.at_most

    @property
    def wanted(self) -> str:
        return f"at most {self.at_most:g}" if self.at_least is None else f"at least {self.at_least:g}"


@dataclass(frozen=True)
class Row:
    label: str
    values: Mapping[str, float]
    """By contender."""
    unit: str
    target: Target


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def against(values: Mapping[str, float], other: str, **bound: float) -> Target:
    return Target(values["sojourn"] / values[other], f"{TIMES} {_called(other)}", **bound)


def _called(contender: str) -> str:
    return "the floor" if contender == "floor" else NAMES[contender]


def by_contender(figures: Json, value: Callable[[Json], float]) -> dict[str, float]:
    return {contender: value(figures[contender]) for contender in NAMES if contender in figures}


def paired(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, str]:
    """The geometric mean of the ratios in the rounds that both had, and its standard error."""
    logs = [log(one / other) for one, other in zip(ours, theirs, strict=False)]
    return exp(mean(logs)), f" ±{stdev(logs) / sqrt(len(logs)):.0%}" if logs[1:] else ""


def _in_rounds(label: str, samples: Mapping[str, Sequence[float]], unit: str, other: str, **bound: float) -> Row:
    figure, error = paired(samples["sojourn"], samples[other])
    words = f"{TIMES} {_called(other)}{error}"
    if other == "floor" and "bare" in samples:
        bare, error = paired(samples["bare"], samples[other])
        words += f" (bare step {number(bare)}{TIMES}{error})"
    values = {contender: geometric_mean(each) for contender, each in samples.items()}
    return Row(label, values, unit, Target(figure, words, **bound))


def _samples(figures: Json, name: str) -> dict[str, list[float]]:
    return {contender: figures[contender][name] for contender in NAMES if contender in figures}


def first_and_last_tenth(totals: Sequence[float]) -> tuple[float, float]:
    """How much a running total, read at even intervals, grew in each."""
    tenth = (len(totals) - 1) // 10
    return totals[tenth] - totals[0], totals[-1] - totals[-1 - tenth]


def steps(figures: Json) -> Iterator[Row]:
    for label, length, name, most in (
        ("Time", "short", "ms", 1.3),
        ("Worker CPU", "short", "cpu_ms", 1.7),
        ("Worker CPU", "long", "cpu_ms", 2.5),
    ):
        samples, count = _samples(figures[length], name), figures[length]["steps"]
        yield _in_rounds(f"{label} per step, {count} steps", samples, " ms", "floor", at_most=most)


def throughput(figures: Json) -> Iterator[Row]:
    samples = {contender: [1000 / ms for ms in times] for contender, times in _samples(figures, "ms").items()}
    for other, least in (("floor", 0.7), ("peer", 2)):
        if other in samples:
            yield _in_rounds(f"Steps a second, {figures['sessions']} sessions", samples, "", other, at_least=least)


def long_call(figures: Json) -> Iterator[Row]:
    ours, helper = median(figures["sojourn_ms"]), median(figures["helper_ms"])
    target = Target(ours / helper, f"{TIMES} the SDK's stream helper alone ({number(helper)} ms)", at_most=0.5)
    yield _ours("Worker CPU for a session with one 60 KB call", ours, " ms", target)


def actions(figures: Json) -> Iterator[Row]:
    for name, how, most in (("default", "by default", 12), ("long_failover", "with a 60 s failover", 5)):
        label = f"Temporal actions for a step with a {figures['seconds']:g} s reply, {how}"
        yield _ours(label, figures[name], "", Target(figures[name], " actions", at_most=most))


def streams(figures: Json) -> Iterator[Row]:
    for store, where in STORES.items():
        overload = figures[store]["overload"]
        crowd = f"{overload['sessions']} sessions on one worker, with replies of {figures['reply_seconds']:g} s"
        label = f"{crowd}, {where}: time per step"
        target = Target(overload["with_lost_calls"], " sessions lost a call", at_most=0)
        yield _ours(label, overload["step_seconds"], " s", target)


def no_workspace(figures: Json) -> Iterator[Row]:
    for what, name in (("time", "ms"), ("worker CPU", "cpu_ms")):
        ours, before = (median(figures[contender][name]) for contender in ("sojourn", "released"))
        target = Target(ours / before, f"{TIMES} the first release ({number(before)} ms)", at_most=1)
        yield _ours(f"An agent with no workspace: {what} per step", ours, " ms", target)


def history(figures: Json) -> Iterator[Row]:
    size = by_contender(figures, lambda each: each["bytes"] / each["steps"] / 1000)
    events = by_contender(figures, lambda each: each["events"] / each["steps"])
    yield Row("History per step", size, " KB", Target(size["sojourn"], " KB", at_most=3))
    yield Row("Events per step", events, "", Target(events["sojourn"], " events", at_most=13))


def store(figures: Json) -> Iterator[Row]:
    target = Target(figures["bytes"] / figures["transcript_bytes"], f"{TIMES} the transcript", at_most=1.5)
    yield _ours(f"Store size, {figures['steps']} steps", figures["bytes"] / 1e6, " MB", target)


def cache(figures: Json) -> Iterator[Row]:
    tokens = figures["tokens"]
    share = 100 * tokens["cache_read"] / (tokens["input"] + tokens["cache_read"] + tokens["cache_write"])
    label = "Prompt read from the cache: {steps} steps, {restarts} restarts, {compactions} compactions"
    yield _ours(label.format_map(figures), share, "%", Target(share, "%", at_least=93))


def deferred(figures: Json) -> Iterator[Row]:
    for what, name in (("Tokens of", "tokens"), ("Tokens reserved for", "reserved")):
        ours, label = figures["deferred"][name], f"{what} a first prompt with {figures['tools']} deferred tools"
        yield _ours(label, ours, "", Target(ours / figures["none"][name], f"{TIMES} that with none", at_most=1.2))


def recovery(figures: Json) -> Iterator[Row]:
    yield Row("From `kill -9` to progress", figures, " s", against(figures, "peer", at_most=0.2))


def startup(figures: Json) -> Iterator[Row]:
    ls, bare = median(figures["ls_ms"]), median(figures["import_ms"])
    yield _ours("`sojourn ls`", ls, " ms", Target(ls / bare, f"{TIMES} `import temporalio.client`", at_most=2))


def waiting(figures: Json) -> Iterator[Row]:
    few, many, idle = figures["few"], figures["many"], 100 * figures["idle_cpu_share"]
    label, page = f"{many['sessions']:,} waiting", median(many["inbox_ms"])
    growth = Target(page / median(few["inbox_ms"]), f"{TIMES} its time with {few['sessions']}", at_most=2)
    yield _ours(f"{label}: worker memory", many["rss_mb"], " MB", Target(many["rss_mb"], " MB", at_most=500))
    yield _ours(f"{label}: worker CPU", idle, "%", Target(idle, "% of a core", at_most=2))
    yield _ours(f"{label}: the inbox's first page", page, " ms", growth)


def marathon(figures: Json) -> Iterator[Row]:
    count, memory = figures["step"][-1], figures["rss_mb"]
    label, tenth = f"{count:,} steps", f"{count // 10:,}"
    for what, name in (("time", "seconds"), ("CPU", "cpu_seconds")):
        first, last = first_and_last_tenth(figures[name])
        target = Target(last / first, f"{TIMES} the first {tenth}", at_most=1.1)
        yield _ours(f"{label}: {what} per step in the last {tenth}", 1000 * last / (count // 10), " ms", target)
    early, late = max(memory[: len(memory) // 10 + 1]), max(memory[-(len(memory) // 10) :])
    growth = Target(late / early, f"{TIMES} the first {tenth}", at_most=1.1)
    yield _ours(f"{label}: worker memory in the last {tenth}", late, " MB", growth)
    peak = Target(max(memory), " MB", at_most=300)
    yield _ours(f"{label}, {figures['compactions']} compactions: peak worker memory", max(memory), " MB", peak)


def workspace(figures: Json) -> Iterator[Row]:
    files, steps = f"{figures['files']:,} files", f"{figures['steps']:,}"
    stores = {name: label for name, label in STORES.items() if name in figures["memory_mb"]}
    for label, measure, baseline, most in (
        ("added to a command that changes one", "command_ms", "git add -A && git commit", 1.5),
        ("cold restore after 1 step", "restore_first_ms", "tar --zstd -x", 1.5),
        (f"cold restore after {steps} steps", "restore_last_ms", "tar --zstd -x", 1.5),
        ("first snapshot", "first_ms", "tar --zstd -c", 2),
    ):
        theirs = median(figures[measure]["baseline"])
        for name, where in stores.items():
            ours = median(figures[measure][name])
            target = Target(ours / theirs, f"{TIMES} `{baseline}` ({number(theirs)} ms)", at_most=most)
            yield _ours(f"{files}, {where}: {label}", ours, " ms", target)
    ours, theirs = (max(figures["first_bytes"][name] for name in names) / 1e6 for names in (stores, ["baseline"]))
    target = Target(ours / theirs, f"{TIMES} `tar --zstd -c` ({number(theirs)} MB)", at_most=1.5)
    yield _ours(f"{files}: size of the first snapshot", ours, " MB", target)

    stored = [size + JOURNAL_BYTES for size in figures["stored_bytes"]]
    allowed = [2 * size + 4000 for size in figures["changed_bytes"]]
    worst = max(size / budget for size, budget in zip(stored, allowed, strict=True))
    target = Target(worst, f"{TIMES} twice the changed file plus 4 KB, for the command that came closest", at_most=1)
    yield _ours(f"{files}: mean stored for each of {steps} later commands", mean(stored) / 1000, " KB", target)
    for name, where in stores.items():
        label = f"A file of {figures['big_file_mb']:,} MB, {where}: more memory while it is stored and restored"
        yield _ours(label, figures["memory_mb"][name], " MB", Target(figures["memory_mb"][name], " MB", at_most=300))


def usage(figures: Json) -> Iterator[Row]:
    for name, where in STORES.items():
        for what, key in (
            (("`sojourn usage`", "command_ms"), ("`Sessions.usage`", "call_ms")) if name in figures else ()
        ):
            few, many = (median(figures[name][key][size]) for size in ("few", "many"))
            target = Target(many / few, f"{TIMES} its time with {figures['few']:,}", at_most=2)
            yield _ours(f"{what} for a month of {figures['many']:,} sessions, {where}", many, " ms", target)


def quota(figures: Json) -> Iterator[Row]:
    label = "Time per step with a dollar quota, {sessions} sessions of one owner, on S3".format_map(figures)
    figure, error = paired(figures["metered"], figures["reader"])
    target = Target(figure, f"{TIMES} that with none{error}", at_most=1.15)
    yield _ours(label, geometric_mean(figures["metered"]), " ms", target)


def ceiling(figures: Json) -> Iterator[Row]:
    label = "A quota of ${quota_usd:g} under {sessions} sessions, 2 workers and {kills} kills".format_map(figures)
    billed, unused = figures["billed_usd"], figures["quota_usd"] - figures["charged_usd"]
    yield _ours(
        f"{label}: billed", billed, " USD", Target(billed / figures["quota_usd"], f"{TIMES} the quota", at_most=1)
    )
    target = Target(unused / figures["least_reservation_usd"], f"{TIMES} one reservation", at_most=1)
    yield _ours(f"{label}: left, with lost calls charged at their reservations", unused, " USD", target)


def handover(figures: Json) -> Iterator[Row]:
    ours = median(figures["next_ms"])
    target = Target(ours / median(figures["new_ms"]), f"{TIMES} a new session's time to its first", at_most=3)
    yield _ours("From a freed place to the next session's first step", ours, " ms", target)


def queued(figures: Json) -> Iterator[Row]:
    label, idle = f"{figures['sessions']:,} queued", 100 * figures["cpu_seconds"] / figures["seconds"]
    actions = 60 * figures["actions"] / figures["seconds"]
    yield _ours(f"{label}: worker CPU", idle, "%", Target(idle, "% of a core", at_most=2))
    target = Target(100 * actions / figures["sessions"], " for each 100", at_most=1)
    yield _ours(f"{label}: Temporal actions a minute", actions, "", target)


def batch(figures: Json) -> Iterator[Row]:
    count, seconds = figures["sessions"], figures["batch_seconds"]
    target = Target(figures["direct_seconds"] / seconds, f"{TIMES} starting them directly", at_least=0.8)
    yield _ours(f"Sessions a second in a batch of {count:,}", count / seconds, "", target)


def replay(figures: Json) -> Iterator[Row]:
    label = f"A recorded replay of {figures['sessions']} sessions of {figures['steps']} steps"
    target = Target(figures["replay_seconds"] / figures["run_seconds"], f"{TIMES} running them", at_most=1)
    yield _ours(label, figures["replay_seconds"], " s", target)


def thread(figures: Json) -> Iterator[Row]:
    for kind, what in (("thread", "A thread"), ("forks", "A chain of forks")):
        few, many = figures[kind]["few"], figures[kind]["many"]
        for name, label, scale, unit in (("bytes", "stored", 1e6, " MB"), ("reads", "store reads", 1, "")):
            target = Target(many[name] / few[name], f"{TIMES} that of {few['sessions']}", at_most=12)
            yield _ours(f"{what}, {many['sessions']} sessions: {label}", many[name] / scale, unit, target)


def reach(figures: Json) -> Iterator[Row]:
    few, many = figures["few"], figures["many"]
    for name, label in (
        ("fork", "a fork from a checkpoint"),
        ("fork_from_end", "a fork from the end"),
        ("rewind", "a rewind"),
        ("boundary_running", "`boundary`, running"),
        ("boundary", "`boundary`, closed"),
        ("checkpoints", "`checkpoints`"),
        ("recall", "a `recall` that misses"),
    ):
        target = Target(many[name] / few[name], f"{TIMES} that at {few['steps']:,}", at_most=2)
        yield _ours(f"Store reads at {many['steps']:,} steps: {label}", many[name], "", target)


def _ours(label: str, value: float, unit: str, target: Target) -> Row:
    return Row(label, {"sojourn": value}, unit, target)


ROWS: dict[str, Callable[[Json], Iterator[Row]]] = {
    rows.__name__: rows
    for rows in (
        *(steps, throughput, long_call, actions, streams, no_workspace),
        *(history, store, marathon, waiting, cache, deferred, recovery, startup, usage, workspace),
        *(quota, ceiling, handover, queued, batch, replay),
        *(thread, reach),
    )
}


def rows_of(results: Json) -> list[Row]:
    return [row for name, rows in ROWS.items() if name in results for row in rows(results[name]["figures"])]
