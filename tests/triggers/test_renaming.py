"""What the manual says of a renamed trigger or agent."""

import pytest

from sojourn import Refused, Start, TriggerEvent, Webhook
from sojourn.triggers.dispatch import dispatch
from tests.triggers.support import agent


def test_an_event_is_new_to_a_renamed_trigger(stage, name):
    hooks = [Webhook(each, Start("Pay."), "HOOK_SECRET") for each in ("pay", "pay", "payments")]
    deliveries = [stage.run(dispatch(stage.sessions, "desk", hook, TriggerEvent(name, ""))) for hook in hooks]
    assert [each.outcome for each in deliveries] == ["started", "duplicate", "started"]


def test_a_renamed_agent_takes_neither_a_redelivery_nor_a_threads_next_event(stage, name):
    stage.serve(agent(), agent(name="support"))
    plain = Webhook("plain", Start("Hi."), "HOOK_SECRET")
    thread = Webhook("thread", Start("Hi.", id=name, if_running="send", if_closed="continue"), "HOOK_SECRET")
    for hook, next_id in ((plain, name), (thread, f"{name}-2")):
        stage.session(stage.run(dispatch(stage.sessions, "desk", hook, TriggerEvent(name, ""))).session).result()
        with pytest.raises(Refused, match="has another agent"):
            stage.run(dispatch(stage.sessions, "support", hook, TriggerEvent(next_id, "")))
