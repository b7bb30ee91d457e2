"""A shop whose customers chat with its agents, and whose staff approve what those do."""

import json
import uuid

import pytest

from sojourn import Agent, Approval, Blocked, Goal, Limits, Report, tool
from sojourn.testing import Fault, ScriptedModel, call, say, together
from sojourn.testing.stage import Stage
from tests.web.office import HOSTILE, LONG_REPLY, TOKENS, Office

AGENTS = [
    "desk",
    "echo",
    "buyer",
    "typist",
    "flaky",
    "reviewed",
    "guarded",
    "front",
    "limited",
    "illustrator",
    "censor",
    "judged",
]
ROLES = {
    "operator": {"operator": True},
    "controller": {"groups": ["finance"]},
    "approver": {"role": "approver", "groups": ["finance"]},
    "lawyer": {"role": "approver", "groups": ["legal"]},
    "other-approver": {"role": "approver", "groups": ["sales"]},
    "user": {"role": "user", "owners": ["acme"], "agents": AGENTS},
    "neighbour": {"role": "user", "owners": ["acme"], "agents": ["echo"]},
    "demoted": {"role": "user", "owners": ["acme"], "agents": ["desk"], "name": "user"},
    "newcomer": {"role": "user", "owners": ["initech"], "agents": ["echo"]},
    "namesake": {"role": "user", "owners": ["globex"], "agents": ["echo"], "name": "user"},
}
SHOP_TOKENS = TOKENS | {name: f"token-of-the-{name}-0123456789" for name in ROLES}
CONFIGURED = json.dumps({SHOP_TOKENS[name]: {"name": name, **rights} for name, rights in ROLES.items()})

QUESTION, ANSWER = "Where is my order?", "Let me look."
MARGIN, ACCOUNT, SUPPLIER, RECEIPT = "margin-41%", "account-7731", "supplier-zeta", "receipt-9902"
"""A result, the arguments of finance's request and of legal's, and the result of finance's."""


class Shop(Office):
    def client(self, name=None, url=None):
        client = super().client(url=url)
        client.headers.update({"Authorization": f"Bearer {SHOP_TOKENS[name]}"} if name else {})
        return client

    def chat(self, agent, message=QUESTION, name="user"):
        with self.client(name) as client:
            started = client.post("/api/sessions", json={"agent": agent, "message": message})
        return self.stage.session(started.raise_for_status().json()["id"])

    def _agents(self):
        @tool(effect="read")
        def look_up() -> str:
            """Read the order."""
            return MARGIN

        @tool(approval=Approval(approvers=["finance"]))
        def refund(account: str) -> str:
            """Pay money back."""
            return RECEIPT

        @tool(approval=Approval(approvers=["legal"]))
        def sue(supplier: str) -> str:
            """Go to court."""
            return "Filed."

        def no_margins(event):
            if event.kind in ("start", "reply", "message") and MARGIN in event.text:
                raise Blocked("That is confidential.")

        def agent(name, *script, **options):
            model = self.models[name] = ScriptedModel(*script)
            return Agent(name, model, "Work.", tools=[look_up, refund, sue], **options)

        def illustrated(prompt):
            return say(f"**Shipped**\n\n1. a lid\n\n![map]({self.url}/{self.picture}) {HOSTILE}")

        self.models, self.picture = {}, uuid.uuid4().hex
        fair = Goal("Say that it is fair.", check=lambda _, reply: "fair" in reply)
        both = together(call(refund, account=ACCOUNT), call(sue, supplier=SUPPLIER))
        echo = agent("echo", say("First answer."), say("Second answer."), say("Third answer."))
        analyst = agent("analyst", say(Report(findings=MARGIN, sources=[], obstacles_encountered=[])))
        passing = call("delegate", agent="analyst", task="Look."), call("handoff", agent="echo", task=MARGIN)
        return [
            echo,
            agent("desk", together(say(ANSWER), call(look_up)), both, say("Refunded.")),
            agent("buyer", say("Which?"), say("Shall I?"), call(refund, account=ACCOUNT), say("Bought.")),
            agent("typist", say(LONG_REPLY, seconds=3, gate=self.go_on), call(refund, account=ACCOUNT)),
            agent("flaky", say(LONG_REPLY, seconds=2, faults=[Fault.dropped()])),
            agent("reviewed", say(f"It has a {MARGIN}.", seconds=1), say("It is fair."), review=Approval()),
            agent("guarded", say(f"It has a {MARGIN}.", seconds=1), say("It is fair."), hooks=[no_margins]),
            agent("judged", say(f"It has a {MARGIN}.", seconds=1), say("It is fair."), goal=fair),
            agent("front", *passing, subagents=[analyst], handoffs=[echo], limits=Limits(usd=2, steps=9)),
            agent("censor", passing[1], handoffs=[echo], hooks=[no_margins]),
            agent("limited", call(look_up), say("Finished."), limits=Limits(steps=1)),
            agent("illustrator", illustrated),
        ]


@pytest.fixture(scope="module")
def shop(sojourn_portal, sojourn_client, tmp_path_factory):
    with Stage(sojourn_portal, sojourn_client, tmp_path_factory.mktemp("store")) as stage:
        shop = Shop(stage, sojourn_portal)
        with shop.serving(tokens=CONFIGURED) as (shop.service, shop.url):
            yield shop
        shop.go_on.set()


@pytest.fixture
def user(shop):
    with shop.client("user") as client:
        yield client
