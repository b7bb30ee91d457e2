"""A mistake in an app is reported at load, in one line, with the remedy."""

import socket
import sys
from dataclasses import asdict
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from types import MappingProxyType
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, TypeAdapter

import sojourn
from sojourn import AppError, File, Goal, Grant, Refused, Start, ToolContext, tool
from sojourn.agent.app import App
from sojourn.agent.models import facts_of
from sojourn.core.text import clean_json

PRELUDE = """\
import socket
from functools import partial
from typing import Annotated
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema
from sojourn import *
MODEL = "claude-sonnet-5-5"
@tool
def pay(amount: int): ...
"""
MISTAKES = {
    "a = Agent('a', MODEL, '', tools=[pay, pay])": "two tools are named 'pay'; rename one",
    "a, b = Agent('a', MODEL, ''), Agent('a', MODEL, '')": "two agents are named 'a'; rename one",
    "a = Agent('a', MODEL, '', tools=[{'type': 'bash_20250124', 'name': 'bash'}])": "is not a server tool",
    "a = Agent('a', MODEL, '', tools=[{'type': 'text_editor_20250728'}])": "is not a server tool",
    "a = Agent('a', 'claude-unheard-of', '')": "give price=Price(input=…, output=…) in dollars",
    "a = Agent('a', MODEL, '', limits=Limits(time='a while'))": "app_6.py:10: Limits: time: 'a while' is not a",
    "a = Agent('a', MODEL, '', limits=Limits(dollars=1))": "dollars: unknown field",
    "a = Approval(expires='4 months')": "'4 months' is not a duration",
    "a = Approval(approvers='finance')": "put it in [brackets]",
    "a = Approval(approvers=[])": "leave it out to let anyone approve",
    "a = Agent('a', MODEL, '', tools=[len])": "'len' is not a tool; decorate it with @tool",
    "a = Agent('a', MODEL, '', tools=pay)": "put it in [brackets]",
    "a = Agent('a', MODEL, '', output=dict)": "give a subclass of pydantic.BaseModel",
    "a = Agent('a', MODEL, '', goal='Be done.')": "give Goal(…)",
    "a = Agent('a', MODEL, '', secrets=['sk-live-1'])": "names of environment variables, not their values",
    "a = Agent('a', MODEL, '', handoffs=['b'])": "names 'b', which is not in this app",
    "a = Agent('a', MODEL, '', subagents=[Agent('b', 'x', '', limits=Limits(usd=None))])": "has no price",
    "a = Agent('', MODEL, '')": "is not an agent's name",
    "@tool\ndef wait(): ...\na = Agent('a', MODEL, '', tools=[wait])": "the name of a built-in tool; rename yours",
    "@tool\ndef f(ok: int, s: socket.socket): ...": "parameter 's' has the type socket.socket, which JSON cannot carry",
    "@tool\ndef f(x): ...": "parameter 'x' has no type",
    "@tool\ndef f(*xs: int): ...": "'xs' cannot be passed by name",
    "@tool\ndef f(x: 'Missing'): ...": "name 'Missing' is not defined",
    "@tool(effect='write')\ndef f(): ...": "choose one of 'read', 'idempotent', 'once'",
    "@tool(approval=True)\ndef f(): ...": "give Approval(…), or a function",
    "@tool('read')\ndef f(): ...": "name its options",
    "@tool\ndef pack(größe: int): ...": "the API refuses the parameter name 'größe'",
    f"@tool\ndef f({'x' * 65}: int): ...": "the API refuses the parameter name",
    "@tool\ndef f(x: Annotated[int, Field(alias='a b')]): ...": "the API refuses the parameter name 'a b'",
    "@tool\ndef größe(): ...": "name it with up to 128 of A-Z",
    "class Shop:\n @tool\n def f(self, x: int): ...": "it is a method of Shop",
    "class Shop:\n @tool\n def f(self: 'Shop'): ...": "give tool(an_object.method)",
    "class Shop:\n @classmethod\n @tool\n def f(cls): ...": "it is a method of Shop",
    "class Shop:\n @tool\n @classmethod\n def f(cls): ...": "give tool(Class.method)",
    "def f(*args, **kwargs): ...\ntool(f)": "have that use functools.wraps",
    "@tool\ndef f(x: int, **more: str): ...": "'more' cannot be passed by name",
    "tool(partial(pay.function, tenant='a'))": "bound to arguments that it does not take",
    "tool(partial(pay.function, 1, 2))": "too many positional arguments",
    "@tool\ndef f(x: list[ToolContext]): ...": "would let the model make up a ToolContext",
    "class M(BaseModel):\n c: ToolContext | None\n@tool\ndef f(x: dict[str, M]): ...": "make up a ToolContext",
    "@tool\ndef f(boundary: Boundary): ...": "would let the model make up a Boundary",
    "class C(ToolContext):\n def __init__(self, db): ...\n@tool\ndef f(c: C): ...": "Sojourn cannot make a C",
    "@tool\ndef f(x: SkipJsonSchema[str] = ''): ...": "bind its value with functools.partial",
    "@tool\ndef f(x: Annotated[str, Field(pattern='(?=a)')]): ...": "look-around",
    "class M(BaseModel):\n x: 'Undefined'\n@tool\ndef f(m: M): ...": "not fully defined",
    "class M(BaseModel):\n x: 'Undefined'\na = Agent('a', MODEL, '', output=M)": "you should define `Undefined`",
    "@tool(approval=lambda arguments: None)\ndef f(): ...": "approval rule is called with (context, arguments)",
    "Mcp('m', command=['m'], approval={'f': lambda: None})": "approval rule is called with (context, arguments)",
    "Goal('Done.', check=lambda reply: True)": "is called with (boundary, reply)",
    "def h(): ...\na = Agent('a', MODEL, '', hooks=[h])": "the hook 'h' is called with (event)",
    "def h(event): yield\na = Agent('a', MODEL, '', hooks=[h])": "is a generator, so it would never run",
    "def db(app): yield\na = Agent('a', MODEL, '', lifespan=db)": "lifespan is called with ()",
    "async def db(): ...\na = Agent('a', MODEL, '', lifespan=db)": "must yield its value",
    "a = Agent('a', MODEL, '', tools=[{'name': 'f', 'input_schema': {}}])": "write it as a function, with @tool",
    "a = Agent('a', MODEL, '', quotas=None)": "quotas is not a list; give [] for none",
    "a = Agent('a', MODEL, '', tools=[[pay]])": "unpack it",
    "a = Agent('a', MODEL, '', tools=[Agent('b', MODEL, '')])": "put it in subagents",
    "a = Agent('a', MODEL, '', thinking=True)": "thinking is True; give a dict",
    "a = Agent('a', MODEL, '', extra_body={'a': {1}})": "JSON cannot carry: a set",
    "raise ExceptionGroup('tasks', [ValueError('no key')])": "ValueError: no key",
    "tool(partial(tool(approval=Approval())(pay.function), 1))": "a partial drops its tool's approval",
    "import functools\na = Agent('a', MODEL, '', tools=[functools.cache(pay)])": "put @tool above the others",
    "import missing_neighbour": "No module named 'missing_neighbour'",
    "a = (": "SyntaxError",
    "": "declares no agent",
}
if sys.version_info < (3, 12):
    MISTAKES["import typing\nclass T(typing.TypedDict):\n x: int\n@tool\ndef f(t: list[T]): ..."] = (
        "use `typing_extensions.TypedDict`"
    )


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("code", MISTAKES)
def test_a_mistake_is_one_line_with_the_remedy(tmp_path, code):
    (path := tmp_path / "app_6.py").write_text(PRELUDE + code)
    with pytest.raises(AppError) as error:
        App.load(path)
    sys.modules.pop("app_6", None)
    assert MISTAKES[code] in str(error.value) and "\n" not in str(error.value)


