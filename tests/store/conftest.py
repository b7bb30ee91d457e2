import os

import pytest

from sojourn.store import open_store
from tests.s3_server import s3_server


@pytest.fixture(scope="session")
def seaweed():
    with s3_server() as server:
        yield server


@pytest.fixture
def s3(seaweed, monkeypatch):
    """The S3 server, with AWS's settings pointing at it and nowhere else."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in seaweed.environment.items():
        monkeypatch.setenv(name, value)
    return seaweed


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    if request.param == "folder":
        return open_store(tmp_path / "store")
    return open_store(request.getfixturevalue("s3").new_location())
