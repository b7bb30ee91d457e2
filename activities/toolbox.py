"""The tools that a session has: its agent's own, the built-ins, and those on MCP servers."""

from collections.abc import Sequence
from dataclasses import dataclass

from sojourn.agent.tools import BaseTool, ToolSource
from sojourn.core.boundary import Boundary, Rules, ToolRule
from sojourn.core.brief import Brief, Opening
from sojourn.core.errors import Unavailable
from sojourn.core.schemas import standard
from sojourn.core.text import clean_json
from sojourn.core.window import openings, prompts
from sojourn.core.wire import Json

from . import built_ins
from .failures import hindered
from .scene import Scene


async def find_tool(scene: Scene, name: str) -> BaseTool | None:
    """As deployed now, whatever the window was opened with. A server is reached only if it has to be."""
    boundary = scene.view.boundary
    tool, frozen = _local(scene, boundary).get(name), boundary.rules.tools.get(name)
    if tool is None and frozen and frozen.origin:
        tool = (await _all(scene, boundary, refresh=False)).get(name)
    return None if tool and frozen and tool.origin != frozen.origin else tool


@dataclass(frozen=True)
class Furnished:
    """What the deployed code gives a new window."""

    system: str
    tools: list[Json]
    rules: Rules

    def opening(self, brief: Brief, parts: Sequence[openings.Part]) -> Opening:
        boundary = brief.boundary.model_copy(update={"rules": self.rules})
        return openings.fresh(self.system, self.tools, brief.model_copy(update={"boundary": boundary}), parts)


async def furnish(scene: Scene, brief: Brief) -> Furnished:
    boundary = brief.boundary
    agent, tools = scene.agent_named(boundary.agent), await _all(scene, boundary, refresh=True)
    output = agent.output_for(reports=brief.reports)
    system = prompts.system(agent.instructions, standard(output.model_json_schema()) if output else None)
    definitions = [tool.definition for tool in tools.values()] + [t for t in agent.tools if isinstance(t, dict)]
    rules = Rules(
        tools={name: _rule(tool) for name, tool in tools.items() if not tool.built_in},
        memory=built_ins.memory_rule(agent, boundary),
        secrets=list(agent.secrets),
        subagents=agent.subagent_names if "delegate" in tools else [],
        handoffs=agent.handoff_names if "handoff" in tools else [],
    )
    return Furnished(scene.clean(system), clean_json(definitions, scene.deployment.secrets), rules)


def _rule(tool: BaseTool) -> ToolRule:
    gated = tool.approval is not None
    return ToolRule(
        effect=tool.effect,
        classification=tool.classification,
        fresh_for=tool.fresh_for,
        gated=gated,
        origin=tool.origin,
    )


def _local(scene: Scene, boundary: Boundary) -> dict[str, BaseTool]:
    agent = scene.agent_named(boundary.agent)
    own = [tool for tool in agent.tools if isinstance(tool, BaseTool)]
    return {tool.name: tool for tool in (*own, *built_ins.tools_for(agent, boundary))}


async def _all(scene: Scene, boundary: Boundary, *, refresh: bool) -> dict[str, BaseTool]:
    agent, tools = scene.agent_named(boundary.agent), _local(scene, boundary)
    reserved = {"memory", "delegate", "handoff", *(t.get("name") for t in agent.tools if isinstance(t, dict))}
    for source in agent.tools:
        if isinstance(source, ToolSource):
            taken = {*tools, *filter(None, reserved)}
            try:
                found = await scene.deployment.connections[source].tools(taken, refresh=refresh)
            except Unavailable as error:
                raise hindered(scene.clean(str(error))) from None
            tools |= {tool.name: tool for tool in found}
    return tools
