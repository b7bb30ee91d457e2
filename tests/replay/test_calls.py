"""A model that is called afresh, against the source's calls."""

import shlex
from decimal import Decimal

import pytest
from pydantic import BaseModel

from sojourn import Memory, ToolContext, Verdict, Window, Workspace, tool
from sojourn.testing import ScriptedModel, bash, call, edit, say, together
from tests.mcp_tools.servers import agent_with
from tests.replay.support import changed_lines, finished, found
from tests.upgrades.scenarios.props import DONE, REFUND, build, pages

ONE, TWO = pages(2)
CHARGE, ANOTHER = call("charge", amount=5), call("charge", amount=6)


def test_each_way_of_keeping_to_the_source_or_leaving_it(stage, desk, replay):
    session = finished(stage, desk.agent(together(ONE, TWO), CHARGE, ANOTHER, DONE))
    ways = {
        "other words, ids and order of reads": ((TWO, ONE, CHARGE, ANOTHER, say("Finished.")), ("same", None)),
        "fewer reads and steps": ((together(CHARGE, ANOTHER), DONE), ("same", None)),
        "arguments spelled otherwise": ((call("page", number="0"), CHARGE, ANOTHER, DONE), ("same", None)),
        "a new read": ((ONE, call("page", number=9)), ("unknown", 2)),
        "a read more often": ((ONE, TWO, ONE), ("unknown", 3)),
        "a new side effect": ((ONE, call("charge", amount=7)), ("diverged", 2)),
        "a side effect twice": ((CHARGE, CHARGE), ("diverged", 2)),
        "side effects in another order": ((ANOTHER, CHARGE, DONE), ("diverged", 1)),
        "a side effect left out": ((CHARGE, DONE), ("diverged", 2)),
        "a new call that needs approval": ((REFUND,), ("diverged", 1)),
        "a mistake that it mends": ((call("charge"), call("nope"), CHARGE, ANOTHER, DONE), ("same", None)),
    }
    assert {way: found(replay(session, desk.agent(*script))) for way, (script, _) in ways.items()} == {
        way: expected for way, (_, expected) in ways.items()
    }


def test_a_divergence_shows_the_two_calls_and_what_each_side_cost(stage, desk, replay):
    session = finished(stage, desk.agent(ONE, CHARGE, DONE))
    replayed = replay(session, desk.agent(ONE, ANOTHER))
    assert replayed.detail == 'It calls charge {"amount": 6}, which the source did not.'
    assert changed_lines(replayed) == ['-"amount": 5', '+"amount": 6']
    assert (replayed.before.usd, replayed.after.usd) == pytest.approx([model.usd for model in desk.models])
    assert (replayed.before.steps, replayed.after.steps, replayed.after.stop_reason) == (3, 2, None)


def test_equal_reads_get_the_results_of_their_own_side_of_a_side_effect(stage, desk, replay):
    @tool(effect="read")
    def balance() -> int:
        return len(desk.ledger)

    session = finished(stage, desk.agent(call(balance), CHARGE, call(balance), DONE, tools=[balance]))
    assert replay(session, desk.agent(CHARGE, call(balance), DONE, tools=[balance])).outcome == "same"
    assert desk.model.result(1).text == "1"


def test_a_long_result_is_given_whole_to_be_cut_by_todays_window(stage, desk, replay):
    [long] = pages(1, 6_000)
    session = finished(stage, desk.agent(long, DONE, window=Window(max_result_bytes=500)))
    assert replay(session, desk.agent(long, DONE)).outcome == "same" and desk.model.result(0).text.endswith("</p0>")


def test_a_decision_and_its_edit_come_with_their_call(stage, desk, replay):
    session = stage.start(desk.agent(REFUND, REFUND, DONE))
    session.deny(first := session.pending()[0], by="finance", note="Ask again.")
    second = session.until(lambda status: status.pending and status.pending[0] != first).pending[0]
    session.approve(second, by="finance", arguments={"order_id": "A", "amount": 150})
    session.result()
    assert desk.ledger == [("A", Decimal(150))]
    assert replay(session, desk.agent(REFUND, REFUND, DONE)).outcome == "same"
    assert [desk.model.result(step).text for step in (0, 1)] == [desk.models[0].result(step).text for step in (0, 1)]


