"""Filling a workspace before the model uses it: from its setup or another session's files, and with inputs."""

import asyncio
import base64
import mimetypes
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import PurePosixPath

from sojourn.agent import calling
from sojourn.agent.tools import context_for
from sojourn.agent.workspace import Workspace
from sojourn.core.boundary import Boundary
from sojourn.core.brief import Opening
from sojourn.core.entries import Unreadable
from sojourn.core.errors import Refused
from sojourn.core.events import Notice
from sojourn.core.inputs import Origin, SentFile
from sojourn.core.text import fingerprint, head
from sojourn.core.window import openings, prompts
from sojourn.core.workspace import ROOT, Changes, Input, Snapshot, WorkspaceState
from sojourn.journal.journal import Journal
from sojourn.sandbox.files import SHORTAGES
from sojourn.sandbox.isolation import SandboxFailed
from sojourn.snapshots import Archive
from sojourn.store import Store

from ..deployment import Deployment
from ..heartbeats import blaming
from ..slots import NotReady, SlotWriter
from .handle import OpenWorkspace, opened

SETUP_TRIES, SETUP_SECONDS, RETRY_SECONDS = 3, 1_800, 1
NAME_BYTES = 200
LISTING_TIMEOUT = "5m"
"""Not the workspace's own, which may be very short."""

Named = tuple[str, bytes]


class SetupFailed(Exception):
    """The session has no workspace to work in."""


async def kept_as_inputs(writer: SlotWriter, files: Sequence[Named]) -> list[Input]:
    async def kept(name: str, data: bytes) -> Input:
        blob = await writer.keep({"data": base64.b64encode(data).decode()})
        return Input(name=name, journal=writer.slot.journal, blob=blob)

    return [await kept(*file) for file in files]


async def waiting_inputs(writer: SlotWriter, inherited: WorkspaceState | None, sent: Sequence[Named]) -> list[Input]:
    """Copies of those that were waiting in another session, which may be erased, and then those `sent`."""
    earlier = await _fetched(writer.journal.store, inherited.inputs if inherited else ())
    return await kept_as_inputs(writer, [*earlier, *sent])


def check_fit(declared: Workspace | None, files: Sequence[Named]) -> None:
    """Files for which no room can be made would wait for ever, and hold up all that are sent later."""
    size = sum(len(data) for _, data in files)
    if declared and (size > declared.max_bytes or (files and len(files) >= declared.max_files)):
        raise Refused(
            f"The files that were sent ({len(files)}, of {size:,} bytes) cannot fit in the workspace, whose "
            f"max_bytes is {declared.max_bytes:,} and max_files {declared.max_files:,}. Send less, or raise those."
        )


def input_name(file: SentFile) -> str:
    """Without any folder that its sender gave it."""
    name = re.sub(r"[\x00-\x1f\x7f]", "_", re.split(r"[/\\]", file.name or "")[-1]).strip()
    if not name.strip("."):
        return "file" + (mimetypes.MimeTypes().guess_extension(file.media_type.partition(";")[0]) or "")
    suffix = head(PurePosixPath(name).suffix, 20)
    return head(name.removesuffix(suffix), NAME_BYTES) + suffix


async def with_workspace(
    deployment: Deployment, writer: SlotWriter, opening: Opening, origin: Origin | None, sent: Sequence[Named]
) -> Opening:
    """A first window, with its files stored as the session's own. Any that its brief names are its origin's.

    Inputs that were waiting there go on waiting, so a session opens even if they have yet to find room. Any that are
    `sent` now wait behind them, or if the inherited files leave no room.
    """
    inherited = opening.brief.workspace or WorkspaceState()
    boundary = opening.brief.boundary
    sent, behind = ((), sent) if inherited.inputs else (sent, ())
    if origin and inherited.snapshot:
        inherit = partial(_inherited, deployment, writer, boundary, origin, inherited.snapshot)
        try:
            changes, paths = await inherit(sent)
        except Refused:
            if not sent:
                raise
            (changes, paths), behind = await inherit(()), sent
    else:
        changes, paths = await _set_up(deployment, writer, boundary, sent)
    waiting = await waiting_inputs(writer, inherited, behind)
    brief = opening.brief.model_copy(
        update={"workspace": WorkspaceState(snapshot=changes.snapshot, shell=inherited.shell, inputs=waiting)}
    )
    opening = opening.model_copy(update={"brief": brief})
    return openings.with_notice(opening, prompts.inputs_saved(paths)) if paths else opening


async def _inherited(
    deployment: Deployment,
    writer: SlotWriter,
    boundary: Boundary,
    origin: Origin,
    snapshot: Snapshot,
    sent: Sequence[Named],
) -> tuple[Changes, list[str]]:
    async with opened(deployment, writer, boundary, WorkspaceState()) as workspace:
        theirs = Journal(writer.journal.store, origin.journal)
        try:
            await Archive(theirs.store, theirs.prefix).extract(snapshot, (await workspace.sandbox()).folder)
        except Unreadable as problem:
            raise Refused(str(problem)) from None
        return await _with_inputs(workspace, sent)


