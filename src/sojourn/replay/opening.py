"""Starting a replay as its source was started."""

from sojourn.activities.deployed_tools import DeployedTools
from sojourn.activities.first_briefs import goal_for
from sojourn.activities.hooks import Hooks
from sojourn.activities.slots import NotReady
from sojourn.activities.start import limits_for
from sojourn.core.contracts import OpenTask
from sojourn.core.events import Notice, Started
from sojourn.core.inputs import SessionInput
from sojourn.core.limits import UNLIMITED, Limits
from sojourn.core.window import openings, prompts
from sojourn.core.window.view import View
from sojourn.replay.cues import uploaded
from sojourn.replay.deployment import ReplayDeployment
from sojourn.replay.report import Finding
from sojourn.replay.source import Source


async def input_of(deployment: ReplayDeployment) -> SessionInput:
    started = deployment.source.started
    if started.origin:
        return SessionInput(agent=started.agent, by=started.by, origin=started.origin)
    brief = started.opening.brief
    return SessionInput(
        agent=started.agent,
        by=started.by,
        upload=await uploaded(deployment.source, deployment.scratch, (started.message or brief.task).content),
        goal=brief.boundary.goal if brief.judged else None,
        **{name: getattr(brief.boundary, name) for name in ("owner", "purpose", "facts", "grants")},
    )


def limits_of(deployment: ReplayDeployment) -> Limits:
    """Where the source's are not known, a replay that pays may use what the source did and its agent's on top."""
    source = deployment.source
    if deployment.setting.recorded:
        return source.overrides(UNLIMITED)
    own, used = deployment.agent(source.card.agent).limits, source.ending
    usd, steps = None if own.usd is None else own.usd + used.usd, None if own.steps is None else own.steps + used.steps
    return source.overrides(Limits(usd=usd, steps=steps, tokens=None, time=None))


def handed_down(given: SessionInput, parent: Source, child: Source) -> SessionInput:
    """Where the parent's limits are not known, its child gets no more than it did then."""
    now, then = given.origin, child.started.origin
    assert now and now.bounds and then and then.bounds
    names, tighter = parent.unknown_limits(then.entries), now.bounds.within(then.bounds)
    bounds = now.bounds.model_copy(update={name: getattr(tighter, name) for name in names})
    origin = now.model_copy(update={"bounds": bounds, "deadline": (then if "time" in names else now).deadline})
    return given.model_copy(update={"origin": origin})


def inputs_saved(source: Source) -> list[Notice]:
    """Where the files of the start were saved, which a replay has no workspace to find out."""
    told = () if source.started.origin else source.sections("notice")
    return [Notice(topic="workspace", text=text) for text in told if text.startswith(prompts.inputs_saved([]))]


async def inherited_start(deployment: ReplayDeployment, task: OpenTask) -> Started:
    """What the source took from another session stands, as that may be gone. Prompt, tools and limits are today's."""
    started, view = deployment.source.started, View(deployment.source.entries[:1])
    said = await deployment.source.text_of(started.message.content) if started.message else ""
    try:
        setup = await DeployedTools(deployment, view.boundary).window_setup(view.brief.reports)
        hooks = Hooks(deployment, deployment.own_journal.name.run, view.boundary)
    except NotReady as problem:
        raise Finding("unknown", str(problem)) from None
    refusal = await hooks.guard("start", 0, text=said, by=started.by)
    unchanged = (setup.system, setup.tools) == (view.opening.system, view.opening.tools)
    opening = view.opening if unchanged else setup.reopening(view)
    limits = limits_for(task, agent := deployment.agent(started.agent))
    if (goal := goal_for(deployment.redactor, agent, opening.brief)) != view.boundary.goal:
        opening = openings.with_notice(opening, prompts.new_goal(goal))
        opening.brief.boundary = opening.brief.boundary.model_copy(update={"goal": goal})
    failure = started.failure if deployment.source.ending.stop_reason == "error" else None  # Or a stop was its cause.
    return started.model_copy(update={"opening": opening, "refusal": refusal, "limits": limits, "failure": failure})
