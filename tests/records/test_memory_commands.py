"""`sojourn memory`, with no Temporal anywhere."""

import asyncio
import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from sojourn.cli import main
from sojourn.memory import Memories, Scope
from sojourn.store import open_store


@pytest.fixture
def memory(tmp_path, monkeypatch, capsys):
    """Runs the command on a store with a few memories, and returns its exit code and output."""
    store, now = open_store(tmp_path / "store"), datetime.now(UTC)
    for kind, name, path, text, written, expires in [
        ("owner", "acme", "client.md", "Prefers CHF.\x1b[2J", now, timedelta(days=2)),
        ("owner", "acme", "orders/1.md", "One.", now, None),
        ("owner", "acme", "orders/2.md", "Two.", now, None),
        ("owner", "globex", "client.md", "Prefers EUR.", now, None),
        ("agent", "desk", "old.md", "Gone by.", now - timedelta(days=2), timedelta(days=1)),
    ]:
        command = {"command": "create", "path": f"/memories/{path}", "file_text": text}
        options = {"key": path, "session": f"{name}-session", "now": written, "expires": expires}
        asyncio.run(Memories(store, Scope(kind, name)).run(command, **options))
    monkeypatch.setenv("SOJOURN_STORE", store.location)
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sojourn", "memory", *arguments])
        with pytest.raises(SystemExit) as exited:
            main()
        return exited.value.code or 0, "".join(capsys.readouterr())

    yield run
    assert not (tmp_path / ".sojourn").exists()


def paths(memory, *options):
    return [
        (held["name"], held["path"].removeprefix("/memories/")) for held in json.loads(memory(*options, "--json")[1])
    ]


def test_the_list_says_who_wrote_each_entry_and_when_it_expires(memory):
    code, shown = memory()
    assert code == 0 and "acme-session" in shown and "never" in shown and "old.md" not in shown
    assert paths(memory, "--owner", "globex") == paths(memory, "ls", "--owner", "globex") == [("globex", "client.md")]
    assert paths(memory, "ls", "--agent", "desk", "--expired") == [("desk", "old.md")]


@pytest.mark.parametrize("path", ["client.md", "memories/client.md", " /memories/client.md "])
def test_a_memory_is_shown_as_text_however_its_path_is_typed(memory, path):
    code, shown = memory("show", path, "--owner", "acme")
    assert code == 0 and r"Prefers CHF.\x1b[2J" in shown and "acme-session" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rm", "client.md"], "2 scopes have /memories/client.md"),
        (["rm", "orders", "--owner", "acme"], "Add --yes"),
        (["rm", "", "--owner", "acme", "--yes"], "is not allowed"),
        (["rm", "../client.md", "--owner", "acme"], "is not allowed"),
        (["rm", "nothing.md"], "no memory at /memories/nothing.md"),
        (["--owner", "globex", "rm", "orders/1.md"], "after the command"),
        (["show", "orders"], "is a directory"),
        (["ls", "--owner", "acme", "--agent", "desk"], "not both"),
    ],
)
def test_an_unclear_command_is_refused_and_removes_nothing(memory, arguments, cause):
    code, shown = memory(*arguments)
    assert code == 1 and cause in shown and len(paths(memory)) == 4


def test_a_file_a_directory_or_a_whole_scope_is_removed(memory, tmp_path):
    assert memory("rm", "client.md", "--owner", "globex")[0] == memory("rm", "orders", "--yes")[0] == 0
    assert paths(memory) == [("acme", "client.md")]
    assert memory("rm", "/memories", "--owner", "acme", "--yes")[0] == 0
    assert not any("acme" in path.name for path in tmp_path.rglob("*"))
