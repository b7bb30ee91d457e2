"""A coding agent. It repairs a project in a sandbox, asks before it opens a pull request, and waits for the CI."""

import os
import shutil
import sys
from pathlib import Path

from scripted import scripted_model

from sojourn import Agent, Approval, Goal, Later, Limits, ToolContext, ToolError, Workspace, tool

PROJECT = Path(__file__).with_name("project")
FORGE = Path("pull-requests")


async def checkout(context: ToolContext, folder: Path) -> None:
    """A team would clone its repository here."""
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    done = await context.workspace.run("git init -q && git add -A && git commit -qm Start && git tag start")
    if done.exit_code:
        raise RuntimeError(done.output)


@tool(approval=Approval(approvers=["maintainers"], reason="It will be public."))
async def open_pull_request(context: ToolContext, title: str) -> str:
    """Propose your changes to the project's files."""
    patch = await context.workspace.run("git add -A && git diff --cached --binary start")
    if patch.exit_code or not patch.output:
        raise ToolError(patch.output or "Nothing has changed.")
    return f"Opened pull request {publish(title, patch.output)}."


def publish(title: str, patch: str) -> str:
    name = os.urandom(3).hex()
    FORGE.mkdir(exist_ok=True)
    (FORGE / f"{name}.patch").write_text(f"Subject: {' '.join(title.split())}\n\n{patch}")
    return name


@tool(effect="read")
def wait_for_ci(pull_request: str) -> Later:
    """Get the CI's verdict on a pull request, however long that takes."""
    return Later(key=f"ci-{pull_request}", expires="2h", reason="The CI is running.")


coder = Agent(
    name="coder",
    model="claude-sonnet-5-5" if os.environ.get("ANTHROPIC_API_KEY") else scripted_model,
    instructions=(
        "Fix the code until `python3 -m unittest` passes, and add a line to CHANGES.md for each fix. "
        "Then open a pull request, wait for its CI, and say how it went."
    ),
    workspace=Workspace(
        setup=checkout,
        mounts=[sys.base_prefix],  # The Python that runs this app, wherever it is installed.
        env={"PATH": f"{sys.base_prefix}/bin:/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": "1"},
    ),
    goal=Goal("The tests pass.", command="git diff --exit-code start -- test_bill.py && python3 -m unittest"),
    tools=[open_pull_request, wait_for_ci],
    limits=Limits(usd=2, time="24h"),
)
