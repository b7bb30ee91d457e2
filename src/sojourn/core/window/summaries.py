"""What a compaction carries into the new window, beside the summary."""

from datetime import datetime

from sojourn.core.boundary import Rules
from sojourn.core.brief import Brief, Content, Message
from sojourn.core.events import Returned, Started
from sojourn.core.text import clip, head, size, to_json
from sojourn.core.window import prompts
from sojourn.core.window.openings import Part, note_results, noting_files
from sojourn.core.window.transcript import BYTES_PER_TOKEN
from sojourn.core.window.view import LISTED_STALE, View
from sojourn.core.wire import Json

TRACKED_EVIDENCE = 500
CARRIED_MESSAGES = 20
"""How many messages that the model has read, but not yet answered, pass a compaction."""
CARRIED_SOURCES = 20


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
    notices = [*(brief.notices or ()), *filter(None, [brief.standing_notice])]
    parts += [(prompts.section("notice", clip(text, max(room_bytes // 10, 1_000))), None) for text in notices]
    brief = brief.model_copy(update={"fresh": still_fresh, "stale": stale, "unanswered": unanswered})
    note_results(brief, view)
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
    for said in map(noting_files, reversed(unanswered)):
        content = _shortened(said.content, max(room_bytes, 500))
        room_bytes -= size(content.text)
        fitted.insert(0, said.model_copy(update={"content": content}))
    return fitted


def _shortened(content: Content, max_bytes: int) -> Content:
    if size(content.text) <= max_bytes:
        return content
    return Content(text=head(content.text, max_bytes), length=content.length or len(content.text))
