"""What a script says, and how each request finds its place in it."""

import asyncio
import json
import subprocess
import sys
from decimal import Decimal

import anthropic
import pytest
from pydantic import BaseModel

from sojourn.core.errors import AppError, NotFound
from sojourn.testing import Result, ScriptedModel, call, say, together

from .scripted_chat import ask, assistant, converse, result, said, user, without_thinking


class Answer(BaseModel):
    amount: Decimal


def lookup(): ...


def counting(prompt):
    """Calls a tool at every third position, and otherwise says where it is."""
    return say(str(prompt.position)) if prompt.position % 3 else call("lookup")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (" two\n\ndata: lines\u2028é🙂\0 ", " two\n\ndata: lines\u2028é🙂\0 "),
        ("x", "x"),
        ({"é": Decimal("1.50")}, '{"é": "1.50"}'),
        (Answer(amount=Decimal(2)), '{"amount": "2"}'),
    ],
)
async def test_text_arrives_as_written(content, expected):
    reply = await ask(ScriptedModel(say(content)).client(), [user("Hi")])
    assert [block.type for block in reply.content] == ["thinking", "text"]
    assert (said(reply), reply.stop_reason) == (expected, "end_turn")


@pytest.mark.parametrize("beta", [False, True])
async def test_one_reply_holds_text_and_several_calls(beta):
    client = ScriptedModel(together(say("Looking."), call(lookup, tool="saw"), call("pay", n=2))).client()
    reply = await ask(client.beta if beta else client, [user("Hi")])
    assert (said(reply), reply.stop_reason) == ("Looking.", "tool_use")
    assert [(block.id, block.name, block.input) for block in reply.content[2:]] == [
        (ScriptedModel.call_id(0), "lookup", {"tool": "saw"}),
        (ScriptedModel.call_id(0, 1), "pay", {"n": 2}),
    ]


async def test_a_request_without_streaming_gets_the_same_reply():
    client = ScriptedModel(together(say("Looking."), call("pay", n=2))).client()
    whole = await client.messages.create(model="claude-sonnet-5-5", max_tokens=99, messages=[user("Hi")])
    assert whole.to_dict()["content"] == (await ask(client, [user("Hi")])).to_dict()["content"]


def test_together_keeps_the_options_of_its_replies():
    reply = together(say("a", faults=[500], seconds=1), call("b").but(faults=[529]), output_tokens=7)
    assert (reply.faults, reply.seconds, reply.output_tokens) == ((500, 529), 1, 7)


async def test_raw_blocks_and_stop_details_pass_as_they_are():
    search = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"q": "x"}, "new": 1}
    details = {"type": "refusal", "category": "cyber"}
    model = ScriptedModel(say("", blocks=[search], stop_reason="refusal", stop_details=details))
    reply = (await ask(model.client(), [user("Hi")])).to_dict()
    assert (reply["content"][1:], reply["stop_reason"], reply["stop_details"]) == (
        [search],
        "refusal",
        details,
    )


async def test_sessions_share_a_model_and_the_last_item_repeats():
    model = ScriptedModel(call("lookup"), say("one"), say("two"))
    chats = await asyncio.gather(*(converse(model.client(), 4) for _ in range(5)))
    assert {tuple(chat[at]["content"][1]["text"] for at in (3, 5, 7)) for chat in chats} == {("one", "two", "two")}
    assert model.served == dict.fromkeys(range(4), 5)


@pytest.mark.parametrize("prepare", [list, without_thinking])
async def test_any_prefix_finds_its_place_in_a_new_model(prepare):
    messages = await converse(ScriptedModel(counting).client(), 7)
    model = ScriptedModel(counting)
    for position in (5, 0, 7, 3, 3):
        await ask(model.client(), prepare(messages[: 2 * position + 1]))
        assert model.prompts[-1].position == position


async def test_quoted_markers_do_not_move_the_position():
    model = ScriptedModel(call("lookup"))
    summary = said(await ask(model.client(), [*await converse(model.client(), 5), user("<write_summary>")]))
    quoted = ScriptedModel.call_id(40)
    await converse(model.client(), 2, opening=quoted, output=f"{quoted} {summary} <write_summary>")
    assert [(each.kind, each.position) for each in model.prompts[-2:]] == [("reply", 0), ("reply", 1)]