def test_an_app_imports_its_neighbours_and_serves_those_it_delegates_to(tmp_path):
    (tmp_path / "neighbour_1.py").write_text(PRELUDE + "def helper(): return Agent('helper', MODEL, '')")
    (tmp_path / "json.py").write_text(
        "from neighbour_1 import *\nlead = Agent('lead', MODEL, '', subagents=[helper()])"
    )
    assert list(App.load(tmp_path / "json.py").agents) == ["lead", "helper"]
    assert hasattr(sys.modules["json"], "loads")


TYPED_FOR_A_CHECKER = """\
from functools import wraps
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from bank import Client, Event, Receipt
def logged(function):
    @wraps(function)
    def wrapper(*args: Event, **kwargs: Event) -> Receipt: return function(*args, **kwargs)
    return wrapper
def send(client: Client, context: ToolContext) -> Receipt: return client.send(context.callback_url)
@logged
def refund(client: Client, context: ToolContext, amount: int) -> Receipt: return send(client, context)
def rule(context: Event, arguments: Event) -> Receipt: ...
def heard(event: Event) -> Receipt: ...
tools = [tool(approval=rule)(partial(refund, None))]
a = Agent("a", MODEL, heard, tools=tools, hooks=[heard], triggers=[Cron("nightly", "0 0 * * *", heard)])
"""


def test_types_that_the_model_is_not_shown_may_be_imported_only_for_a_type_checker(tmp_path):
    lazily = "from __future__ import annotations\n" * (sys.version_info < (3, 14))
    (path := tmp_path / "app_7.py").write_text(lazily + PRELUDE + TYPED_FOR_A_CHECKER)
    [refund] = App.load(path).agents["a"].tools
    assert list(refund.schema["properties"]) == ["amount"]

    (path := tmp_path / "app_8.py").write_text(lazily + PRELUDE + TYPED_FOR_A_CHECKER + "tool(refund)")
    with pytest.raises(AppError, match="the type of 'client' cannot be read: name 'Client' is not defined"):
        App.load(path)


