"""The API limits the files of a whole request. What can never be sent is refused, and otherwise the newest stay."""

import re

import pytest

from sojourn import File, tool
from sojourn.agent.files import to_block
from sojourn.core import contracts
from sojourn.core.events import Received
from sojourn.core.inputs import Attachment, Upload
from sojourn.core.window.messages import files_in
from sojourn.testing import Fault, ScriptedModel, call, say
from tests.activities import MemoryStore
from tests.test_files import blank_png, pdf

HAIKU, SONNET, BEDROCK = "claude-haiku-4-5", "claude-sonnet-5-5", "us.anthropic.claude-sonnet-5-5"


def made(kind, amount, number=0):
    """Files that differ by their number."""
    if kind == "pages":
        return File(pdf(amount, text=str(number)), "application/pdf")
    if kind == "bytes":
        return File(blank_png(9, number + 1).ljust(amount, b"\0"), "image/png")
    return File(blank_png(amount, number + 1), "image/png")


@tool(effect="read")
def look(kind: str, amount: int, number: int, count: int = 1) -> list[File]:
    return [made(kind, amount, number * count + each) for each in range(count)]


def uploaded(store, files):
    attachments = [Attachment(block=block, tokens=tokens) for block, tokens in map(to_block, files)]
    key = f"uploads/{'a' * 32}"
    store.data[key] = Upload(text="Read.", files=attachments).encode()
    return key


async def finish(driver):
    """Play the workflow until the turn ends, and count the windows that were reopened."""
    reopened = 0
    while not isinstance(outcome := await driver.reply(), contracts.FinalReply):
        if isinstance(outcome, contracts.NoReply):
            reopened += 1
            assert outcome.failure.cause == "files" and outcome.spend is None and reopened < 9
            await driver.reopen("files")
        for planned in getattr(outcome, "calls", ()):
            await driver.do(contracts.CALL_TOOL, call=planned.id, effect=planned.effect)
    assert not driver.model.violations
    return reopened


def shown(prompt):
    return [file["source"] for file in files_in(prompt.body["messages"])]


def source(file):
    return to_block(file)[0]["source"]


def see_again(prompt):
    return call("read_result", call_id=re.search(r'To see it: read_result\(call_id="(.*?)"', prompt.text)[1])


@pytest.mark.parametrize(
    ("name", "kind", "amounts", "problem"),
    [
        (HAIKU, "pages", [100], None),
        (SONNET, "pages", [101], None),
        (HAIKU, "pages", [101], "101 PDF pages, and a request to claude-haiku-4-5 has room for 100"),
        (BEDROCK, "pages", [60, 41], "101 PDF pages"),
        (BEDROCK, "bytes", [3_040_000] * 5, "bytes as base64"),
    ],
)
async def test_a_start_or_a_message_with_files_that_can_never_be_sent_is_refused(opened, name, kind, amounts, problem):
    store, files = MemoryStore(), [made(kind, amount) for amount in amounts]
    driver = await opened(
        model=ScriptedModel(say("Hi."), name=name), store=store, start={"upload": uploaded(store, files)}
    )
    written = await driver.do(contracts.RECORD, events=[Received(content={}, upload=uploaded(store, files))])
    assert written.blocked == bool(problem) and not store.keys("uploads")
    assert problem in driver.receipt.refusal if problem else driver.receipt.refusal is None


async def test_a_result_that_can_never_be_sent_gets_a_note(opened):
    model = ScriptedModel(call(look, kind="pages", amount=101, number=0), say("Done."), name=HAIKU)
    assert await finish(await opened(model=model, tools=[look])) == 0
    assert "left out: that is 101 PDF pages" in model.result(0).text


