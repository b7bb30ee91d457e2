"""Keys and mailboxes rest on each store's own listing and conditional writes."""

import asyncio
from datetime import UTC, datetime, timedelta

from sojourn.core.brief import Content
from sojourn.core.inputs import JournalId
from sojourn.journal import result_keys
from sojourn.journal.mailbox import Address, Mailbox, Result
from sojourn.journal.result_keys import ResultKey

NOW = datetime.now(UTC)


def result(text):
    return Result(content=Content(text=text), at=NOW)


def address(call):
    return Address(journal=JournalId(session="s", run="r"), reply=1, call=call, request=f"r-{call}")


async def test_each_early_result_goes_to_the_first_call_with_its_key(store):
    for key in "abc":
        assert (await ResultKey(store, "acme", key).complete(result(key), None)).outcome == "kept"
    claims = [await ResultKey(store, "acme", "b").claim(address(call), NOW) for call in ("first", "first", "second")]
    assert claims == [True, True, False] and (await Mailbox(store, address("first")).seal()).content.text == "b"
    assert len(await store.list(result_keys.UNCLAIMED)) == 2
    await result_keys.sweep(store, NOW + timedelta(hours=25))
    assert not await store.list(result_keys.UNCLAIMED)


async def test_a_result_and_a_seal_that_meet_agree_on_which_came_first(store):
    for number in range(5):
        mailbox = Mailbox(store, address(str(number)))
        held, taken = await asyncio.gather(mailbox.put(result("Green.")), mailbox.seal())
        assert held.result == taken == await mailbox.seal()
