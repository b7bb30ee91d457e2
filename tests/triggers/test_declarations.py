import pytest

from sojourn import AppError, Cron, File, Sqs, Start, Webhook
from sojourn.agent import cron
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
        (lambda: Cron("c", "0 6 * * someday", GO), "no weekday someday; give 0 to 7, or sun to sat"),
        (lambda: Cron("c", "0 6 * mon *", GO), "no month mon"),
        (lambda: Cron("c", "0 6 L * *", GO), "no day l"),
        (lambda: Cron("c", "0 6 0 * *", GO), "no day 0"),
        (lambda: Cron("c", "0 6 * ju *", GO), "no month ju"),
        (lambda: Cron("c", "*/0 * * * *", GO), "step of 0"),
        (lambda: Cron("c", "1,,2 * * * *", GO), "not a schedule's minute"),
        (lambda: Cron("c", "0 1-2-3 * * *", GO), "not a schedule's hour"),
        (lambda: Cron("c", "0 6 * * mon#1", GO), "not a schedule's weekday"),
        (lambda: Cron("c", "0 6 30 2 *", GO), "would never fire"),
        (lambda: Cron("c", "0 0 6 29 2 * 2031", GO), "would never fire"),
        (lambda: Cron("c", "0 0 6 * * * 2031-2030", GO), "run backwards"),
        (lambda: Cron("c", "@every 0s", GO), "out of range"),
        (lambda: Cron("c", "@every 0.5s", GO), "whole seconds"),
        (lambda: Cron("c", "@reboot", GO), "is not a schedule"),
        (lambda: Cron("c", "@daily", Start("x" * 1_000_001)), "too long for a schedule"),
        (lambda: Webhook("w", lambda: GO, "HOOK_SECRET"), r"start is called with \(event\)"),
        (lambda: Cron("c", "@daily", GO, timezone="Berlin"), "not a time zone"),
        (lambda: Cron("c", "@daily", GO, overlap="queue"), "choose one of 'skip'"),
        (lambda: Cron("c", "@daily", GO, catch_up=1), "10s or more"),
        (lambda: Cron("c", "@daily", lambda event, more: GO), "is called with"),
        (lambda: Cron("c", "@daily", Start("Go.", id="x")), "leave out id"),
        (lambda: Cron("c", "@daily", Start("Go.", files=[File(b"x", "text/plain")])), "cannot carry files"),
        (lambda: Webhook("w", "Go.", "HOOK_SECRET"), "start must be"),
        (lambda: Webhook("w", GO, "whsec_abcd"), "not its value$"),
        (lambda: Webhook("w", GO, "HOOK_SECRET", scheme="paypal"), "choose one of 'standard'"),
        (lambda: Webhook("w", GO, "HOOK_SECRET", scheme=lambda body: "1"), r"called with \(headers, body, secret\)"),
        (lambda: Sqs("q", GO, "arn:aws:sqs:eu-west-1:1:q"), "not a queue's URL"),
        (lambda: agent(triggers=[GO]), "must be a Cron, Webhook or Sqs"),
        (lambda: App([agent(name=n, triggers=[Cron("c", "@daily", GO)]) for n in "ab"]), "two triggers are named 'c'"),
    ],
)
def test_a_mistake_is_refused_at_load(declare, cause):
    with pytest.raises(AppError, match=cause):
        declare()


@pytest.mark.parametrize(
    ("schedule", "field", "values"),
    [
        ("0 9 * * sat-sun", "day_of_week", [0, 6]),
        ("0 9 * * fri-mon", "day_of_week", [0, 1, 5, 6]),
        ("0 9 * * mon-sun", "day_of_week", [0, 1, 2, 3, 4, 5, 6]),
        ("0 9 * * 5-7", "day_of_week", [0, 5, 6]),
        ("0 9 * * tues,thursday", "day_of_week", [2, 4]),
        ("0 9 * * */2", "day_of_week", [0, 2, 4, 6]),
        ("0 9 * nov-feb *", "month", [1, 2, 11, 12]),
        ("0 9 */10 * *", "day_of_month", [1, 11, 21, 31]),
        ("0 22-4/2 * * *", "hour", [0, 2, 4, 22]),
        ("5/20,007 * * * *", "minute", [5, 7, 25, 45]),
        ("@weekly", "day_of_week", [0]),
    ],
)
def test_a_schedule_stands_for_its_times(schedule, field, values):
    assert cron.parse(schedule)[field] == values


def test_a_schedule_may_be_typed_loosely():
    assert Cron("c", " */90  6 * * MON-FRI\n", GO).schedule == "*/90 6 * * mon-fri"


def test_a_webhooks_secret_is_one_of_the_apps_secrets():
    assert SECRET in App([agent(triggers=[Webhook("w", GO, "HOOK_SECRET")])]).secret_values()
