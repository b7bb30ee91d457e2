"""`Agent`: a model, its instructions and tools, and the rules that its sessions keep."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, PydanticUserError

from sojourn.agent import callables, checks
from sojourn.agent.hooks import Hook
from sojourn.agent.model_settings import fitted_to
from sojourn.agent.models import Model, ModelSource, check_model, facts_of, name_of
from sojourn.agent.quotas import QuotaRule, listed_quotas
from sojourn.agent.rules import Approval, Goal, Memory, Window
from sojourn.agent.tools import BaseTool, ToolSource
from sojourn.agent.triggers import Trigger
from sojourn.agent.workspace import Workspace
from sojourn.core.boundary import Boundary
from sojourn.core.durations import DurationLike
from sojourn.core.errors import AppError
from sojourn.core.limits import Limits
from sojourn.core.pricing import CacheTtl, Price
from sojourn.core.reports import Report
from sojourn.core.wire import Json
from sojourn.core.workspace import BASH, EDITOR

Effort = Literal["low", "medium", "high", "xhigh", "max"]

OPTIONAL_BUILT_INS = ("pin_fact", "write_notes", "recall", "read_result", "wait", "ask_person")
_LISTS = ("tools", "subagents", "handoffs", "hooks", "secrets", "triggers", "betas", "fallback", "built_ins")
_SET_BY_SOJOURN = {"model", "messages", "system", "tools", "tool_choice", "max_tokens", "stream", "cache_control"}


@dataclass(eq=False)
class Agent:
    name: str
    model: str | ModelSource
    instructions: str | Callable[[Boundary], str | Awaitable[str]] = field(repr=False)
    """A function is called whenever a window opens."""
    _: KW_ONLY
    tools: Sequence[BaseTool | ToolSource | Json] = ()
    """Functions made with `@tool`, `Mcp` servers, and Anthropic's server tools as the dicts that the API takes."""
    built_ins: Sequence[str] = OPTIONAL_BUILT_INS
    """Those to offer, besides the ones that come with another option."""
    limits: Limits = field(default_factory=Limits)
    quotas: QuotaRule = ()
    """Limits across sessions, or a function of the boundary that gives them."""
    goal: Goal | None = None
    review: Approval | None = None
    output: type[BaseModel] | None = None
    window: Window = field(default_factory=Window)
    memory: Memory | None = None
    workspace: Workspace | None = None
    subagents: Sequence["Agent | str"] = ()
    handoffs: Sequence["Agent | str"] = ()
    """Agents, or their names where two hand off to each other."""
    hooks: Sequence[Hook] = ()
    secrets: Sequence[str] = ()
    """Names of environment variables, whose values are removed from all that is stored, logged or sent."""
    triggers: Sequence[Trigger] = ()
    price: Price | Mapping[str, Price] | None = None
    """The first model's, or any of the agent's models' by name."""
    lifespan: Callable[[], Any] | None = None
    """A context manager function, or a generator function, whose value is `ToolContext.deps`."""

    fallback: Sequence[str | ModelSource] = ()
    """Models to use, in order, while the one before is overloaded, throttled or gone."""
    max_tokens: int = 16_000
    effort: Effort | None = None
    thinking: Json | None = None
    cache: CacheTtl | None = "5m"
    stream_timeout: DurationLike = "60s"
    """How long a reply may be silent before it is tried again."""
    betas: Sequence[str] = ()
    extra_body: Json = field(default_factory=dict)
    client: Any = field(default=None, repr=False)
    """An async client from the `anthropic` SDK, or a function that builds one on the worker."""

    def __post_init__(self) -> None:
        named = checks.is_name(self.name)
        checks.require(named, f"{self.name!r:.80} is not an agent's name; use up to 64 letters, digits, - and _")
        with checks.about(f"agent {self.name!r}"):
            for plural in _LISTS:
                setattr(self, plural, checks.listed(getattr(self, plural), plural))
            self._check_parts()
            self._check_tools()
            self._check_models()
            self._check_settings()
            self._check_prices()
            self._check_quotas()

    @property
    def model_name(self) -> str:
        return name_of(self.model)

    @property
    def known_price(self) -> Price | None:
        return self._model(self.model).price

    @property
    def models(self) -> list[Model]:
        """Those that take steps and write summaries, in order."""
        return [self._model(model) for model in (self.model, *self.fallback)]

    @property
    def judges(self) -> list[Model]:
        judge = (self.goal and self.goal.model) or self.model
        return [self._model(model) for model in (judge, *(m for m in self.fallback if name_of(m) != name_of(judge)))]

    @property
    def unpriced(self) -> Model | None:
        """One of its models that has no price, so that it can have no dollar limit."""
        return next((model for model in (*self.models, *self.judges) if not model.price), None)

    def cannot_keep(self, ceiling: str) -> str | None:
        """Why it cannot keep to that ceiling in dollars, and the remedy. None if it can."""
        if (model := self.unpriced) is None:
            return None
        price = "Price(input=…, output=…)"
        given = price if model.name == self.model_name else f'{{"{model.name}": {price}}}'
        remedy = f"check the name, or give price={given} in dollars per million tokens"
        return f"{model.name!r} has no price, so {ceiling} cannot be kept; {remedy}"

    @property
    def request_fields(self) -> Json:
        """A copy of `extra_body`, with `thinking` and `effort` in their places unless it says otherwise."""
        fields = deepcopy(self.extra_body)
        for name, own in (("thinking", self.thinking), ("output_config", self.effort and {"effort": self.effort})):
            if own:
                given = fields.get(name) or {}
                agrees = isinstance(given, dict) and given | own == own | given
                fields[name] = given | own if agrees else given
        return fields

    @property
    def omitted_built_ins(self) -> list[str]:
        return [name for name in OPTIONAL_BUILT_INS if name not in self.built_ins]

    @property
    def defers_tools(self) -> bool:
        return any(tool.defer for tool in self.tools if not isinstance(tool, dict))

    @property
    def tool_names(self) -> list[str] | None:
        """Its own and then the built-in ones. None if some are found only at run time."""
        if any(isinstance(tool, ToolSource) for tool in self.tools):
            return None
        return [*self._own_tool_names(), *self._built_in_names()]

    @property
    def subagent_names(self) -> list[str]:
        return [_name_of(agent) for agent in self.subagents]

    @property
    def handoff_names(self) -> list[str]:
        return [_name_of(agent) for agent in self.handoffs]

    def output_for(self, *, reports: bool) -> type[BaseModel] | None:
        """The type of the final reply. A subagent always has one."""
        return self.output or (Report if reports else None)

    def _model(self, model: str | ModelSource) -> Model:
        name, fields, max_tokens = name_of(model), self.request_fields, self.max_tokens
        if name != self.model_name:
            fields, max_tokens = fitted_to(name, fields), min(max_tokens, facts_of(name).max_output_tokens)
        source = next((each for each in (model, self.model) if not isinstance(each, str)), None)
        return Model(name, source, self._prices().get(name), fields, max_tokens)

    def _prices(self) -> Mapping[str, Price]:
        return {self.model_name: self.price} if isinstance(self.price, Price) else self.price or {}

    def _check_parts(self) -> None:
        if callable(self.instructions):
            checks.takes(self.instructions, ("boundary",), "instructions")
        else:
            checks.require(
                isinstance(self.instructions, str), "instructions must be text, or a function of the boundary"
            )
        checks.require(isinstance(self.limits, Limits), "limits must be Limits(…)")
        checks.require(isinstance(self.window, Window), "window must be Window(…)")
        parts = {"goal": Goal, "review": Approval, "memory": Memory, "workspace": Workspace}
        for name, kind in parts.items():
            checks.optional(getattr(self, name), kind, name)
        checks.require(
            self.workspace or not (self.goal and self.goal.command),
            "its goal's command has nowhere to run; give the agent workspace=Workspace()",
        )
        others = (*self.subagents, *self.handoffs)
        checks.require(all(isinstance(a, Agent | str) for a in others), "subagents and handoffs must be agents")
        checks.require(
            all(isinstance(t, Trigger) for t in self.triggers), "each trigger must be a Cron, Webhook or Sqs"
        )
        checks.require(all(map(callable, self.hooks)), "each hook must be a function of one event")
        checks.require(self.lifespan is None or callable(self.lifespan), "lifespan must be a function")
        for hook in self.hooks:
            checks.takes(hook, ("event",), f"the hook {callables.name_of(hook)!r}")
        if self.lifespan:
            checks.takes(self.lifespan, (), "lifespan", may_yield=True)
            checks.require(
                not inspect.iscoroutinefunction(self.lifespan), "lifespan must yield its value, not return it"
            )
        checks.require(
            all(isinstance(name, str) and name.isidentifier() for name in self.secrets),
            "secrets takes the names of environment variables, not their values",
        )
        if self.output is not None:
            is_model = isinstance(self.output, type) and issubclass(self.output, BaseModel)
            checks.require(is_model, f"output is {self.output!r:.60}; give a subclass of pydantic.BaseModel")
            try:
                self.output.model_json_schema()
            except PydanticUserError as error:
                raise AppError(f"output is {self.output.__name__}, {checks.type_problem(error)}") from None

    def _check_tools(self) -> None:
        for tool in self.tools:
            if isinstance(tool, dict):
                checks.require(
                    "input_schema" not in tool and tool.get("type") not in ("custom", "function"),
                    "a dict in tools describes a tool that nothing would run; write it as a function, with @tool",
                )
                checks.json_object(tool, "a server tool")
                checks.require("type" in tool, 'a dict in tools is a server tool, and needs a "type"')
                checks.require(
                    not str(tool["type"]).startswith(("bash_2", "computer_2", "memory_2", "text_editor_2")),
                    f"{tool['type']!r} is not a server tool, so nothing would run it; use workspace=Workspace() or "
                    "memory=Memory(), or write a function, with @tool",
                )
                marked = tool.get("defer_loading") and tool.get("cache_control")
                checks.require(not marked, "the API refuses cache_control on a deferred tool; remove it")
            elif not isinstance(tool, BaseTool):
                checks.require(
                    not isinstance(tool, list | tuple), "tools holds a list; unpack it, as in [*these, other]"
                )
                checks.require(not isinstance(tool, Agent), "tools holds an agent; put it in subagents=[…]")
                wraps_one = isinstance(getattr(tool, "__wrapped__", None), BaseTool)
                checks.require(not wraps_one, "a tool is inside another decorator; put @tool above the others")
                shown = getattr(tool, "__name__", tool)
                checks.require(isinstance(tool, ToolSource), f"{shown!r:.60} is not a tool; decorate it with @tool")
        names = self._own_tool_names()
        checks.unique(names, "tools", "rename one, or set the __name__ of a partial or an object")
        checks.unique((tool.name for tool in self.tools if isinstance(tool, ToolSource)), "MCP servers")
        for name in self._built_in_names():
            remedy = "rename yours" + ", or leave it out of built_ins=[…]" * (name in OPTIONAL_BUILT_INS)
            checks.require(name not in names, f"{name!r} is the name of a built-in tool; {remedy}")

    def _own_tool_names(self) -> list[str]:
        known = (tool for tool in self.tools if not isinstance(tool, ToolSource))
        return [str(tool.get("name", tool["type"])) if isinstance(tool, dict) else tool.name for tool in known]

    def needs_no_grant(self, tool: str) -> bool:
        return tool in self._built_in_names() and tool not in (BASH, EDITOR)

    def _built_in_names(self) -> list[str]:
        by_option = {
            "memory": ("memory=Memory()", self.memory),
            "delegate": ("subagents=[…]", self.subagents),
            "handoff": ("handoffs=[…]", self.handoffs),
            "find_tools": ("a deferred tool", self.defers_tools),
            **dict.fromkeys((BASH, EDITOR), ("workspace=Workspace()", self.workspace)),
        }
        for name in (name for name in self.built_ins if name not in OPTIONAL_BUILT_INS):
            known = isinstance(name, str) and name in by_option
            checks.require(known, f"built_ins names {name!r:.60}; choose from {', '.join(OPTIONAL_BUILT_INS)}")
            option, given = by_option[name]
            checks.require(given, f"built_ins names {name!r}, which comes only with {option}; add that, or remove it")
        return [*self.built_ins, *(name for name, (_, given) in by_option.items() if given)]

    def _check_models(self) -> None:
        check_model(self.model, "model")
        for model in self.fallback:
            check_model(model, "each fallback")
        names = map(name_of, (self.model, *self.fallback))
        checks.unique(names, "of its models", "list each once, and give each ScriptedModel a name of its own")

    def _check_prices(self) -> None:
        if not isinstance(self.price, Mapping):
            checks.optional(self.price, Price, "price")
        names = list(dict.fromkeys(model.name for model in (*self.models, *self.judges)))
        for name, price in self._prices().items():
            checks.require(name in names, f"price names {name!r:.80}, which is none of its models: {', '.join(names)}")
            checks.require(isinstance(price, Price), f"the price of {name!r} is {price!r:.60}; give Price(…)")
        if self.limits.usd is not None and (problem := self.cannot_keep("its dollar limit")):
            raise AppError(f"{problem}, or use limits=Limits(usd=None, tokens=…)")

    def _check_quotas(self) -> None:
        if callable(self.quotas):
            checks.takes(self.quotas, ("boundary",), "quotas")
            return
        self.quotas = listed_quotas(self.quotas, "quotas")
        if any(quota.usd is not None for quota in self.quotas) and (problem := self.cannot_keep("its dollar quota")):
            raise AppError(problem)

    def _check_settings(self) -> None:
        checks.at_least(self.max_tokens, 1, "max_tokens")
        checks.span(self.stream_timeout, "stream_timeout")
        for name, literal in (("effort", Effort), ("cache", CacheTtl)):
            if getattr(self, name) is not None:
                checks.one_of(getattr(self, name), literal, name)
        checks.require(all(isinstance(beta, str) for beta in self.betas), "betas takes the names of betas, as text")
        checks.json_object(self.extra_body, "extra_body")
        if self.thinking is not None:
            checks.json_object(self.thinking, "thinking")
        if self.thinking:
            checks.require("type" in self.thinking, 'thinking needs a "type", as in {"type": "adaptive"}')
        fields = self.request_fields
        clashing = sorted(_SET_BY_SOJOURN & set(fields))
        if isinstance(fallbacks := fields.get("fallbacks"), list):
            named = all(isinstance(each, dict) and isinstance(each.get("model"), str) for each in fallbacks)
            checks.require(named, 'each of extra_body\'s fallbacks needs a model, as in {"model": "claude-opus-5-5"}')
            clashing += ["a fallback's max_tokens"] * any(each.get("max_tokens") for each in fallbacks)
        replaces_betas = "betas" in fields or (self.betas and "anthropic_beta" in fields)
        checks.require(not replaces_betas, "extra_body names betas; give them all in betas=[…]")
        checks.require(not clashing, f"extra_body sets {', '.join(clashing)}, which Sojourn sets itself; remove it")


def _name_of(agent: Agent | str) -> str:
    return agent if isinstance(agent, str) else agent.name