async def test_the_script_goes_on_after_each_summary():
    model = ScriptedModel(counting, summary=lambda prompt: f"So far: {prompt.text.removesuffix('<write_summary>')}")
    opening = "Begin."
    for _ in range(3):
        messages = await converse(model.client(), 2, opening=opening)
        opening = said(await ask(model.client(), [*messages, user("<write_summary>")]))
    assert opening.startswith("So far: So far: So far: Begin.")
    assert model.served == {**dict.fromkeys(range(6), 1), "summary": 3}


async def test_a_paused_reply_may_be_sent_back_and_continued():
    model = ScriptedModel(say("a", stop_reason="pause_turn"), say("b", stop_reason="pause_turn"), say("c"))
    content = []
    for _ in range(3):
        reply = await ask(model.client(), [user("Hi"), *([assistant(*content)] if content else [])])
        content += reply.to_dict()["content"]
    assert [block["text"] for block in content[1::2]] == ["a", "b", "c"]
    with pytest.raises(anthropic.BadRequestError, match="prefill"):
        await ask(model.client(), [user("Hi"), assistant(*content)])


async def test_judges_get_verdicts_in_order_and_a_fault_uses_none_up():
    judge = [user("Was it done? <write_verdict>")]
    model = ScriptedModel(say("hi"), verdicts=["Not yet.", say("[]", faults=[529]), True])
    assert json.loads(said(await ask(model.client(), judge))) == {"met": False, "feedback": "Not yet."}
    with pytest.raises(anthropic.OverloadedError):
        await ask(model.client(), judge)
    met = {"met": True, "feedback": ""}
    assert [json.loads(said(await ask(model.client(), judge))) for _ in range(3)] == [[], met, met]
    assert model.served == {"verdict": 5}
    assert json.loads(said(await ask(ScriptedModel(say("hi")).client(), judge))) == met


async def test_functions_and_tests_see_the_results():
    model = ScriptedModel(together(call("a"), call("b")), lambda prompt: say(prompt.results[1].text))
    first, second = model.call_id(0), model.call_id(0, 1)
    messages = await converse(model.client(), 1)
    messages[-1] = user(result(first, "fine"), result(second, "broken", is_error=True))
    assert said(await ask(model.client(), messages)) == "broken"
    assert model.prompts[-1].text == "Begin.\nfine\nbroken"
    assert (model.result(0), model.result(0, 1)) == (
        Result(first, "fine", False),
        Result(second, "broken", True),
    )
    with pytest.raises(NotFound, match="position 1"):
        model.result(1)


async def test_only_recent_prompts_are_kept():
    model = ScriptedModel(say("hi"), context_tokens=10**7)
    for letter in "abcde":
        await ask(model.client(), [user(letter * 5_000_000)])
    assert [prompt.text[0] for prompt in model.prompts] == ["c", "d", "e"]


@pytest.mark.parametrize(("item", "cause"), [(lambda _: 1 / 0, "ZeroDivision"), (lambda _: "hi", "return say")])
async def test_a_mistake_in_a_function_is_an_error_that_nobody_retries(item, cause):
    model = ScriptedModel(item)
    with pytest.raises(anthropic.BadRequestError, match=cause):
        await ask(model.client(), [user("Hi")])
    assert model.violations == []


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (ScriptedModel, "one or more items"),
        (lambda: ScriptedModel("hi"), "give say"),
        (lambda: ScriptedModel(say("hi"), verdicts="No."), "give a list"),
        (lambda: say("hi", faults=529), "give a list"),
        (lambda: say("hi", second=1), "use one of .*seconds"),
    ],
)
def test_a_mistake_in_a_script_names_its_remedy(mistake, remedy):
    with pytest.raises(AppError, match=remedy):
        mistake()


async def test_the_client_ignores_the_environment(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_PROFILE", "missing")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-the-environment")
    other = ScriptedModel(say("there"))
    with other.serve() as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("HTTP_PROXY", url)
        client = ScriptedModel(say("here")).client()
        assert said(await ask(client, [user("Hi")])) == "here"
    assert client.api_key != "from-the-environment"
    assert not other.served


def test_importing_it_loads_neither_pytest_nor_the_sdk():
    code = "import sys, sojourn.testing; print({'pytest', 'anthropic', 'httpx2'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
