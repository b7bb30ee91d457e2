"""A value that a call marks as secret is in nothing that the call leaves behind."""

import asyncio
import json
from urllib.parse import quote, quote_plus

import pytest
from pydantic import BaseModel, SecretStr

from sojourn import Approval, File, Later, OutcomeUnknown, ToolContext, ToolError, Window, tool
from sojourn.agent import secrets
from sojourn.testing import call, say, together

TOKEN, MARK = 'tk/"ü+ \\swordfish', "swordfish"
FORMS = [TOKEN, quote(TOKEN), quote(TOKEN, ""), quote_plus(TOKEN), json.dumps(TOKEN), repr(TOKEN), repr(TOKEN.encode())]
SAID, DONE = " ".join(FORMS), say("Done.")


class Account(BaseModel):
    keys: dict[str, list[str]]


def raises(error):
    raise error


def chained():
    try:
        raise KeyError(TOKEN)
    except KeyError as error:
        error.add_note(SAID)
        raise ExceptionGroup("Several.", [ValueError(SAID), OSError(TOKEN)]) from error


ENDINGS = {
    "text": lambda: SAID,
    "JSON": lambda: Account(keys={TOKEN: [TOKEN]}),
    "a text file": lambda: File(SAID.encode(), "text/plain"),
    "a long result": lambda: SAID * 100,
    "an error": lambda: raises(ToolError(SAID)),
    "a retry": lambda: raises(ToolError(SAID * 100, retry=True)),
    "an unknown outcome": lambda: raises(OutcomeUnknown(SAID)),
    "an exception": chained,
    "a result from outside": lambda: Later(key=TOKEN, reason=SAID),
    "a key that is too long": lambda: Later(key=TOKEN * 99),
    "a reason that is not text": lambda: Later(reason=[TOKEN]),
}


def left_behind(virtual, desk, caplog, agent_with):
    """All that was stored, logged, published, sent to the model or told to a hook."""
    heard = []
    session = virtual.start(agent_with(hooks=[heard.append], window=Window(max_result_bytes=500)))
    virtual.sleep(30)
    bodies = [prompt.body for prompt in desk.model.prompts]
    return str([virtual.stored_bytes(), caplog.text, session.workflow.state, session.status(), bodies, heard])


@pytest.mark.parametrize("ending", ENDINGS)
def test_however_the_call_ends(virtual, desk, caplog, ending):
    @tool
    async def fetch(context: ToolContext) -> object:
        assert context.secret(TOKEN) is TOKEN
        return ENDINGS[ending]()

    left = left_behind(virtual, desk, caplog, lambda **more: desk.agent(call(fetch), DONE, tools=[fetch], **more))
    assert ("[secret]" in left or "key is a long str" in left) and MARK not in left and "tk/" not in left


@pytest.mark.parametrize(
    ("rule", "shown"),
    [
        (lambda: Approval(reason=SAID), "[secret]"),
        (lambda: Approval(approvers=[TOKEN]), "[secret]"),
        (chained, "[secret]"),
        (lambda: "x" * 10 + TOKEN * 3, "it returned str"),
    ],
)
def test_an_approval_rule_may_name_one(virtual, desk, caplog, rule, shown):
    @tool(approval=lambda context, arguments: context.secret(TOKEN) and rule())
    def fetch() -> None: ...

    left = left_behind(virtual, desk, caplog, lambda **more: desk.agent(call(fetch), DONE, tools=[fetch], **more))
    assert shown in left and "tk/" not in left and MARK not in left


def test_it_belongs_to_its_own_call_and_is_then_forgotten(virtual, desk):
    @tool(effect="read")
    async def echo(context: ToolContext, mark: bool) -> str:
        if mark:
            context.secret(" 4711\n")
        await asyncio.sleep(1)
        return "Order 4711."

    script = together(call(echo, mark=True), call(echo, mark=False)), call(echo, mark=False), DONE
    virtual.start(desk.agent(*script, tools=[echo])).result()
    results = [desk.model.result(*place).text for place in ((0, 0), (0, 1), (1, 0))]
    assert results == ["Order [secret].", "Order 4711.", "Order 4711."]
    assert "4711" not in secrets.of_all_calls()


@pytest.mark.parametrize(
    "written",
    [r"a\/b+c&d==", r"a/b+c\u0026d==", r"a/b+c\u0026d\u003d\u003d", r"a/b\u002Bc\u0026d==", "a%2fb%2bc%26d%3d%3d"],
    ids=["PHP", "Go", "Gson", ".NET", "a URL from .NET"],
)
def test_it_is_known_as_other_languages_write_it(written):
    assert written in secrets.forms_of("a/b+c&d==")


def test_it_takes_text_bytes_or_nothing_and_works_in_a_unit_test():
    context = ToolContext()
    assert [context.secret(value) for value in ("", None, b"swordfish")] == ["", None, b"swordfish"]
    assert "swordfish" not in repr(context)
    with pytest.raises(TypeError, match="takes text or bytes, not SecretStr"):
        context.secret(SecretStr("swordfish"))
