"""A fictional 150-page contract, the same on every run, and the terms that are buried in it."""

import random
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

PAGE_COUNT = 150
CLAUSES_PER_PAGE = 14

_PARTIES = {"Supplier": "Example Turbines Ltd", "Customer": "Placeholder Power Inc", "Guarantor": "Specimen Bank plc"}
_MILESTONES = ("Design", "Foundations", "Towers", "Nacelles", "Blades", "Cabling", "Commissioning", "Handover")
_NOTICES = ("Suspension", "Audit", "Renewal", "Termination")

_WHO = ("The Supplier", "The Customer", "Each party", "Any subcontractor", "The site manager")
_DUTIES = (
    "keep complete and accurate records of the works and of every inspection made of them",
    "maintain the permits, licences and consents that the works require at the site",
    "protect confidential information with no less care than it gives to its own",
    "report any defect, delay or hazard of which it becomes aware to the project office",
    "co-operate in good faith with the other contractors who are present at the site",
    "store all materials securely and in keeping with their manufacturer's instructions",
)
_PROVISOS = (
    "except so far as the law, or an order of a competent court, requires otherwise",
    "at its own expense, and without prejudice to any other right under this Agreement",
    "in accordance with good industry practice and the policies then in force at the site",
    "and no failure to insist on this shall be taken as a waiver of it on any later occasion",
)


@dataclass(frozen=True)
class Contract:
    pages: list[str]
    truth: dict[str, list[dict[str, Any]]]
    """What a careful reader would extract, as JSON."""


def generate(seed: int = 1) -> Contract:
    chance = random.Random(seed)
    terms = {1: " ".join(f'{name} is a party to this Agreement as the "{role}".' for role, name in _PARTIES.items())}
    places = iter(chance.sample(range(2, PAGE_COUNT - 10), len(_MILESTONES) + len(_NOTICES)))
    payments: list[dict[str, Any]] = []
    notices: list[dict[str, Any]] = []

    for number, milestone in enumerate(_MILESTONES):
        page, usd = next(places), chance.randrange(50_000, 900_000, 250)
        due = date(2031, 1, 1) + timedelta(days=60 * number + chance.randrange(50))
        terms[page] = f"For the {milestone} milestone the Customer shall pay ${usd:,} by {due}."
        payments.append({"milestone": milestone, "usd": usd, "due": str(due), "page": page})

    for event in _NOTICES:
        page, days = next(places), chance.randrange(10, 120)
        terms[page] = f"{event} requires {days} days' written notice."
        notices.append({"event": event, "days": days, "page": page})

    # Only a reader who still has the earliest payment's date can complete this one.
    amended = min(payments, key=lambda payment: payment["page"])
    amended |= {"usd": amended["usd"] + 12_500, "page": PAGE_COUNT - 2}
    terms[amended["page"]] = f"The payment for the {amended['milestone']} milestone is amended to ${amended['usd']:,}."

    return Contract(
        pages=[_page(number, terms.get(number), chance) for number in range(1, PAGE_COUNT + 1)],
        truth={
            "parties": [{"name": name, "role": role} for role, name in _PARTIES.items()],
            "payments": payments,
            "notices": notices,
        },
    )


def _page(number: int, term: str | None, chance: random.Random) -> str:
    clauses = [
        f"{chance.choice(_WHO)} shall {chance.choice(_DUTIES)}, {chance.choice(_PROVISOS)}."
        for _ in range(CLAUSES_PER_PAGE)
    ]
    if term:
        clauses[chance.randrange(CLAUSES_PER_PAGE)] = term
    return "\n".join(f"{number}.{index} {clause}" for index, clause in enumerate(clauses, 1))


CONTRACT = generate()
