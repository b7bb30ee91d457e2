"""What a parent hears from a subagent: a typed report, and never the transcript."""

from pydantic import BaseModel

from sojourn.core.brief import CallStatus
from sojourn.core.status import Status
from sojourn.core.text import to_json


class Report(BaseModel):
    """What was found, what it rests on, and what got in the way."""

    findings: str
    sources: list[str]
    obstacles_encountered: list[str]


def report_of(status: Status | None) -> tuple[CallStatus, str]:
    """The result of a delegation. A subagent that stopped short gets a report that says why."""
    if status and status.finished:
        return "ok", to_json(status.output)
    why = f"{status.stop_reason}. {status.detail or ''}".strip() if status else "its workflow was terminated."
    earlier = to_json(status.output) if status and status.output is not None else ""
    report = Report(findings=earlier, sources=[], obstacles_encountered=[f"The subagent stopped early: {why}"])
    return "stopped", report.model_dump_json()


def amended(report_json: str, obstacles: list[str], *, keep_findings: bool) -> str:
    """For a report that `report_of` made up."""
    report = Report.model_validate_json(report_json)
    report.findings *= keep_findings
    report.obstacles_encountered += obstacles
    # First, since the model may be shown only the start.
    return to_json({"obstacles_encountered": report.obstacles_encountered} | report.model_dump())
