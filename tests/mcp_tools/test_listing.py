"""Reading a server's tools, however it lists them or fails to."""

import asyncio
import sys

import psutil
import pytest

from sojourn import Mcp, Refused, ToolContext, Unavailable
from sojourn.core.events import Returned
from sojourn.mcp.connection import McpConnection
from sojourn.testing import ScriptedModel, call, say
from tests.mcp_tools.servers import Canned, agent_with

READ_ONLY_SEND = {"name": "send", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}


async def tools_of(server):
    async with server.connect() as connection:
        return {tool.name: tool for tool in await connection.tools((), refresh=True)}


def page(name, cursor):
    return {"tools": [{"name": name}], "nextCursor": cursor}


@pytest.mark.parametrize(
    "ending",
    [
        {"3": page("b", None)},
        {"3": page("b", "2")},
        {"3": page("a", ""), "": page("b", None)},
        {"3": page("b", ""), "": page("c", "2")},
        {"3": page("b", ""), "": "invalid"},
    ],
    ids=["none", "repeated", "empty is a cursor", "empty starts again", "empty is refused"],
)
async def test_pages_are_followed_until_they_end_or_repeat(canned, ending):
    canned.offer(pages={"first": page("c", "2"), "2": page("a", "3")} | ending)
    assert list(await tools_of(canned.declared())) == ["a", "b", "c"]


async def test_a_listing_without_end_is_refused(canned, monkeypatch):
    monkeypatch.setattr("sojourn.mcp.listing.MAX_PAGES", 20)
    with pytest.raises(Unavailable, match="runs past 20 pages"):
        await tools_of(canned.offer(pages={"first": page("a", "on")}).declared())


async def test_the_server_is_started_once_when_needed_and_listed_again_only_on_refresh(canned):
    async with canned.offer("old").declared().connect() as connection:
        assert not canned.requests("initialize")
        await asyncio.gather(*(connection.tools((), refresh=False) for _ in range(5)))
        canned.offer("new")
        assert [tool.name for tool in await connection.tools((), refresh=False)] == ["old"]
        assert [tool.name for tool in await connection.tools((), refresh=True)] == ["new"]
    assert (len(canned.requests("initialize")), len(canned.requests("tools/list"))) == (1, 2)


async def test_effects_come_from_the_declaration_then_the_annotations_then_default_to_once(canned):
    hints = {
        "reads": {"readOnlyHint": True},
        "sets": {"idempotentHint": True},
        "claims": {"readOnlyHint": True},
        "mumbles": {"readOnlyHint": "yes"},
        "silent": None,
    }
    canned.offer(*({"name": name, "annotations": annotations} for name, annotations in hints.items()))
    tools = await tools_of(canned.declared(effects={"claims": "once"}))
    assert [tools[name].effect for name in hints] == ["read", "idempotent", "once", "once", "once"]


async def test_only_uses_the_servers_names_and_warns_of_one_that_it_lacks(canned, caplog):
    server = canned.offer("files.read", "erase").declared(only=["files.read", "serach"], effects={"files.read": "read"})
    [tool] = (await tools_of(server)).values()
    assert tool.name.startswith("canned_files_read_") and tool.effect == "read"
    assert "has no tool 'serach'" in caplog.text


async def test_arguments_reach_the_server_exactly_as_given(canned):
    arguments = {"nothing": None, "nested": {"nothing": None}, "text": "naïve\n"}
    async with canned.offer("echo").declared().connect() as connection:
        [tool] = await connection.tools((), refresh=False)
        await tool.invoke(ToolContext(), tool.validate(arguments))
    assert canned.requests()[0]["arguments"] == arguments


