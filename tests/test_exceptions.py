"""An exception from a team's code keeps its meaning however it is wrapped."""

import asyncio
import time
from contextlib import suppress

import pytest

from sojourn import Blocked, OutcomeUnknown, ToolError
from sojourn.agent.calling import call


def group(*errors):
    return BaseExceptionGroup("unhandled errors in a TaskGroup", errors)


def behind(error, **links):
    for name, value in links.items():
        setattr(error, f"__{name}__", value)
    return error


def circular():
    first = ValueError("a")
    return behind(first, context=behind(KeyError("b"), cause=first))


MEANINGS = [
    (group(ValueError("a")), ValueError, "a"),
    (group(group(group(OutcomeUnknown("a")))), OutcomeUnknown, "a"),
    (group(ToolError("a"), group(OutcomeUnknown("b"))), OutcomeUnknown, "b; ToolError: a"),
    (
        group(asyncio.CancelledError(), OutcomeUnknown("a")),
        OutcomeUnknown,
        "a; RuntimeError: something that it awaited was cancelled",
    ),
    (group(ToolError("a")), ToolError, "a"),
    (group(ToolError("a"), ToolError("b")), ToolError, "a; b"),
    (group(ToolError("a"), ValueError("b")), Exception, "2 errors: ToolError: a; ValueError: b"),
    (group(Blocked("a"), group(Blocked("b"))), Blocked, "a; b"),
    (group(Blocked("a"), TimeoutError()), Exception, "2 errors: Blocked: a; TimeoutError"),
    (behind(RuntimeError("a"), cause=OutcomeUnknown("b")), OutcomeUnknown, "b; RuntimeError: a"),
    (behind(ToolError("a"), context=OutcomeUnknown("b"), suppress_context=True), OutcomeUnknown, "b; ToolError: a"),
    (group(behind(OSError("a"), context=group(OutcomeUnknown("b")))), OutcomeUnknown, "b; OSError: a"),
    (behind(OutcomeUnknown("a"), cause=TimeoutError("b")), OutcomeUnknown, "a"),
    (behind(ToolError("a"), cause=ValueError("b")), ToolError, "a"),
    (behind(ValueError("a"), cause=ToolError("b")), ValueError, "a"),
    (circular(), ValueError, "a"),
    (group(SystemExit(2)), RuntimeError, "it raised SystemExit(2)"),
    (asyncio.CancelledError(), RuntimeError, "something that it awaited was cancelled"),
]


def raises(error):
    raise error


async def raises_later(error):
    raise error


@pytest.mark.parametrize("function", [raises, raises_later, lambda error: raises_later(error)])
@pytest.mark.parametrize(("error", "kind", "words"), MEANINGS)
async def test_the_most_cautious_meaning_wins_and_the_words_are_kept(function, error, kind, words):
    with pytest.raises(kind) as caught:
        await call(function, error)
    assert (type(caught.value), str(caught.value)) == (kind, words)


@pytest.mark.parametrize("retries", [(True,), (True, True), (True, False)])
async def test_a_group_is_tried_again_only_if_all_of_it_may_be(retries):
    with pytest.raises(ToolError) as caught:
        await call(raises, group(*(ToolError(retry=retry) for retry in retries)))
    assert caught.value.retry == all(retries)


async def test_a_time_out_is_still_one_after_a_task_group_has_failed():
    async def recovers_and_hangs():
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(raises_later(ValueError()))
        except* ValueError:
            limit.reschedule(0)
        await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as limit:
            await call(recovers_and_hangs)


@pytest.mark.parametrize("answer", ["raises", "returns"])
async def test_a_time_out_is_still_one_whatever_a_bare_except_makes_of_it(answer):
    async def pay():
        limit.reschedule(0)
        with suppress(BaseException):
            await asyncio.Event().wait()
        if answer == "raises":
            raise ToolError("Declined.")
        return "Declined."

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as limit:
            await call(pay)


async def test_a_function_that_blocks_the_loop_past_its_time_and_returns_keeps_its_result():
    async def pay():
        limit.reschedule(asyncio.get_running_loop().time() + 0.01)
        time.sleep(0.02)  # noqa: ASYNC251
        return "Paid."

    async with asyncio.timeout(None) as limit:
        assert await call(pay) == "Paid."
