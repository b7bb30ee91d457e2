"""Opening a window: at the start, after a summary, or as a copy of an earlier one."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from sojourn.core.boundary import Boundary, Rules
from sojourn.core.brief import Brief, Content, Message, Opening
from sojourn.core.events import Decided, Returned, Started
from sojourn.core.text import head, size, to_json
from sojourn.core.window import messages, prompts
from sojourn.core.window.transcript import BYTES_PER_TOKEN, Transcript, blocks
from sojourn.core.window.view import CARRIED_NOTICES, LISTED_STALE, Effects, View, effects_so_far
from sojourn.core.wire import Json

TOOL_USE_TOKENS = 1_000
"""An upper bound on what the API adds to a prompt that has tools."""
BUILT_IN_TOOL_TOKENS = 2_500
"""The same for each tool that Anthropic defines, whose description is not in the request."""
TRACKED_EVIDENCE = 500
CARRIED_MESSAGES = 20
"""How many messages that the model has read, but not yet answered, pass a compaction."""
CARRIED_SOURCES = 20

Part = tuple[str, Content | None]


def fresh(system: str, tools: list[Json], brief: Brief, parts: Sequence[Part]) -> Opening:
    """A window that starts from nothing: the brief word for word, then the parts."""
    task, *standing = prompts.standing(brief)
    content, tokens = _content([(task, brief.task.content), *((text, None) for text in standing), *parts])
    tokens += overhead(system, tools)
    return Opening(system=system, tools=tools, messages=content, tokens=tokens, brief=_without_files(brief))


def overhead(system: str, tools: list[Json]) -> int:
    """An upper bound on the tokens that come before the messages. A deferred tool counts once it is found."""
    tools = [tool for tool in tools if not (tool.get("defer_loading") and "input_schema" in tool)]
    built_in = sum("input_schema" not in tool for tool in tools)
    return size(system) + size(to_json(tools)) + TOOL_USE_TOKENS + BUILT_IN_TOOL_TOKENS * built_in


def after_summary(
    view: View, summary: str, rules: Rules, *, room_bytes: int, now: datetime
) -> tuple[Brief, list[Part]]:
    """What follows the brief in a new window. Results, messages and found tools get `room_bytes` each."""
    brief = view.brief
    still_fresh = [item for item in brief.fresh if item.stale_at > now][-TRACKED_EVIDENCE:]
    tracked = {item.call for item in still_fresh}
    stale = [*brief.stale, *(item for item in brief.fresh if item.call not in tracked)][-LISTED_STALE:]
    unanswered = brief.unanswered[-(brief.unseen + CARRIED_MESSAGES) :]
    fitted = _fitted(unanswered, room_bytes)
    read, unread = fitted[: len(fitted) - brief.unseen], fitted[len(fitted) - brief.unseen :]
    texts = [prompts.section("notice", prompts.ALREADY_READ)] if read else []
    texts += [*(prompts.message(said, rules) for said in read), prompts.section("summary", summary)]
    texts += [prompts.section("notice", prompts.stale(stale))] if stale else []
    texts += prompts.side_effects("These calls have already been made.", brief.effects, brief.effect_count)
    texts += _latest_results(view, rules, room_bytes)
    parts: list[Part] = [(text, None) for text in texts]
    parts += _with_their_files(view, unread, rules, room_bytes // BYTES_PER_TOKEN)
    notices = dict.fromkeys(filter(None, [brief.wrapping_up, *(brief.notices or ())]))
    parts += [(prompts.section("notice", text), None) for text in notices]
    brief = brief.model_copy(update={"fresh": still_fresh, "stale": stale, "unanswered": unanswered})
    brief.sources = brief.sources[:CARRIED_SOURCES]
    brief.found = brief.found and _newest_tools(view.opening.tools, brief.found, room_bytes)
    return brief, [*parts, (prompts.CARRY_ON, None)]


def _with_their_files(view: View, unread: list[Message], rules: Rules, room_tokens: int) -> list[Part]:
    """Those that there is room for. The model is told how to see the rest."""
    opened = view.opened_by.message if isinstance(view.opened_by, Started) else None
    sent = {said.id: said.content for said in (*view.brief.unread, opened) if said}
    parts: list[Part] = []
    for said in unread:
        tokens = sum(file.tokens for file in sent[said.id].files or ())
        if 0 < tokens <= room_tokens:
            room_tokens -= tokens
            parts.append((prompts.message(said.model_copy(update={"had_files": None}), rules), sent[said.id]))
        else:
            parts.append((prompts.message(said, rules), None))
    return parts


def gone_back(
    then: View,
    now: View,
    how: Literal["forked", "continued", "rewound"],
    *,
    clean: bool = False,
    later: Sequence[Effects] = (),
    successor: Boundary | None = None,
    keeps_files: bool = True,
) -> tuple[Brief, list[Part]]:
    """The brief for a window that goes back to `then`, and what the model must be told.

    Pins, notes and files go back with it. The boundary and the world do not. `later` are its descendants' effects, and
    the grants and purpose are those of its `successor` if it has one.
    """
    boundary, made = now.boundary.model_copy(update={"rules": then.boundary.rules}), sum(later, effects_so_far(now))
    if successor:
        boundary.grants, boundary.purpose, boundary.repurposed = (
            successor.grants,
            successor.purpose,
            successor.repurposed,
        )
    brief = then.brief.model_copy(update={"boundary": boundary, "effects": made.latest, "effect_count": made.count})
    brief.suspects, brief.workspace = sorted(made.suspects), brief.workspace if keeps_files else None
    if clean:
        brief.unanswered, brief.unseen, brief.fresh, brief.stale = [], 0, [], []
        brief.notices = brief.wrapping_up = None
        texts = prompts.side_effects("An earlier attempt at this task made these calls.", made.latest, made.count)
        if brief.workspace:
            brief.workspace = brief.workspace.model_copy(update={"shell": None})
            texts.append(prompts.section("notice", "The workspace holds the files of an earlier attempt at this task."))
        return brief, [(text, None) for text in texts]
    since = made.after(then.brief.effect_count)
    what = "The session and its workspace were" if brief.workspace else "The session was"
    texts = [prompts.section("notice", f"{what} {how} at this point. Earlier approvals no longer apply.")]
    if how == "continued" and not any(then.all(Decided)):  # Or a thread would say so before every message.
        texts = []
    if brief.wrapping_up and (how != "rewound" or not now.brief.wrapping_up):
        brief.wrapping_up, brief.notices = None, brief.notices and [*brief.notices, prompts.MORE_ROOM]
        texts.append(prompts.section("notice", prompts.MORE_ROOM))
    texts += prompts.side_effects("These calls were made after this point.", since.latest, since.count)
    if boundary.grants is not None and (boundary.grants, boundary.purpose) != (
        then.boundary.grants,
        then.boundary.purpose,
    ):
        purpose = boundary.purpose if boundary.purpose != then.boundary.purpose else None
        texts.append(prompts.section("notice", prompts.authorized(boundary.grants, purpose)))
    return brief, [(text, None) for text in texts]


def copied(view: View, brief: Brief, parts: Sequence[Part] = (), edited: list[Json] | None = None) -> Opening:
    """The same conversation, so that its cache still hits, with the parts appended. `edited` stands in for it.

    Scratch and sensitive results stay behind, since an opening is kept after the session closes.
    """
    transcript = to_copy(view)
    earlier = edited or transcript.messages
    if edited or transcript.withheld:
        unchanged = 0 if edited else len(view.opening.messages)
        earlier = earlier[:unchanged] + messages.without_thinking(earlier[unchanged:])
    carry = {name: value for name, value in (view.carry or {}).items() if name != "resumption"} or None
    if edited and earlier[-1]["role"] == "assistant":  # An unfinished reply was cut short.
        parts = [*parts, (prompts.CARRY_ON, None)]
    added, tokens = _content(parts)
    tokens += transcript.most_tokens + len(prompts.WITHHELD) * len(view.private)
    return view.opening.model_copy(
        update={
            "messages": earlier + added,
            "tokens": tokens,
            "measured_tokens": _measured(view, transcript, brief) or None,
            "measured_by": view.measured_by,
            "brief": _without_files(brief),
            "carry": carry,
        }
    )


def _measured(view: View, copy: Transcript, brief: Brief) -> int:
    """How full a copy counts as, before its first reply."""
    if view.reply and view.reply.calls and not brief.unseen:
        return 0  # A compaction could not carry results from an opening, so the model acts on them first.
    if not copy.withheld:
        return copy.measured_tokens
    left = overhead(view.opening.system, view.opening.tools) + size(to_json(copy.messages))
    return min(copy.measured_tokens, left // BYTES_PER_TOKEN)


def redeployed(view: View, system: str, tools: list[Json], brief: Brief) -> Opening:
    """The same conversation under another prompt and other tools. Any that it had found must be loaded in those."""
    old, new = view.boundary.rules.tools, brief.boundary.rules.tools
    replaced = [name for name, rule in old.items() if name in new and new[name].origin != rule.origin]
    changed = prompts.tools_changed(view.opening.tools, tools, replaced)
    parts = [(prompts.section("notice", changed), None)] if changed else []
    opening = copied(view, brief, parts, edited=messages.without_references(to_copy(view).messages))
    tokens = opening.tokens + overhead(system, tools)
    return opening.model_copy(update={"system": system, "tools": tools, "tokens": tokens})


def with_notice(opening: Opening, text: str) -> Opening:
    added, tokens = _content([(prompts.section("notice", text), None)])
    brief = opening.brief.model_copy(update={"notices": [*(opening.brief.notices or ()), text][-CARRIED_NOTICES:]})
    return opening.model_copy(
        update={"messages": opening.messages + added, "tokens": opening.tokens + tokens, "brief": brief}
    )


def to_copy(view: View) -> Transcript:
    return view.to_append_to("scratch", "sensitive")


def _latest_results(view: View, rules: Rules, room_bytes: int) -> list[str]:
    """The results that the model has yet to act on, or the way to them."""
    results = list(view.in_step(Returned))
    shown: dict[str, Content] = {}
    # Smallest first, so that the room that one does not need goes to the larger ones.
    for result in sorted(results, key=lambda result: size(result.content.text)):
        shown[result.call] = _shortened(result.content, room_bytes // (len(results) - len(shown)))
        room_bytes -= size(shown[result.call].text)
    texts = []
    for result in results:
        if result.private or result.content.files:
            text = prompts.not_carried(result.call, rules)
        else:
            text = prompts.shown(shown[result.call], result.call, rules)
        outcome = "ok" if result.status == "ok" else "error"
        texts.append(prompts.section("latest_result", text, tool=result.tool, call_id=result.call, outcome=outcome))
    return texts


def _newest_tools(tools: list[Json], names: list[str], room_bytes: int) -> list[str]:
    sizes = {tool.get("name"): size(to_json(tool)) for tool in tools}
    while sum(sizes.get(name, 0) for name in names) > room_bytes:
        names = names[1:]
    return names


def _fitted(unanswered: list[Message], room_bytes: int) -> list[Message]:
    """The newest messages whole, and the start of those that there is no room for."""
    fitted: list[Message] = []
    for said in reversed(unanswered):
        content = _shortened(_noting_files(said).content, max(room_bytes, 500))
        room_bytes -= size(content.text)
        fitted.insert(0, said.model_copy(update={"content": content}))
    return fitted


def _shortened(content: Content, max_bytes: int) -> Content:
    if size(content.text) <= max_bytes:
        return content
    return Content(text=head(content.text, max_bytes), length=content.length or len(content.text))


def _without_files(brief: Brief) -> Brief:
    """Files are shown once, and stay in the entry that brought them."""
    unanswered = [_noting_files(said) for said in brief.unanswered]
    return brief.model_copy(update={"task": _noting_files(brief.task), "unanswered": unanswered})


def _noting_files(said: Message) -> Message:
    if not said.content.files:
        return said
    return said.model_copy(update={"content": said.content.model_copy(update={"files": None}), "had_files": True})


def _content(parts: Sequence[Part]) -> tuple[list[Json], int]:
    made = [blocks(text, attached) for text, attached in parts]
    content = [block for some, _ in made for block in some]
    return [{"role": "user", "content": content}] if content else [], sum(tokens for _, tokens in made)