async def test_json_text_is_decoded_where_it_does_not_fit_and_nan_is_refused(canned):
    properties = {"tags": {"type": "array"}, "limit": {"type": "integer"}, "id": {"type": ["string", "number"]}}
    schema = {"type": "object", "allOf": [{"properties": properties}, {"properties": {"in": {"$ref": "#"}}}]}
    [tool] = (await tools_of(canned.offer({"name": "find", "inputSchema": schema}).declared())).values()
    sent = {"tags": '["a"]', "id": "7", "other": "[]", "in": '{"limit": "5"}'}

    assert tool.validate(sent) == tool.decoded(sent) == {"tags": ["a"], "id": "7", "other": "[]", "in": {"limit": 5}}
    for arguments in ({"id": float("nan")}, {"tags": "[Infinity]"}, {"other": {"a": [1e999]}}):
        with pytest.raises(Refused, match="finite"):
            tool.validate(arguments)


@pytest.mark.parametrize("before", ["other", READ_ONLY_SEND])
def test_a_list_that_is_older_than_the_window_is_read_again_and_no_other(stage, canned, tmp_path, monkeypatch, before):
    listings, read = [], McpConnection._list

    async def noted(connection):
        listings.append((connection, listing := await read(connection)))
        return listing

    monkeypatch.setattr(McpConnection, "_list", noted)
    model = ScriptedModel(say("Ready."), call("send"), say("Done."))
    unrelated = Canned(tmp_path, "unrelated").offer("look")
    agent = agent_with(model, canned.offer(before).declared(), unrelated.declared())
    stage.start(agent).result()
    canned.offer("send")
    session = stage.start(agent, keep_open=True)
    session.idle()
    connection, old = listings[0]
    connection._listing = connection._clients[-1].listing = old  # As in a worker that opened only the first window.
    listings.clear()
    session.send("Send it.")
    session.idle(turns=2)

    [result] = [entry.event for entry in session.entries() if isinstance(entry.event, Returned)]
    assert (result.content.text, result.effect) == ("canned ran send", "once")
    assert [asked for asked, _ in listings] == [connection]


def test_bad_tools_spoil_neither_the_good_ones_nor_the_prompt(stage, canned, caplog):
    deep = {}
    for _ in range(60):
        deep = {"properties": {"in": deep}}
    canned.offer(
        *("good", "good", "wait", "a b/ç", "x" * 300, 7, {"description": "nameless"}),
        {"name": "bare", "description": 7, "annotations": [], "outputSchema": "?"},
        {"name": "scalar", "inputSchema": {"type": "string", "properties": [], "required": "all"}},
        {"name": "either", "inputSchema": {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}},
        {"name": "deep", "inputSchema": deep},
        {"name": "huge", "inputSchema": {"description": "x" * 300_000}},
    )
    model = ScriptedModel(call("good"), call("bare"), call("canned__wait"), call("either"), say("Done."))

    assert stage.start(agent_with(model, canned.declared())).result().stop_reason == "done"
    assert [request["name"] for request in canned.requests()] == ["good", "bare", "wait"]
    assert "'a' is a required property or 'b' is a required property" in model.result(3).text
    assert not model.violations
    assert all(f"The tool {name} of" in caplog.text for name in ("'deep'", "'huge'", "None"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"command": ["no-such-mcp-server"]}, "cannot be started .*no-such-mcp-server"),
        ({"command": [sys.executable, "-c", "exit('no config file')"]}, "It last wrote: no config file"),
        ({"command": [sys.executable], "env": ["NEVER_SET_ANYWHERE"]}, "environment lacks NEVER_SET_ANYWHERE"),
    ],
)
async def test_a_server_that_cannot_start_is_unavailable_with_the_cause(options, cause):
    with pytest.raises(Unavailable, match=f"{cause}.*Check its command and env"):
        await tools_of(Mcp("broken", **options))


async def test_a_server_that_never_answers_is_given_up_and_ended(monkeypatch):
    monkeypatch.setattr("sojourn.mcp.client.ANSWER_SECONDS", 0.5)
    before = psutil.Process().children()
    with pytest.raises(Unavailable, match="did not answer within"):
        await tools_of(Mcp("mute", command=["sleep", "600"]))
    assert psutil.Process().children() == before