@pytest.mark.parametrize("name", ["nowhere.py", "no.such.module"])
def test_a_missing_app_is_named(name):
    with pytest.raises(AppError, match=f"There is no (file|module) {name}"):
        App.load(name)


class Colour(Enum):
    RED = "red"


class Cat(BaseModel):
    kind: Literal["cat"]
    title: str


class Dog(BaseModel):
    kind: Literal["dog"]


@tool
def adopt(
    pet: Annotated[Cat | Dog, Field(discriminator="kind")],
    context: ToolContext,
    colour: Colour = Colour.RED,
    json: int = 1,
) -> str:
    """Adopt a pet."""
    return f"{pet.kind} for {context.owner}"


def test_a_tool_is_described_by_its_signature_in_standard_keywords():
    schema = adopt.definition["input_schema"]
    assert (adopt.definition["description"], schema["required"]) == ("Adopt a pet.", ["pet"])
    assert set(schema["properties"]) == {"pet", "colour", "json"} and set(schema["properties"]["pet"]) == {"oneOf"}
    assert set(schema["$defs"]["Cat"]["properties"]) == {"kind", "title"}
    assert adopt.validate({"pet": {"kind": "dog"}, "json": "2"}) == {
        "pet": Dog(kind="dog"),
        "colour": Colour.RED,
        "json": 2,
    }


def test_a_tool_is_still_a_plain_function():
    assert adopt(Dog(kind="dog"), ToolContext(owner="acme")) == "dog for acme" and adopt.__doc__ == "Adopt a pet."


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"id": " "}, "not a session id"),
        ({"id": "é" * 200}, "at most 255 bytes"),
        ({"facts": {"a": socket}}, "facts"),
        ({"facts": {"a": [float("inf")]}}, "infinity"),
        ({"facts": {"a": b"\xff"}}, "facts"),
    ],
)
def test_a_start_is_checked_when_it_is_made(options, cause):
    with pytest.raises(Refused, match=cause):
        Start("Go.", **options)


class Stage(str, Enum):  # noqa: UP042 (its str() is not its value)
    NEW = "open"


@pytest.mark.parametrize(
    ("given", "carried"),
    [
        ({Stage.NEW: 3, Colour.RED: Stage.NEW}, {"open": 3, "red": "open"}),
        ({1: "a", 2.5: "b", False: "c", Decimal("1.10"): "d"}, {"1": "a", "2.5": "b", "false": "c", "1.10": "d"}),
        ({datetime(2026, 1, 2, tzinfo=UTC): 1}, {"2026-01-02T00:00:00Z": 1}),
        ([MappingProxyType({Colour.RED: 1})], [{"red": 1}]),
        ({1: "a", "1": "b", "1 (2)": "c"}, {"1": "a", "1 (3)": "b", "1 (2)": "c"}),
        ({Colour.RED: 1, "red": 2}, {"red": 1, "red (2)": 2}),
    ],
)
def test_keys_are_carried_by_value_and_never_merged(given, carried):
    assert clean_json(given) == carried
    assert Start("Go.", facts={"x": given}).as_input("a", {"message": "Go."}).facts == {"x": carried}
    assert Grant(tool="t", arguments={"x": given}).arguments == {"x": carried}


def test_empty_thinking_is_left_out_of_the_request():
    assert sojourn.Agent("a", "claude-sonnet-5-5", "Work.", thinking={}).request_fields == {}


def test_keys_that_are_secrets_are_not_merged():
    assert clean_json({"key-a": 1, "key-b": 2}, ["key-a", "key-b"]) == {"[secret]": 1, "[secret] (2)": 2}


def test_prices_come_with_their_long_prompt_tier_and_region():
    haiku = facts_of("claude-haiku-5-5").price
    assert (haiku.at(100_000).output, haiku.at(100_001).output, haiku.at(100_001).cache_read) == (0.5, 2.5, 0.05)
    assert facts_of("us.anthropic.claude-sonnet-5-5").price.input == 2.2


def test_every_public_name_imports():
    assert all(getattr(sojourn, name).__name__ == name for name in sojourn.__all__)


def test_a_fact_that_is_nan_arrives_as_null():
    start = Start("Go.", facts={"row": {"discount": float("nan"), "total": 1.5}})
    assert start.as_input("desk", {"message": "Go."}).facts == {"row": {"discount": None, "total": 1.5}}


def test_declarations_can_be_kept_as_plain_data():
    file = File("é", "text/plain; charset=utf-8", name="a.txt")
    assert File(**asdict(file)) == file
    assert TypeAdapter(Goal).validate_python({"description": "Paid.", "model": "judge"}) == Goal("Paid.", model="judge")


@pytest.mark.parametrize("name", ["ANTHROPIC_API_KEY", "ANTHROPIC_AWS_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY"])
def test_the_key_of_any_of_the_sdks_clients_is_a_secret(monkeypatch, name):
    monkeypatch.setenv(name, "canary-0123456789")
    assert "canary-0123456789" in App([sojourn.Agent("desk", "claude-sonnet-5-5", "Help.")]).secret_values()
