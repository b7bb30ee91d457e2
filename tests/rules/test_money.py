"""The arithmetic of the ceiling."""

import pytest
from genai_prices import Usage, calc_price
from hypothesis import given
from hypothesis import strategies as st

from sojourn.agent.models import facts_of
from sojourn.core.limits import Allowance, Limits, Spend
from sojourn.core.pricing import Price, bill, reserve

MODELS = st.sampled_from(["claude-sonnet-5-5", "claude-haiku-5-5", "claude-opus-5-5"])
RATE = st.integers(0, 100)
RATES = {"input": RATE, "output": RATE, "cache_read": st.none() | RATE, "cache_write": st.none() | RATE}
GIVEN_PRICES = st.recursive(
    st.builds(Price, **RATES),
    lambda longer: st.builds(Price, **RATES, long_prompts=st.tuples(st.integers(0, 300_000), longer)),
    max_leaves=3,
)
SHARE = st.floats(0, 1)
ATTEMPTS = st.lists(
    st.tuples(st.integers(1, 300_000), SHARE, SHARE, SHARE, st.sampled_from(["whole", "broken", "lost"]))
)


def usage(prompt, read_share, output, ttl):
    read = int(prompt * read_share)
    return {
        "input_tokens": 0,
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": prompt - read,
        "cache_creation": {"ephemeral_1h_input_tokens": (prompt - read) * (ttl == "1h")},
    }


@given(MODELS, st.floats(0, 5), st.none() | st.integers(0, 10**6), st.sampled_from(["5m", "1h"]), ATTEMPTS)
def test_no_sequence_of_attempts_passes_a_limit(model, usd, tokens, ttl, attempts):
    price, limits, booked, billed = facts_of(model).price, Limits(usd=usd, tokens=tokens), Spend(), Spend()
    for bound, prompt_share, read_share, output_share, fate in attempts:
        reserved = reserve(Allowance.left(limits, booked), price, prompt_tokens=bound, max_tokens=16_000, cache=ttl)
        assert reserved.max_tokens <= 16_000 and (reserved.limited_by is None) == (reserved.max_tokens == 16_000)
        if reserved.affordable:
            prompt, output = int(bound * prompt_share), int(reserved.max_tokens * output_share)
            billed += (real := bill(usage(prompt, read_share, output, ttl), price))
            seen = bill(usage(prompt, read_share, 0, ttl), price)
            booked += {"whole": real, "broken": reserved.unconfirmed(seen), "lost": reserved.unconfirmed()}[fate]
    assert billed.usd - 1e-8 <= booked.usd + booked.unconfirmed_usd <= usd + 1e-8
    assert billed.tokens <= booked.tokens + booked.unconfirmed_tokens <= (10**15 if tokens is None else tokens)


@given(GIVEN_PRICES, st.integers(1, 300_000), SHARE, SHARE, st.sampled_from(["5m", "1h"]))
def test_a_reservation_covers_the_bill_at_any_price_that_is_given(price, bound, prompt_share, read_share, ttl):
    reserved = reserve(Allowance(), price, prompt_tokens=bound, max_tokens=1_000, cache=ttl)
    for written_for in ("5m", ttl):
        assert bill(usage(int(bound * prompt_share), read_share, 1_000, written_for), price).usd <= reserved.usd + 1e-8


def test_a_prompt_that_may_fall_short_of_a_discount_is_reserved_without_it():
    price = Price(input=10, output=50, long_prompts=(100_000, Price(input=5, output=25)))
    reserved = reserve(Allowance(usd=1.35), price, prompt_tokens=110_000, max_tokens=16_000, cache=None)
    assert (reserved.prompt_usd, reserved.max_tokens) == (pytest.approx(1.1), pytest.approx(5_000, abs=1))
    assert bill({"input_tokens": 100_000, "output_tokens": 1_000}, price).usd == pytest.approx(1.05)
    assert bill({"input_tokens": 100_001, "output_tokens": 1_000}, price).usd == pytest.approx(0.525005)


@given(MODELS, st.integers(0, 300_000), SHARE, st.integers(0, 50_000))
def test_a_bill_agrees_with_genai_prices(model, prompt, read_share, output):
    spend = bill(usage(prompt, read_share, output, "5m"), facts_of(model).price)
    theirs = Usage(
        input_tokens=prompt,
        output_tokens=output,
        cache_read_tokens=spend.cache_read_tokens,
        cache_write_tokens=spend.cache_write_tokens,
    )
    assert spend.usd == pytest.approx(float(calc_price(theirs, model, provider_id="anthropic").total_price), abs=1e-9)


def test_a_lifted_limit_and_one_left_out_stay_apart_on_the_wire():
    carried = Limits.model_validate_json(Limits(usd=None, time="90s").encode())
    assert carried.over(Limits(usd=2, steps=7)) == Limits(usd=None, steps=7, time=90)
