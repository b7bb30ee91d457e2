"""Every recorded journal replays as it went, on the agents of its scenario."""

import asyncio
from unittest.mock import ANY, MagicMock

import pytest

from sojourn.agent.app import App
from sojourn.journal.cards import Cards
from sojourn.replay.replays import replay_all
from sojourn.store import open_store
from tests.upgrades.recording import SUFFIX, Recording, name_of, paths
from tests.upgrades.scenarios import SCENARIOS

WITHOUT_A_JOURNAL = {"bad_input", "no_such_agent"}
ENDED_BY_A_QUOTA = "unknown", "A quota or a batch's budget ended the source here, and a replay has neither."
NOT_THE_SAME = {
    "a_new_limit_and_a_smaller_quota_in_the_queue": ENDED_BY_A_QUOTA,
    "a_subagent_that_cannot_open_under_a_quota": ("unknown", "The app has no agent 'other'."),
    "a_tool_is_renamed": (
        "diverged",
        'It runs refund {"order_id": "A", "amount": 500}, of which the source was told: '
        "There is no tool called refund now.",
    ),
    "children_that_were_started_before": (
        "unknown",
        ANY,
    ),  # They were started by hand, so the store has no link to them.
    "data_classes": ("unknown", "The result of record was not kept, as it was sensitive."),
    "nightly_batch": ENDED_BY_A_QUOTA,
    "quota_too_small": ENDED_BY_A_QUOTA,
}
RENAMED = {"children_that_cannot_start": "children_that_were_started_before"}


class Served(Exception):
    pass


def agent_of(scenario, desk):
    """The scenario is run as far as its first agent."""

    def serve(agent, *_, **__):
        raise Served(agent)

    with pytest.raises(Served) as served:
        scenario(MagicMock(start=serve, serve=serve), desk)
    return served.value.args[0]


@pytest.mark.parametrize("path", paths(), ids=name_of)
async def test_a_recorded_replay_is_the_same(path, desk, tmp_path):
    name = path.name.removesuffix(SUFFIX)
    Recording.read(path).unpack(tmp_path)
    store, app = open_store(str(tmp_path)), App([agent_of(SCENARIOS[RENAMED.get(name, name)], desk)])
    cards = [card async for card in Cards(store).all()]
    async with asyncio.timeout(60):
        found = await replay_all(app, store, cards, recorded=True)
    assert bool(found) != (name in WITHOUT_A_JOURNAL)
    assert [*{(each.outcome, each.detail) for each in found if each.outcome != "same"}] == (
        [NOT_THE_SAME[name]] if name in NOT_THE_SAME else []
    )
    assert desk.ledger == [] and not any(model.prompts for model in desk.models)
