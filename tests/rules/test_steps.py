"""A session from its input to its result."""

import pytest
from pydantic import BaseModel

from sojourn import Limits, Price, Refused
from sojourn.activities import step
from sojourn.testing import call, say, together


class Quote(BaseModel):
    total: float
    lines: dict[str, int]


@pytest.mark.parametrize("wrap", ["{}", "Here it is:\n```json\n{}\n```"])
def test_typed_output_is_validated_and_asked_for_again(virtual, desk, wrap):
    good = wrap.format('{"total": 2.5, "lines": {"a": 1}}')
    result = virtual.start(desk.agent(say("It is 2.5"), say('{"total": "a lot"}'), say(good), output=Quote)).result()
    assert (result.output, result.turns) == ({"total": 2.5, "lines": {"a": 1}}, 1)
    assert "total: Input should be a valid number" in desk.prompt


@pytest.mark.parametrize("total", ['"NaN"', "Infinity", "1e999"])
def test_a_number_that_json_cannot_carry_is_asked_for_again(virtual, desk, total):
    script = say(f'{{"total": {total}, "lines": {{}}}}'), say(Quote(total=1, lines={}))
    assert virtual.start(desk.agent(*script, output=Quote)).result().output == {"total": 1, "lines": {}}
    assert "finite number" in desk.prompt


def test_output_that_never_fits_closes_the_session_with_the_cause(virtual, desk):
    result = virtual.start(desk.agent(say("No JSON from me."), output=Quote)).result()
    assert (result.stop_reason, result.steps, result.output) == ("error", 3, None)
    assert "not JSON that matches the schema" in result.detail


def test_output_over_the_limit_is_asked_for_again(virtual, desk, monkeypatch):
    monkeypatch.setattr(step, "MAX_OUTPUT_BYTES", 100)
    long, short = (Quote(total=1, lines={"a" * length: 1}) for length in (100, 1))
    result = virtual.start(desk.agent(say(long), say(short), output=Quote)).result()
    assert result.output == short.model_dump() and "over the limit of 100 bytes" in desk.prompt


def test_a_wide_step_still_reads_the_cache(virtual, desk):
    wide = together(*(part for n in range(30) for part in (say(f"Page {n}:"), call("page", number=n))))
    virtual.start(desk.agent(call("page", number=0, size=20_000), wide, say("Read."))).result()
    assert desk.model.usage["cache_read"] > 5_000


def test_an_unpriced_model_runs_without_a_dollar_limit_and_never_with_one(virtual, desk):
    agent = desk.agent(say("Done."), model={"name": "claude-unheard-of"}, limits=Limits(usd=None))
    assert virtual.start(agent).result().spent.usd == 0
    assert "has no price, so a dollar limit" in virtual.start(agent, limits={"usd": 1}).result().detail
    (session := virtual.start(agent, keep_open=True)).idle()
    with pytest.raises(Refused, match="no price, so it can have no dollar limit"):
        session.update("set_limits", limits={"usd": 1})
    session.update("set_limits", limits={"tokens": 1_000})
    priced = desk.agent(say("Done.", output_tokens=1000), model={"name": "x"}, price=Price(input=0, output=20))
    assert virtual.start(priced).result().spent.usd == pytest.approx(0.02)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"agent": "desk", "message": " \n"}, "message: it is missing or empty"),
        ({"agent": "desk", "message": "a", "budget": 1}, "budget: unknown field (the fields are agent, message"),
        ({"agent": "desk", "message": "a", "limits": {"time": "soon"}}, "'soon' is not a duration"),
        ({"agent": "desk", "message": "a", "limits": {"usd": -1}}, "limits.usd"),
        ({"agent": "desk", "message": "a", "facts": {"a": "x" * 70_000}}, "over the limit of 65,536"),
    ],
)
def test_a_bad_input_fails_at_once_with_the_cause(virtual, desk, given, cause):
    virtual.serve(desk.agent(say("Never.")))
    result = virtual.start_raw(given).result()
    assert (result.stop_reason, desk.model.served) == ("error", {}) and cause in result.detail
