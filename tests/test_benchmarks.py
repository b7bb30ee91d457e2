"""The benchmark harness does the work that it says, and its arithmetic is right. Nothing here is about speed."""

import json
from xml.etree import ElementTree

import httpx2
import pytest

from benchmarks import mock, report, results, workload
from benchmarks.measures import MEASURES, speed
from benchmarks.processes import ROOT
from benchmarks.rig import rigged
from benchmarks.rows import JOURNAL_BYTES, ROWS, TIMES, Target, first_and_last_tenth, rows_of
from benchmarks.sizes import QUICK

WHERE = {"date": "2026-01-01", "hardware": "an abacus", "versions": {"Python": "3.11"}}
MARATHON = {
    "step": list(range(0, 10_001, 100)),
    "seconds": [4 * sample for sample in range(101)],
    "cpu_seconds": [2 * sample + max(0, sample - 90) for sample in range(101)],
    "rss_mb": [400 if sample == 50 else 200 for sample in range(101)],
    "compactions": 70,
}


def verdicts(measure, figures):
    return [(round(row.target.figure, 3), row.target.met) for row in ROWS[measure](figures)]


def reply_to(*messages):
    _, body = mock.answer(json.dumps({"messages": messages}).encode())
    return json.loads(body)


async def test_sojourn_and_the_floor_both_finish_the_workload():
    async with rigged(("floor", "sojourn")) as rig:
        figures = await speed.steps(rig, QUICK)
        assert await rig.sessions.store.list("journals")
        status = await rig.sessions.status(await rig.run("sojourn", 2))
    assert (status.steps, status.reply) == (3, workload.LAST_WORDS)
    assert [set(row.values) for row in ROWS["steps"](figures)] == [{"floor", "sojourn"}] * 3


def test_the_mock_gives_each_reply_of_the_transcript_and_counts_a_growing_prompt():
    transcript = workload.transcript(12)
    replies = [reply_to(*transcript[:end]) for end in range(1, len(transcript), 2)]
    assert [reply["content"] for reply in replies] == [message["content"] for message in transcript[1::2]]
    assert 12 * 1_450 < sum(replies[-1]["usage"].values()) < 12 * 1_600
    assert {len(workload.text_of(page, 10_000)) for page in (1, 10_000)} == {4_096}


def test_the_mock_streams_a_delta_for_every_dozen_characters():
    def events(task):
        return mock.answer(b'{"messages":"%b","stream":true}' % task.encode())[1].count(b"event: ")

    assert events(workload.task(3)) == workload.REPLY_EVENTS
    assert events(workload.COPIOUSLY + workload.task(3)) > 5_000


async def test_a_paced_reply_is_the_same_reply_and_comes_an_event_at_a_time():
    async with rigged(("sojourn",)) as rig, httpx2.AsyncClient(trust_env=False) as client:
        request = b'{"messages":"%b","stream":true}' % f"{workload.paced(0)} {workload.task(3)}".encode()
        async with client.stream("POST", rig.environment["ANTHROPIC_BASE_URL"], content=request) as response:
            chunks = [chunk async for chunk in response.aiter_raw()]
    assert len(chunks) >= workload.REPLY_EVENTS
    assert b"".join(chunks) == mock.answer(request)[1]


def test_a_worker_is_sized_by_paced_replies_and_may_lose_no_call_under_overload():
    def measured(cpu_ms, lost):
        return {"usual": {"cpu_ms": cpu_ms}, "overload": {"sessions": 9, "step_seconds": 20, "with_lost_calls": lost}}

    figures = {"reply_seconds": 5, "folder": measured(50, 0), "s3": measured(100, 1)}
    assert verdicts("streams", figures) == [(0, True), (1, False)]
    assert [figure for _, figure in report.sizing({"streams": {"figures": figures}})] == ["50 ms", "50", "100 ms", "25"]


def test_the_mock_keeps_its_place_through_a_summary():
    summary = reply_to(*workload.transcript(9)[:9], {"role": "user", "content": "<write_summary>"})
    assert summary["stop_reason"] == "end_turn"
    reopened = {"role": "user", "content": workload.task(9) + summary["content"][0]["text"]}
    assert reply_to(reopened)["content"][-1]["input"] == {"page": 5, "of": 9}


@pytest.mark.parametrize(("figure", "under", "over"), [(1.9, True, False), (2, True, True), (2.001, False, True)])
def test_a_target_is_met_up_to_its_bound_and_no_further(figure, under, over):
    assert (Target(figure, "", at_most=2).met, Target(figure, "", at_least=2).met) == (under, over)


