"""What requests to a model cost, given where, how fast and by which models they are served."""

import logging
from dataclasses import replace
from functools import cache

import anthropic

from sojourn.agent.models import Model, facts_of, fast_factor, on_bedrock, plain_name
from sojourn.core.limits import Spend
from sojourn.core.pricing import FREE, Price, bill, total
from sojourn.core.wire import Json

logger = logging.getLogger("sojourn.session")


IN_ONE_REGION = 1.1
DEAREST_FAST = 6
"""No fast mode in the price list costs more times the standard price. It bounds one that is not listed."""
DEAREST = Price(input=15, output=75)
"""No model in the price list costs more. It bounds one that is not listed."""


def through(client: anthropic.AsyncAnthropic, model: Model) -> Model:
    is_regional = isinstance(client, anthropic.AsyncAnthropicVertex) and client.region != "global"
    return replace(model, is_regional=True) if is_regional else model


def spend_of(asked: Model, usage: Json) -> Spend:
    """A model or a speed with no price is billed as the one asked for, and the most that it could add is held."""

    def billed(worst: bool) -> Spend:
        return bill(usage, _price(asked, None, usage, worst), lambda model: _price(asked, model, usage, worst))

    spend = billed(worst=False)
    spend.unconfirmed_usd = max(0, round(billed(worst=True).usd - spend.usd, 10))
    return spend


def worst_price(asked: Model) -> Price:
    """Each of the API's own `fallbacks` can be billed in full. A request with no region gets its workspace's."""
    region = asked.fields.get("inference_geo") or (None if on_bedrock(asked.name) else "us")
    sent, fallbacks = asked.fields | {"inference_geo": region}, asked.fields.get("fallbacks") or []
    hops = [{"model": "the API's default fallback"}] if isinstance(fallbacks, str) else fallbacks
    return total(_price(asked, None, sent, True), *(_price(asked, hop["model"], sent | hop, True) for hop in hops))


def _price(asked: Model, model: str | None, served: Json, worst: bool) -> Price:
    """`served` is a request or its usage, which name the region and the speed alike."""
    own = model is None or plain_name(model) == plain_name(asked.name)
    usual = asked.price or FREE
    price = usual if own else _listed(model) or (DEAREST if worst else usual)
    is_listed = not (own and asked.given_price)  # A team's own is for the client and the speed that it chose.
    times = IN_ONE_REGION if served.get("inference_geo") == "us" or (asked.is_regional and is_listed) else 1
    if served.get("speed") == "fast" and is_listed:
        times *= _listed_fast(model or asked.name) or (DEAREST_FAST if worst else 1)
    return total(price, times=times)


@cache
def _listed_fast(model: str) -> float | None:
    if (factor := fast_factor(model)) is None:
        held = "so the most that it could cost is held as unconfirmed"
        remedy = "give price=Price(input=…, output=…) in dollars per million tokens"
        logger.warning("No price is known for %s in fast mode, %s; %s.", model, held, remedy)
    return factor


@cache
def _listed(model: str) -> Price | None:
    if (price := facts_of(model).price) is None:
        logger.warning("No price is known for %s, so the most that it could cost is held as unconfirmed.", model)
    return price