async def catch_up(deployment: Deployment, writer: SlotWriter) -> Notice | None:
    """Before a step: save the files of new messages, and set up a workspace that a deploy has added."""
    boundary, state = writer.view.boundary, writer.view.workspace or WorkspaceState()
    if state.snapshot and not state.inputs:
        return None
    inputs = await _fetched(writer.journal.store, state.inputs)
    declared = deployment.agent(boundary.agent).workspace
    sizes = zip(state.inputs, (len(data) for _, data in inputs), strict=True)
    # They were checked against another limit, before a handoff or a deploy.
    if too_large := [each for each, size in sizes if declared and size > declared.max_bytes]:
        text = prompts.inputs_too_large(each.name for each in too_large)
        return Notice(topic="workspace", text=text, changes=Changes(inputs=[each.blob for each in too_large]))
    if state.snapshot is None:
        changes, paths = await _set_up(deployment, writer, boundary, inputs)
    else:
        try:
            changes, paths = await _with_some_inputs(deployment, writer, state, inputs)
        except Refused as problem:
            return Notice(topic="workspace", text=f"{problem} That will be tried again after your next reply.")
    changes.inputs = [each.blob for each in state.inputs[: len(paths)]] or None
    said = [] if state.snapshot else [f"This session now has a workspace, in {ROOT}. It has no files of earlier work."]
    said += [prompts.inputs_saved(paths)] if paths else []
    return Notice(topic="workspace", text=" ".join(said), changes=changes)


async def _with_some_inputs(
    deployment: Deployment, writer: SlotWriter, state: WorkspaceState, inputs: Sequence[Named]
) -> tuple[Changes, list[str]]:
    """All of them, or else the oldest. Those of several messages may never fit together."""
    try:
        async with opened(deployment, writer, writer.view.boundary, state) as workspace:
            return await _with_inputs(workspace, inputs)
    except Refused:
        if len(inputs) == 1:
            raise
    return await _with_some_inputs(deployment, writer, state, inputs[:1])


async def _set_up(
    deployment: Deployment, writer: SlotWriter, boundary: Boundary, inputs: Sequence[Named]
) -> tuple[Changes, list[str]]:
    agent, redactor = deployment.agent(boundary.agent), deployment.redactor
    context = context_for(boundary, fingerprint(writer.slot.journal.run, "setup", length=32), deployment.deps(agent))
    cause = ""
    for attempt in range(SETUP_TRIES):
        await asyncio.sleep(attempt * RETRY_SECONDS)
        async with opened(deployment, writer, boundary, WorkspaceState()) as workspace:
            folder, limit, done = await workspace.lend(), asyncio.timeout(SETUP_SECONDS), False
            try:
                if setup := workspace.declared.setup:
                    async with limit:
                        with blaming(f"the workspace's setup of {agent.name}"):
                            await calling.call(setup, replace(context, workspace=workspace), folder)
                done = True
            except Exception as error:
                redactor.log_failure("The workspace's setup failed.", error)
                cause = f"it took over {SETUP_SECONDS // 60} minutes" if limit.expired() else redactor.describe(error)
            finally:
                if not done:  # A sync setup cannot be stopped, so its folder must never be used again.
                    await deployment.workspaces.discard(writer.journal.prefix)
            if done:
                try:
                    return await _with_inputs(workspace, inputs)
                except Refused as problem:
                    raise SetupFailed(f"The workspace could not be set up. {problem}") from None
    raise SetupFailed(f"The workspace's setup failed {SETUP_TRIES} times: {cause}")


async def _with_inputs(workspace: OpenWorkspace, inputs: Sequence[Named]) -> tuple[Changes, list[str]]:
    """Save the workspace with the inputs in it, and say where each is. None replaces a file."""
    paths: list[str] = []
    try:
        taken = (
            set((await workspace.run("ls -A inputs", timeout=LISTING_TIMEOUT)).output.split("\n")) if inputs else set()
        )
        for name, data in inputs:
            stem, suffix = PurePosixPath(name).stem, PurePosixPath(name).suffix
            free = next(n for n in (f"{stem}-{i}{suffix}" if i > 1 else name for i in count(1)) if n not in taken)
            taken.add(free)
            paths.append(f"{ROOT}/inputs/{free}")
            await workspace.write(paths[-1], data)
        return await workspace.save() or Changes(), paths
    except (OSError, Refused, SandboxFailed) as problem:
        if isinstance(problem, SandboxFailed) or getattr(problem, "errno", None) in SHORTAGES.values():
            raise NotReady(f"This worker could not fill the workspace. {problem}") from problem
        if not inputs:
            raise
        raise Refused(f"The files that were sent could not be saved in {ROOT}/inputs: {problem}") from None


async def _fetched(store: Store, inputs: Sequence[Input]) -> list[Named]:
    files = []
    for each in inputs:
        if (kept := await Journal(store, each.journal).fetch(each.blob)) is None:
            raise Unreadable(f"{each.blob} of session {each.journal.session} is missing; restore it from a backup.")
        files.append((each.name, base64.b64decode(kept["data"])))
    return files
