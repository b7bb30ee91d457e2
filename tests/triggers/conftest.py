import pytest

from sojourn import Sessions
from tests.triggers.support import SECRET


@pytest.fixture
def name(stage):
    """For ids and triggers, which the tests' one namespace shares."""
    return stage.sessions.task_queue[-12:]


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)


@pytest.fixture
def other_sender(stage):
    """A second sender, which a test may stall."""
    return Sessions(stage.sessions.client, store=stage.sessions.store, task_queue=stage.sessions.task_queue)
