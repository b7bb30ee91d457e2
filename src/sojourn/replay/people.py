"""Giving a replay's state machine its source's operations and decisions, each at the point where it came."""

import json
from collections import deque
from datetime import datetime
from itertools import takewhile

from sojourn.core import operations as op
from sojourn.core.errors import Refused
from sojourn.core.events import Decided, Notice
from sojourn.core.requests import Request
from sojourn.core.session import calls, operations, pacing, work
from sojourn.core.session.state import Call, State
from sojourn.core.text import REDACTED, to_json
from sojourn.replay.cues import Cue, is_resting
from sojourn.replay.deployment import ReplayDeployment
from sojourn.replay.report import Finding
from sojourn.replay.source import WITHDRAWN, Asked
from sojourn.replay.stand_ins import A_SECRET


class People:
    def __init__(self, deployment: ReplayDeployment, state: State, cues: list[Cue], notices: list[Notice]) -> None:
        self._source, self._lanes, self._matcher = deployment.source, deployment.lanes, deployment.matcher
        self._state, self._cues = state, deque(cues)
        self.step = 0
        """The source's step that the replay's latest stands for."""
        self.notices = notices
        """Those that say where sent files were saved, until the model has been told."""
        self._asked: dict[str, Asked | None] = {}

    @property
    def is_at_last_step(self) -> bool:
        return self.step == len(self._source.steps) - 1

    @property
    def has_caught_up(self) -> bool:
        """With a source that is part-way through a turn. The replay may have needed more steps to get there."""
        if self._source.status or is_resting(self._source) or not self.is_at_last_step:
            return False
        return not (self._cues or self._matcher.missing_effect(through=self.step))

    @property
    def has_next_step(self) -> bool:
        """Whether the source took another before it next rested."""
        rests = any(cue.at_rest for cue in takewhile(lambda cue: cue.step <= self.step, self._cues))
        return not (self.is_at_last_step or rests)

    def has_cue_at(self, step: int) -> bool:
        """Whether the next to be given came at that step."""
        return bool(self._cues) and self._cues[0].step == step

    def take_step(self) -> None:
        """A turn that is longer than the source's waits for none of the next turn's cues."""
        if self.has_next_step:
            self.step += 1
            self._lanes.advance(self._source.steps[self.step][0].header.at)
            while self.has_cue_at(self.step) and self._cues[0].meets_no_request:
                self._give(self._cues.popleft())

    def give_operations(self) -> None:
        """All that are due. Raises Finding if one cannot be given."""
        state = self._state
        if not state.session.profile or "work" in state.run.jobs:
            return
        # A replay that waits on one of the source's requests has come as far as the source had, in however few steps.
        waits_on = (self._matcher.pair_of(request.call) for request in state.people.requests if request.call)
        self.step = max([self.step, *(pair.step for pair in waits_on if pair)])
        while self._cues and not state.closing.ending and self._is_due(self._cues[0]):
            self._give(self._cues.popleft())

    def _give(self, cue: Cue) -> None:
        state, self.step = self._state, max(self.step, cue.step)
        if cue.given is None or not state.people.requests:  # Or a request could expire that was decided in time.
            self._lanes.advance(cue.at)
        if isinstance(cue.given, op.Rewind) and state.work.steps != cue.step:
            raise Finding("unknown", "The source was rewound here, and the replay's checkpoints are not the same.")
        if isinstance(cue.given, Notice):
            self.notices.append(cue.given)
        elif cue.given:
            operations.apply(state, cue.given)

    def _is_due(self, cue: Cue) -> bool:
        state = self._state
        if (
            "summary" in cue.after
            and cue.step == self.step
            and pacing.compacts_next(state)
            and not state.people.requests
        ):
            return False  # A recorded summary opens a window that knows nothing of what came later.
        if state.work.idle_since is not None:  # A turn that was shorter than the source's has missed nothing.
            return cue.step <= self.step or not state.people.unseen
        if (
            isinstance(cue.given, op.Stop)
            and not state.people.requests
            and self._matcher.missing_effect(through=cue.step)
        ):
            return False  # A longer turn is not to be blamed for what the stop kept it from.
        if cue.at_rest or cue.step != self.step:
            return cue.step < self.step
        if work.check_due(state) in cue.after and not state.people.requests:
            return False
        return not any(self._began_before(cue, call) for call in state.work.calls if not (call.done or call.waiting))

    def _began_before(self, cue: Cue, call: Call) -> bool:
        """Whether the source had come further with the call by then than the replay has."""
        if (pair := self._matcher.pair_of(call.id)) is None:
            return False
        if call.agent:
            return self._matcher.has_yet_to_make(pair) and pair.inherited <= cue.position
        if pair.begun and pair.begun < cue.position:
            return True
        if (asked := self._asked.get(call.request or "") or next(iter(pair.asked), None)) is None:
            return False
        if call.request is None:  # It may need no decision now, and would then have run.
            return asked.opened < cue.position and calls.is_next(self._state, call)
        # One that is not next could let an earlier call begin, which only a new purpose is worth.
        matters = calls.is_next(self._state, call) or isinstance(cue.given, op.Authorize)
        return matters and asked.ruled is not None and asked.ruled < cue.position

    async def wait_until(self, moment: datetime) -> None:
        """No request expires that was decided in time."""
        while await self.decide(by=moment):
            pass
        self._lanes.advance(moment)

    async def decide(self, *, by: datetime | None) -> bool:
        """Give the next decision, if it came by then. Raises Finding if the source was never asked."""
        due = [(at, request) for request in self._state.people.requests if (at := self._decided_at(request))]
        if not due or (by and by < min(at for at, _ in due)):
            return False
        at, request = min(due, key=lambda pair: pair[0])
        asked = self._asked.pop(request.id)
        assert asked is not None
        self._lanes.advance(at)
        decision = await self._decision(request, asked, at)
        try:
            op.request_for(decision, [request], at)
        except Refused as problem:
            raise Finding("diverged", f"The decision on {_about(request)} is now refused: {problem}.") from None
        operations.apply(self._state, decision)
        return True

    def _decided_at(self, request: Request) -> datetime | None:
        """It takes as long as it did then."""
        if request.id not in self._asked:
            recorded = self._matcher.paired(request.call).asked if request.call else self._source.asked[request.kind]
            self._asked[request.id] = recorded.pop(0) if recorded else None
        if (asked := self._asked[request.id]) is None:
            if self._is_withdrawn_soon(request):
                return None
            if request.kind == "limit":
                raise Finding("diverged", f"It now asks for more. {request.reason}")
            why = f" ({request.reason})" if request.reason else ""
            raise Finding(
                "diverged", f"It now needs a decision on {_about(request)}{why}, which the source did not get."
            )
        return _opened(request) + (asked.decided.at - _opened(asked.request)) if asked.decided else None

    def _is_withdrawn_soon(self, request: Request) -> bool:
        """As the source's was, by a cue that still waits for one of the reply's calls."""
        decisions = self._source.events(self.step, Decided) if self.has_cue_at(self.step) and not request.call else []
        return any(each.about == request.kind and each.ruling in WITHDRAWN for each in decisions)

    async def _decision(self, request: Request, asked: Asked, at: datetime) -> op.Decision:
        decided = asked.decided
        assert decided is not None
        given = {"id": request.id, "at": at} | decided.model_dump(include={"by", "groups", "note"})
        if decided.ruling == "approved":
            typed = to_json(decided.arguments).replace(REDACTED, A_SECRET if decided.redacted else REDACTED)
            return op.Approve(**given, arguments=json.loads(typed))
        if decided.ruling != "answered":
            return op.Deny(**given)
        if asked.answer is None:
            raise self._source.lacks("an answer")
        text = await self._source.text_of(asked.answer)
        return op.Answer(**given, text=text.removeprefix(f"{decided.by} answered: ") if request.call else text)


def _opened(request: Request) -> datetime:
    return request.expires_at - request.expires


def _about(request: Request) -> str:
    return f"the call to {request.tool}" if request.kind == "tool" else f"a {request.kind}"