@pytest.mark.parametrize(
    ("name", "kind", "amount", "count", "files_shown"),
    [
        (SONNET, "side", 2_001, 1, [*range(1, 21), 10, 11, 12]),
        (SONNET, "side", 2_000, 11, [11, 22, 33]),
        (HAIKU, "side", 9, 17, [17, 34, 51, 68, 85, 50, 67]),
        (HAIKU, "pages", 25, 1, [1, 2, 3, 4, 2, 3]),
        (HAIKU, "pages", 60, 1, [1, 1]),
        (BEDROCK, "bytes", 3_040_000, 1, [1, 2, 3, 4, 2]),
    ],
)
async def test_the_newest_files_stay_with_room_to_grow(opened, name, kind, amount, count, files_shown):
    looks = [call(look, kind=kind, amount=amount, number=n, count=count) for n in range(len(files_shown))]
    counts = []

    def script(prompt):
        counts.append(len(shown(prompt)))
        return [*looks, say("Done.")][prompt.position]

    model = ScriptedModel(script, name=name)
    reopened = await finish(await opened(model=model, tools=[look]))
    assert counts[1:] == files_shown
    left_out = len(looks) * count - files_shown[-1]
    assert shown(model.prompts[-1]) == [source(made(kind, amount, n)) for n in range(left_out, len(looks) * count)]
    assert reopened == bool(left_out) and model.prompts[-1].text.count("To see it") == left_out


@pytest.mark.parametrize("first", ["a message", "a result", "one of a result's"])
async def test_a_file_that_was_left_out_can_be_seen_again(opened, first):
    store, start = MemoryStore(), {}
    looks = [call(look, kind="pages", amount=60, number=0, count=1 + (first == "one of a result's"))]
    if first == "a message":
        looks, start = [], {"upload": uploaded(store, [made("pages", 60)])}
    model = ScriptedModel(*looks, call(look, kind="pages", amount=60, number=7), see_again, say("Done."), name=HAIKU)
    await finish(await opened(model=model, tools=[look], store=store, start=start))
    assert shown(model.prompts[-1]) == [source(made("pages", 60))]


async def test_a_summary_is_asked_for_within_the_limits(opened):
    model = ScriptedModel(call(look, kind="pages", amount=60, number=0, count=2), name=HAIKU)
    driver = await opened(model=model, tools=[look])
    await driver.run(contracts.CALL_TOOL, await driver.calling())
    assert isinstance(await driver.do(contracts.SUMMARISE, purpose="summary", allowance={}), contracts.Summary)


@pytest.mark.parametrize(("refusals", "kept"), [(1, 1), (2, 0)])
async def test_a_refusal_that_was_not_foreseen_costs_the_newest_file_last(opened, refusals, kept):
    looks = [call(look, kind="side", amount=9, number=n) for n in range(3)]
    model = ScriptedModel(*looks, say("Done.", faults=[Fault(400, message="Too many images.")] * refusals))
    assert await finish(await opened(model=model, tools=[look])) == refusals
    assert shown(model.prompts[-1]) == [source(made("side", 9, 2))] * kept


@pytest.mark.parametrize(
    ("name", "kind", "amount", "count", "problem"),
    [
        (HAIKU, "pages", 51, 2, "100 PDF pages"),
        (BEDROCK, "pages", 101, 1, "100 PDF pages"),
        (SONNET, "side", 2_001, 21, "2000 pixels"),
        (HAIKU, "side", 9, 101, "100 images"),
        (BEDROCK, "bytes", 3_040_000, 5, "too large"),
    ],
)
async def test_the_scripted_model_refuses_what_the_api_does(name, kind, amount, count, problem):
    model, content = ScriptedModel(say("Hi.")), [to_block(made(kind, amount))[0]] * count
    with pytest.raises(Exception, match=problem):
        await model.client().messages.create(model=name, max_tokens=9, messages=[{"role": "user", "content": content}])
    assert len(model.violations) == 1


async def test_the_files_are_kept_within_the_limits_of_a_fallback(opened):
    script = [call(look, kind="pages", amount=60, number=number) for number in range(2)]
    driver = await opened(*script, say("Done."), tools=[look], fallback=[HAIKU])
    await finish(driver)
    assert len(files_in(driver.model.prompts[-1].body["messages"])) == 1
