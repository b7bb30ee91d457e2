"""A call's secrets on a real worker, where a tool may have threads."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from sojourn import OutcomeUnknown, ToolContext, tool
from sojourn.testing import call
from tests.rules.test_call_secrets import DONE, MARK, TOKEN
from tests.sessions.support import history_bytes, stored_bytes


def test_a_sync_tool_may_name_one_from_any_thread(stage, desk, caplog):
    @dataclass(frozen=True, kw_only=True)
    class Own(ToolContext):
        pass

    @tool
    def fetch(context: Own) -> str:
        with ThreadPoolExecutor() as pool:
            raise OutcomeUnknown(f"No answer for {pool.submit(context.secret, TOKEN).result()}")

    session = stage.start(desk.agent(call(fetch), DONE, tools=[fetch]))
    assert "No answer for [secret]" in session.pending()[0].reason
    session.deny()
    session.result()
    assert MARK.encode() not in history_bytes(stage, session) + stored_bytes(stage) + caplog.text.encode()
