"""The SDK's real Vertex client, against a stand-in for Google. Its errors are worded as users have reported them."""

import json
from contextlib import contextmanager
from functools import partial

import anthropic
import httpx2
import pytest

from sojourn import Agent, Price
from sojourn.activities.api_errors import classify, is_unavailable
from sojourn.testing import ScriptedModel, say

MODEL = "claude-sonnet-5-5"


def vertex(respond, region="global"):
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(respond), trust_env=False)
    return anthropic.AsyncAnthropicVertex(
        region=region, project_id="test", access_token="test", http_client=http, max_retries=0
    )


@contextmanager
def answering_with(model):
    def respond(request):
        body = json.loads(request.content) | {"model": MODEL}
        del body["anthropic_version"]
        answer = httpx2.post(f"{url}/v1/messages", json=body, trust_env=False)
        return httpx2.Response(answer.status_code, content=answer.content)

    with model.serve() as url:
        yield respond


@pytest.mark.parametrize(
    ("region", "price", "times"),
    [("global", None, 1), ("eu", None, 1.1), ("europe-west1", None, 1.1), ("eu", Price(input=2, output=10), 1)],
)
def test_a_region_costs_a_tenth_more_than_the_list(stage, region, price, times):
    with answering_with(model := ScriptedModel(say("Done."))) as respond:
        agent = Agent("on-google", MODEL, "Help.", client=partial(vertex, respond, region), price=price, cache=None)
        status = stage.start(agent).result()
    assert status.reply == "Done." and status.spent.usd == pytest.approx(model.usd * times)


@pytest.mark.parametrize(
    ("status", "said", "cause", "remedy", "falls_back"),
    [
        (400, "Publisher Model `claude` is not servable in region eu", "fault", "the client's region", True),
        (400, "Project `1` is not allowed to use Publisher Model `claude`", "fault", "the client's region", True),
        (401, "Request had invalid authentication credentials", "fault", "Google credentials", False),
        (429, "Quota exceeded for aiplatform.googleapis.com", "transient", "", True),
    ],
)
async def test_an_error_is_told_in_googles_words(status, said, cause, remedy, falls_back):
    client = vertex(lambda _: httpx2.Response(status, json=[{"error": {"code": status, "message": said}}]))
    with pytest.raises(anthropic.APIStatusError) as raised:
        await client.messages.create(model=MODEL, max_tokens=9, messages=[])
    failure = classify(raised.value)
    assert failure.detail.startswith(f"The API answered {status}: {said}.") and remedy in failure.detail
    assert (failure.cause, is_unavailable(raised.value)) == (cause, falls_back)