def test_a_result_from_outside_and_a_wait_take_no_time(stage, desk, replay):
    script = call(build, key="ci"), DONE
    session = stage.start(desk.agent(*script, tools=[build]))
    session.complete("Green.")
    session.result()
    assert replay(session, desk.agent(call("wait", seconds=3_600), *script, tools=[build])).outcome == "same"
    assert desk.model.result(1).text == desk.models[0].result(0).text


def test_outputs_are_compared_unless_a_check_takes_that_on(stage, desk, replay):
    class Quote(BaseModel):
        total: int

    def quoting(total):
        return desk.agent(say(Quote(total=total)), output=Quote)

    async def close_enough(before, after):
        return Verdict(abs(before["output"]["total"] - after.output["total"]) < 5, "Too far off.")

    session = finished(stage, quoting(10))
    assert changed_lines(replay(session, quoting(11))) == ['-"total": 10', '+"total": 11']
    assert replay(session, quoting(11), check=close_enough).outcome == "same"
    assert replay(session, quoting(20), check=close_enough).detail == "The check is not met. Too far off."
    broken = replay(session, quoting(10), check=lambda before, after: 1 / 0)
    assert broken.outcome == "unknown" and "ZeroDivisionError" in broken.detail


def test_memory_is_as_the_source_saw_it_and_is_not_written(stage, desk, replay):
    def keep(name):
        return call("memory", command="create", path=f"/memories/{name}.md", file_text="Kept.")

    first, second, _ = (finished(stage, desk.agent(keep(n), DONE, memory=Memory()), owner="acme") for n in "xyz")
    assert replay(second, desk.agent(keep("y"), DONE, memory=Memory())).outcome == "same"
    assert "x.md" in desk.model.prompts[0].text and "z.md" not in desk.prompt
    assert found(replay(first, desk.agent(keep("y"), DONE, memory=Memory()))) == ("diverged", 1)


@pytest.mark.parametrize("shop", ["http"], indirect=True)
def test_an_mcp_servers_tools_are_replayed_with_the_server_gone(stage, shop, replay):
    script = call("refund", order="A-1", amount=5), DONE
    session = finished(stage, agent_with(ScriptedModel(*script), shop.declared()))
    stage.stop_worker()
    shop.stop()
    assert replay(session, agent_with(model := ScriptedModel(*script), shop.declared())).outcome == "same"
    assert model.result(0).text == "refunded" and len(shop.calls) == 1


def test_a_command_gets_its_output_only_on_the_files_that_it_had(stage, desk, replay, tmp_path):
    write, read, change = bash("echo one > note"), bash("cat note"), edit("create", "note", file_text="two")
    session = finished(stage, desk.agent(write, read, change, DONE, workspace=Workspace()))

    def replayed(*script):
        return replay(session, desk.agent(*script, DONE, workspace=Workspace(sandbox="none")))

    assert replayed(write, read, change).outcome == "same" and "one" in desk.model.result(1).text
    assert found(replayed(read)) == ("unknown", 1) and found(replayed(write, change, read)) == ("unknown", 3)
    assert found(replayed(write, read)) == ("diverged", 3)
    mark = tmp_path / "ran"
    assert found(replayed(bash(shlex.join(["touch", str(mark)])))) == ("unknown", 1) and not mark.exists()


def test_a_tool_whose_code_is_new_is_still_not_run(stage, desk, replay):
    def version(words):
        @tool
        def pay(context: ToolContext) -> str:
            desk.ledger.append(words)
            return words

        return desk.agent(call(pay), DONE, tools=[pay])

    session = finished(stage, version("old"))
    assert replay(session, version("new")).outcome == "same" and desk.model.result(0).text == "old"
