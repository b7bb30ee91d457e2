import pytest

from tests.sessions.conftest import desk
from tests.upgrades.recording import Recording, name_of, paths

__all__ = ["desk"]


@pytest.fixture(params=paths(), ids=name_of)
def recording_path(request):
    return request.param


@pytest.fixture
def recording(recording_path):
    return Recording.read(recording_path)
