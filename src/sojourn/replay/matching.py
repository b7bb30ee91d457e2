"""Pairing a replay's calls with its source's, and holding it to the source's side effects."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain, islice

from sojourn.agent.tools import BaseTool
from sojourn.core.boundary import acts, only_looks
from sojourn.core.errors import Refused
from sojourn.core.grants import is_same
from sojourn.core.text import line, to_json
from sojourn.core.wire import Json
from sojourn.replay.report import Finding, diff_of
from sojourn.replay.source import SourceCall


@dataclass(frozen=True)
class _Call:
    """One of the replay's."""

    name: str
    arguments: Json
    tool: BaseTool | None
    pair: SourceCall | None

    @property
    def acts(self) -> bool:
        if self.tool is None or only_looks(self.name, self.arguments):
            return False
        return acts(self.tool.effect) or self.tool.role in ("delegate", "handoff")


class CallMatcher:
    def __init__(self, calls: list[SourceCall]) -> None:
        self._unpaired: defaultdict[str, list[SourceCall]] = defaultdict(list)
        for call in calls:
            self._unpaired[call.tool].append(call)
        self._effects = {call.index: call for call in calls if call.is_effect}
        """Those that the replay has yet to make, in order."""
        self._latest: dict[str, _Call] = {}
        """By id, the calls of the replay's latest reply."""
        self._paired_effect = -1
        self._changed_files: SourceCall | None = None
        """The latest of each."""

    def pair(self, calls: Iterable[tuple[Json, BaseTool | None]]) -> None:
        """For a new reply: each of its calls, with today's tool. Each of the source's calls is given once."""
        self._latest = {
            block["id"]: _Call(block["name"], block["input"], tool, self._take(block["name"], block["input"], tool))
            for block, tool in calls
        }

    def pair_of(self, id: str) -> SourceCall | None:
        return self._latest[id].pair if id in self._latest else None

    def paired(self, id: str) -> SourceCall:
        """Raises Finding if the source made no such call."""
        if (call := self._latest[id]).pair:
            return call.pair
        nearest = next(iter(self._unpaired[call.name]), None) or (self._next_effect if call.acts else None)
        detail = f"It calls {_spelled(call.name, call.arguments)}, which the source did not."
        diff = diff_of(nearest and _shown(nearest), {call.name: call.arguments})
        raise Finding("diverged" if call.acts else "unknown", detail, diff)

    def make(self, id: str, arguments: Json | None = None) -> SourceCall:
        """Note that a call has come as far as running, with those arguments after any edit.

        Raises Finding unless the source's result holds for it.
        """
        call, pair = self._latest[id], self.paired(id)
        spelled = _spelled(call.name, call.arguments if arguments is None else arguments)
        if pair.result and pair.was_refused and not pair.interrupted:
            detail = f"It runs {spelled}, of which the source was told: {pair.result.content.text}"
            raise Finding("diverged" if call.acts else "unknown", detail)
        if arguments is not None and not _fits(call.tool, arguments, pair.ran_with):
            detail = f"It runs {spelled}, whose arguments an approver had changed."
            raise Finding("diverged", detail, diff_of({pair.tool: pair.ran_with}, {call.name: arguments}))
        uses_files = bool(call.tool and call.tool.effect == "workspace")
        if skipped := self._skipped_by(pair, uses_files):
            detail = f"It calls {spelled} without first calling {_spelled(skipped.tool, skipped.ran_with)}."
            diff = diff_of(_shown(skipped), {call.name: call.arguments})
            raise Finding("diverged" if pair.is_effect else "unknown", detail, diff)
        if uses_files and self._changed_files and pair.index < self._changed_files.index:
            raise Finding("unknown", f"It calls {spelled} on files that have changed since the source did.")
        self._effects.pop(pair.index, None)
        self._changed_files = pair if pair.changed_files else self._changed_files
        return pair

    def has_yet_to_make(self, effect: SourceCall) -> bool:
        return effect.index in self._effects

    def missing_effect(self, *, through: int) -> Finding | None:
        """The first side effect that the source had by that step, and the replay has not had."""
        if (call := self._next_effect) is None or call.step > through:
            return None
        detail = f"It does not call {_spelled(call.tool, call.ran_with)}, as the source did at step {call.step}."
        return Finding("diverged", detail, diff_of(_shown(call), None))

    def steps_with_the_same_files(self, steps: int) -> range:
        """Those of the source's steps that ended with the files that the replay has now."""
        next_change = next((call.step for call in self._effects.values() if call.changed_files), steps)
        return range(self._changed_files.step if self._changed_files else 0, next_change)

    @property
    def _next_effect(self) -> SourceCall | None:
        return next(iter(self._effects.values()), None)

    def _take(self, name: str, arguments: Json, tool: BaseTool | None) -> SourceCall | None:
        """Of equal calls, the first since the last side effect is preferred, as it saw the same world."""
        unpaired = self._unpaired[name]
        since = bisect_left(unpaired, self._paired_effect, key=lambda call: call.index)
        in_order = chain(islice(unpaired, since, None), islice(unpaired, since))
        found = next((call for call in in_order if _fits(tool, arguments, call.arguments, call.edited)), None)
        if found is None and tool and tool.role in ("delegate", "handoff"):
            # The other agent is replayed too, so it can be told its task in other words.
            to_it = [call for call in unpaired if call.arguments.get("agent") == arguments.get("agent")]
            together = (call for call in to_it if call.step == to_it[0].step)
            found = max(together, key=lambda call: _likeness(call.arguments, arguments), default=None)
        if found:
            unpaired.remove(found)
            self._paired_effect = found.index if found.is_effect else self._paired_effect
        return found

    def _skipped_by(self, call: SourceCall, uses_files: bool) -> SourceCall | None:
        """Side effects keep their order, except among delegations. A command also needs the files that it had."""
        for earlier in self._effects.values() if call.is_effect or uses_files else ():
            if earlier.index >= call.index:
                break
            if earlier.changed_files or (call.is_effect and not earlier.tool == call.tool == "delegate"):
                return earlier
        return None


def _fits(tool: BaseTool | None, arguments: Json, *recorded: Json | None) -> bool:
    """As the tool would receive them, so a default that is spelled out makes no difference."""
    for theirs in (each for each in recorded if each is not None):
        with suppress(Refused):
            if is_same(arguments, theirs) or (tool and is_same(tool.validate(arguments), tool.validate(theirs))):
                return True
    return False


def _likeness(theirs: Json, ours: Json) -> float:
    return SequenceMatcher(None, to_json(theirs).split(), to_json(ours).split()).ratio()


def _shown(call: SourceCall) -> Json:
    return {call.tool: call.ran_with}


def _spelled(tool: str, arguments: Json) -> str:
    return f"{tool} {line(to_json(arguments), 200)}"
