"""Replacing a full window with one that opens with a summary of it."""

from dataclasses import replace

from sojourn.core.contracts import ModelTask, NoReply, Summary
from sojourn.core.events import Event, ModelFailed, Summarised
from sojourn.core.text import size, to_json
from sojourn.core.window import messages, openings, prompts
from sojourn.core.window.summaries import after_summary
from sojourn.core.window.transcript import BLOCK_TOKENS
from sojourn.core.window.view import View
from sojourn.core.wire import Json

from .deployed_tools import DeployedTools, outdated_server_tools
from .deployment import Deployment
from .file_limits import FileLimits
from .fullness import compaction_threshold, summary_words
from .model_request import Prompt, ask_model, failed, fill_or_seal
from .slots import SlotWriter

SQUEEZES = (0.5, 0.15, 0.0)
"""How much of a window that is too long to summarise is kept, at each further attempt."""


async def summarise(deployment: Deployment, writer: SlotWriter, task: ModelTask) -> NoReply | Summary:
    entry = await fill_or_seal(deployment, writer, task, lambda: _summary(deployment, writer, task))
    if isinstance(entry.event, ModelFailed):
        return NoReply(link=entry.link, spend=entry.event.spend, failure=entry.event.failure)
    assert isinstance(entry.event, Summarised)
    return Summary(link=entry.link, spend=entry.event.spend, notify=deployment.has_hooks(writer.view.boundary))


async def _summary(deployment: Deployment, writer: SlotWriter, task: ModelTask) -> Event:
    view, agent, redactor = writer.view, deployment.agent(writer.view.boundary.agent), deployment.redactor
    limit = compaction_threshold(agent, task)
    # Before any money is spent, since listing the tools can fail.
    setup = None if task.seal else await DeployedTools(deployment, view.boundary).window_setup(view.brief.reports)
    memory = await deployment.memory_parts(writer.journal.store, setup.rules) if setup else []
    memory = [part for part in memory if size(part[0]) <= limit // 2]  # The model can list it, if there is no room.
    prompt = _prompt(view, task, summary_words(agent, view, task), outdated_server_tools(deployment, view))
    if trimmed := await FileLimits.of(deployment, agent.name).trimmed(view, prompt.messages):
        prompt = replace(prompt, messages=trimmed)
    response = await ask_model(deployment, writer, task, prompt)
    if isinstance(response, ModelFailed):
        return response
    summary = redactor.text(response.text).strip()
    if not summary or response.message["stop_reason"] != "end_turn":
        return failed(task, "garbled", "The model did not write the summary.", response)
    assert setup is not None
    brief, parts = after_summary(view, summary, setup.rules, room_bytes=limit, now=deployment.now())
    return Summarised(
        model=response.model,
        summary=summary,
        replaces=(task.slot.window, task.slot.position - 1),
        spend=response.spend,
        opening=setup.opening(brief, [*memory, *parts]),
    )


def _prompt(view: View, task: ModelTask, words: int, outdated: list[Json]) -> Prompt:
    """The window as it stands, so that it is read from the cache, unless something has to be left out."""
    tries = task.tries or {}
    transcript = view.to_append_to("sensitive")
    earlier, tokens = transcript.messages, transcript.most_tokens + len(prompts.WITHHELD) * len(view.private)
    if too_long := tries.get("too_long", 0):
        earlier = messages.squeezed(earlier, SQUEEZES[too_long - 1], view.boundary.rules)
        fixed = openings.overhead(view.opening.system, view.opening.tools)
        tokens = min(tokens + BLOCK_TOKENS * len(earlier), fixed + size(to_json(earlier)))
    elif transcript.withheld:
        earlier = messages.without_thinking(earlier)
    if outdated:  # The settings that they need may have gone with them.
        earlier = messages.without_thinking(messages.without_references(earlier))
    tools = [tool for tool in view.opening.tools if tool not in outdated]
    instruction = prompts.write_summary(words, view.boundary.rules)
    return Prompt(
        view.opening.system,
        [*earlier, messages.user(instruction)],
        tokens + size(instruction) + BLOCK_TOKENS,
        tools,
        # Forbidding calls loses the cache, so it waits until the model has ignored the instruction.
        {"tool_choice": {"type": "none"}} if tries.get("garbled") and tools else {},
    )