def test_a_marathon_is_judged_by_its_two_ends_and_its_peak():
    assert first_and_last_tenth(MARATHON["cpu_seconds"]) == (20, 30)
    assert verdicts("marathon", MARATHON) == [(1, True), (1.5, False), (1, True), (400, False)]


def test_ratios_are_of_sojourn_to_the_other():
    milliseconds = {"sessions": 50, "sojourn": {"ms": [20]}, "floor": {"ms": [10]}, "peer": {"ms": [41]}}
    assert verdicts("throughput", milliseconds) == [(0.5, False), (2.05, True)]
    assert verdicts("recovery", {"sojourn": 6, "peer": 60}) == [(0.1, True)]
    assert verdicts("startup", {"ls_ms": [300, 9_000, 250], "import_ms": [200]}) == [(1.5, True)]


def test_a_ratio_is_taken_within_each_round_so_that_the_machines_drift_cancels():
    times = {"floor": [10, 30, 20], "bare": [12.5, 37.5, 25], "sojourn": [10, 120, 40], "peer": [30]}
    floor, peer = ROWS["throughput"]({"sessions": 50} | {name: {"ms": ms} for name, ms in times.items()})
    assert (floor.target.figure, peer.target.figure) == pytest.approx((0.5, 3))
    assert floor.target.unit == f"{TIMES} the floor ±40% (bare step 0.8{TIMES} ±0%)"


def test_a_report_is_judged_by_its_medians_with_many_sessions_and_with_few():
    times = {"command_ms": {"few": [10, 900, 20], "many": [30]}, "call_ms": {"few": [2], "many": [5]}}
    assert verdicts("usage", {"few": 1, "many": 10, "s3": times}) == [(1.5, True), (2.5, False)]


def test_the_cache_share_is_of_prompt_tokens_alone():
    tokens = {"input": 2, "cache_write": 6, "cache_read": 92, "output": 1_000}
    assert verdicts("cache", {"steps": 1, "restarts": 0, "compactions": 0, "tokens": tokens}) == [(92, False)]


def test_what_a_workspace_stores_is_judged_by_its_worst_command():
    times = {"baseline": [10, 20, 900], "folder": [30]}
    figures = dict.fromkeys(("command_ms", "restore_first_ms", "restore_last_ms", "first_ms"), times) | {
        "files": 10,
        "steps": 3,
        "big_file_mb": 1,
        "memory_mb": {"folder": 301},
        "first_bytes": {"baseline": 100, "folder": 110},
        "changed_bytes": [500, 500, 500],
        "stored_bytes": [size - JOURNAL_BYTES for size in (3000, 8000, 3000)],
    }
    assert verdicts("workspace", figures) == [*[(1.5, True)] * 4, (1.1, True), (1.6, False), (301, False)]


def test_the_arithmetic_of_quotas_and_batches():
    assert verdicts("quota", {"sessions": 50, "reader": [10, 30], "metered": [12, 36]}) == [(1.2, False)]
    dollars = {"quota_usd": 10, "billed_usd": 10.1, "charged_usd": 9.9, "least_reservation_usd": 0.2}
    assert verdicts("ceiling", {"sessions": 2, "kills": 1} | dollars) == [(1.01, False), (0.5, True)]
    assert verdicts("handover", {"new_ms": [10], "next_ms": [20, 25, 900]}) == [(2.5, True)]
    idle = {"sessions": 2_000, "seconds": 120, "cpu_seconds": 6, "actions": 10}
    assert verdicts("queued", idle) == [(5, False), (0.25, True)]
    assert verdicts("batch", {"sessions": 10, "batch_seconds": 10, "direct_seconds": 7}) == [(0.7, False)]


def test_every_measure_has_rows():
    assert ROWS.keys() == MEASURES.keys()


def test_measures_merge_and_a_report_replaces_only_its_own_parts(tmp_path):
    path, page = tmp_path / "results.json", tmp_path / report.PAGE
    page.write_text((ROOT / "docs" / report.PAGE).read_text())
    method = page.read_text().partition("<!-- /sizing -->")[2]
    results.merge(path, "marathon", WHERE | {"figures": MARATHON})
    for seconds in (30, 6):
        results.merge(path, "recovery", WHERE | {"figures": {"sojourn": seconds, "peer": 60}})
        report.publish(results.load(path), tmp_path)
    assert len(rows_of(results.load(path))) == 5
    [row] = [line for line in page.read_text().splitlines() if line.startswith("| From `kill -9`")]
    assert "| 6 s |  |  | 60 s | 0.1" in row
    assert row.endswith("| at most 0.2 | met |")
    assert page.read_text().endswith(method)
    assert len(ElementTree.parse(tmp_path / report.IMAGE).getroot().findall("{*}g")) == 3
