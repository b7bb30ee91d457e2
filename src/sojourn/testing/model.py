"""A stand-in for Claude that follows a script, refuses what the API would refuse, and keeps the bill."""

import json
import logging
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING

from cachetools import FIFOCache

from sojourn.agent.models import facts_of
from sojourn.core.errors import AppError, NotFound
from sojourn.testing import wire
from sojourn.testing.bill import Bill
from sojourn.testing.cache import PromptCache
from sojourn.testing.content import Json
from sojourn.testing.faults import Fault
from sojourn.testing.file_rules import most_bytes
from sojourn.testing.message import compose
from sojourn.testing.model_rules import model_violations
from sojourn.testing.prefixes import Prefix, read_prefixes
from sojourn.testing.prompt import Prompt, Result, call_id
from sojourn.testing.rules import violations
from sojourn.testing.script import Reply, say
from sojourn.testing.server import serving
from sojourn.testing.signatures import broken_signatures

if TYPE_CHECKING:
    import anthropic

logger = logging.getLogger(__name__)

Item = Reply | Callable[[Prompt], Reply]

_KEPT_BYTES = 16_000_000
_KEPT_PROMPTS = 500
_KEPT_RESULTS = 5_000


class ScriptedModel:
    """A model for `Agent(model=…)` that needs no key and no network.

    Each item of the script is a `Reply`, or a function from a `Prompt` to one; the last repeats. The item is
    chosen by the request alone, so one model serves any number of sessions, from any thread. A reply that
    is never sent back, such as an empty one, does not move the conversation on: give it in `faults`.

    `summary` answers requests for a summary. `verdicts` answer judges, in the order that they ask, whatever
    their session: `True` for met, feedback for not met, or a `Reply`. The last repeats.

    Once it has been asked by its `name`, it takes any other for a fallback or a judge, with that model's own price,
    size and settings. `unavailable` has the status or fault with which a model answers, and may change at any time.
    """

    call_id = staticmethod(call_id)

    def __init__(
        self,
        *script: Item,
        name: str = "claude-sonnet-5-5",
        summary: str | Reply | Callable[[Prompt], Reply | str] = "The work so far went as scripted.",
        verdicts: Sequence[bool | str | Reply] = (),
        context_tokens: int = 1_000_000,
        unavailable: Mapping[str, int | Fault] | None = None,
    ) -> None:
        if not script or not all(isinstance(item, Reply) or callable(item) for item in script):
            raise AppError("A script needs one or more items: give say(…), call(…) or a function for each.")
        if isinstance(verdicts, str | bool | Reply):
            raise AppError(f"verdicts is {verdicts!r}: give a list, such as ['Not yet.', True].")
        faults = unavailable.values() if isinstance(unavailable, Mapping) else [unavailable] if unavailable else []
        if not all(isinstance(fault, int | Fault) for fault in faults):
            raise AppError(f"unavailable is {unavailable!r}: give a dict, such as {{{name!r}: 529}}.")
        self.name = name
        self.unavailable = dict(unavailable or {})
        self._script = script
        self._summary = summary
        self._verdicts = [_as_verdict(verdict) for verdict in verdicts or [True]]
        self._context_tokens = context_tokens

        self._lock = threading.Lock()
        self._bill = Bill()
        self._asked_by_name = False
        self._cache = PromptCache()
        self._violations: list[str] = []
        self._served: Counter[int | str] = Counter()
        self._faults_served: Counter[tuple[str, str, int]] = Counter()
        self._verdicts_given = 0
        self._serials = count()
        self._prompts: FIFOCache[int, tuple[Prompt, int]] = FIFOCache(
            _KEPT_BYTES, lambda sized: _weight(sized[1], _KEPT_PROMPTS)
        )
        self._results: FIFOCache[str, Result] = FIFOCache(
            _KEPT_BYTES, lambda result: _weight(len(result.text), _KEPT_RESULTS)
        )

    def client(self) -> "anthropic.AsyncAnthropic":
        """A real SDK client that reaches this model in process, and never retries."""
        from sojourn.testing.transport import client_for  # The SDK is slow to import.

        return client_for(self._respond)

    def serve(self, port: int = 0) -> AbstractContextManager[str]:
        """Serve this model on 127.0.0.1 inside a `with`, which gives the URL for `ANTHROPIC_BASE_URL`."""
        return serving(self._respond, port)

    @property
    def usage(self) -> Counter[str]:
        """Tokens: `input`, `output`, `cache_read` and `cache_write`. A broken stream is billed whole."""
        with self._lock:
            return self._bill.tokens.copy()

    @property
    def usd(self) -> float:
        """What `usage` would have cost with the model called `name`, and with any fallbacks."""
        with self._lock:
            return self._bill.usd

    @property
    def served(self) -> Counter[int | str]:
        """Requests taken, by position, or under `"summary"` or `"verdict"`. Those met by a fault count."""
        with self._lock:
            return self._served.copy()

    @property
    def prompts(self) -> list[Prompt]:
        """The latest requests taken, oldest first: up to 500 of them, or 16 MB."""
        with self._lock:
            return [prompt for prompt, _ in self._prompts.values()]

    @property
    def violations(self) -> list[str]:
        """What was wrong with the requests refused as invalid."""
        with self._lock:
            return self._violations.copy()

    def result(self, position: int, index: int = 0) -> Result:
        """The result last sent back for a call. The latest 5,000 are kept, or 16 MB."""
        with self._lock:
            result = self._results.get(call_id(position, index))
        if result is None:
            raise NotFound(f"No recent result answers call {index} at position {position}: see `prompts`.")
        return result

    def _respond(self, path: str, raw: bytes) -> wire.Response:
        if path != "/v1/messages":
            return wire.refusal(Fault(404, message=f"A scripted model serves /v1/messages, not {path}."))
        try:
            body = json.loads(raw)
        except ValueError as error:
            return self._refuse([f"The request body is not valid JSON: {error}"])
        if found := violations(body):
            return self._refuse(found)
        if len(raw) > most_bytes(body["model"]):
            return self._refuse([f"The request is too large: {len(raw)} bytes."], 413)
        context_tokens = self._context_tokens
        if self._stands_for(body) != self.name:
            if found := list(model_violations(body)):
                return self._refuse(found)
            context_tokens = min(context_tokens, facts_of(body["model"]).context_tokens)
        prefixes = read_prefixes(body)
        if found := list(broken_signatures(body, prefixes)):
            return self._refuse(found)
        if (tokens := prefixes[-1].tokens) > context_tokens:
            too_long = f"prompt is too long: {tokens} tokens > {context_tokens} maximum"
            return wire.refusal(Fault(400, message=too_long))
        prompt = Prompt(body)
        self._record(prompt, len(raw))
        try:
            reply, fault = self._choose(prompt)
            return replace(self._deliver(reply, fault, prompt, prefixes), gate=reply.gate)
        except BaseException as error:  # pytest.fail raises no Exception.
            # Anything that looked like an outage would be retried, and the test would hang.
            logger.exception("The script failed at position %d", prompt.position)
            return wire.refusal(Fault(400, message=f"The script failed on {prompt!r}: {error!r}"))

    def _stands_for(self, body: Json) -> str:
        self._asked_by_name |= body["model"] == self.name
        return body["model"] if self._asked_by_name else self.name

    def _refuse(self, found: list[str], status: int = 400) -> wire.Response:
        with self._lock:
            self._violations += found
        return wire.refusal(Fault(status, message=found[0]))

    def _record(self, prompt: Prompt, size_bytes: int) -> None:
        results = {result.call_id: result for result in prompt.results}
        served = prompt.position if prompt.kind == "reply" else prompt.kind
        with self._lock:
            self._prompts[next(self._serials)] = prompt, size_bytes
            self._results.update(results)
            self._served[served] += 1

    def _choose(self, prompt: Prompt) -> tuple[Reply, Fault | None]:
        """The reply that is due, and the fault that spoils it this time."""
        if down := self.unavailable.get(prompt.body["model"]):
            return say("A reply that breaks off."), Fault(down) if isinstance(down, int) else down
        if prompt.kind == "verdict":
            with self._lock:
                reply = self._verdicts[min(self._verdicts_given, len(self._verdicts) - 1)]
                fault = self._take_fault(reply, prompt, self._verdicts_given)
                self._verdicts_given += fault is None
        else:
            # Outside the lock: a script's function may take its time, or read this model.
            reply = self._summarise(prompt) if prompt.kind == "summary" else self._follow_script(prompt)
            with self._lock:
                fault = self._take_fault(reply, prompt, prompt.position)
        if isinstance(fault, Reply):
            return replace(fault, gate=fault.gate or reply.gate), None
        return reply, Fault(fault) if isinstance(fault, int) else fault

    def _follow_script(self, prompt: Prompt) -> Reply:
        item = self._script[min(prompt.position, len(self._script) - 1)]
        reply = item(prompt) if callable(item) else item
        if not isinstance(reply, Reply):
            raise AppError(f"A script's function returned {reply!r}: return say(…) or call(…).")
        return reply

    def _summarise(self, prompt: Prompt) -> Reply:
        summary = self._summary(prompt) if callable(self._summary) else self._summary
        reply = say(summary) if isinstance(summary, str) else summary
        if not reply.parts or not isinstance(text := reply.parts[-1], str):
            return reply
        return replace(reply, parts=(*reply.parts[:-1], f"{text}\n\n{prompt.summary_marker}"))

    def _take_fault(self, reply: Reply, prompt: Prompt, number: int) -> Fault | int | Reply | None:
        key = (prompt.conversation, prompt.kind, number)
        if (taken := self._faults_served[key]) >= len(reply.faults):
            return None
        self._faults_served[key] += 1
        return reply.faults[taken]

    def _deliver(self, reply: Reply, fault: Fault | None, prompt: Prompt, prefixes: list[Prefix]) -> wire.Response:
        if fault and fault.breakage in (None, "refused"):
            return wire.refusal(fault)
        if fault and fault.breakage == "cut_off":
            reply, fault = reply.but(output_tokens=2 * prompt.body["max_tokens"]), None
        with self._lock:
            input_usage = self._cache.use(prompt.body, prefixes)
        message = compose(reply, prompt, prefixes, input_usage)
        with self._lock:
            self._bill.add(message.usage, self._stands_for(prompt.body))
        send = wire.streamed if prompt.body.get("stream") else wire.unstreamed
        return send(message, reply.seconds, fault)


def _as_verdict(verdict: bool | str | Reply) -> Reply:
    if isinstance(verdict, Reply):
        return verdict
    return say({"met": verdict is True, "feedback": verdict if isinstance(verdict, str) else ""})


def _weight(size_bytes: int, most_items: int) -> int:
    """An item's size, floored so that a cache also bounds their number, and capped so that any one fits."""
    return min(max(size_bytes, _KEPT_BYTES // most_items), _KEPT_BYTES)
