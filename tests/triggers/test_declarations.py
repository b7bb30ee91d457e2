import pytest

from sojourn import AppError, Cron, File, Sqs, Start, Webhook
from sojourn.agent.app import App
from tests.triggers.support import SECRET, agent

GO = Start("Go.")


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: Cron("a/b", "@daily", GO), "not a trigger's name"),
        (lambda: Cron("c", "daily", GO), "trigger 'c': 'daily' is not a schedule"),
        (lambda: Cron("c", "0 0 6 * * *", GO), "is not a schedule"),
        (lambda: Cron("c", "30 24 * * *", GO), "no hour 24"),
        (lambda: Cron("c", "@daily", GO, timezone="Berlin"), "not a time zone"),
        (lambda: Cron("c", "@daily", GO, overlap="queue"), "choose one of 'skip'"),
        (lambda: Cron("c", "@daily", GO, catch_up=1), "10s or more"),
        (lambda: Cron("c", "@daily", lambda event: GO), "has no event"),
        (lambda: Cron("c", "@daily", Start("Go.", id="x")), "leave out id"),
        (lambda: Cron("c", "@daily", Start("Go.", files=[File(b"x", "text/plain")])), "cannot carry files"),
        (lambda: Webhook("w", "Go.", "HOOK_SECRET"), "start must be"),
        (lambda: Webhook("w", GO, "whsec_abcd"), "not its value$"),
        (lambda: Webhook("w", GO, "HOOK_SECRET", scheme="stripe"), "choose one of 'standard'"),
        (lambda: Sqs("q", GO, "arn:aws:sqs:eu-west-1:1:q"), "not a queue's URL"),
        (lambda: agent(triggers=[GO]), "must be a Cron, Webhook or Sqs"),
        (lambda: App([agent(name=n, triggers=[Cron("c", "@daily", GO)]) for n in "ab"]), "two triggers are named 'c'"),
    ],
)
def test_a_mistake_is_refused_at_load(declare, cause):
    with pytest.raises(AppError, match=cause):
        declare()


def test_a_schedule_may_be_typed_loosely():
    assert Cron("c", " */90  6 * * MON-FRI\n", GO).schedule == "*/90 6 * * mon-fri"


def test_a_webhooks_secret_is_one_of_the_apps_secrets():
    assert SECRET in App([agent(triggers=[Webhook("w", GO, "HOOK_SECRET")])]).secret_values()
