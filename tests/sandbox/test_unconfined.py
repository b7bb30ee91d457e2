"""How the sandbox "none" maps /workspace to a folder of the worker's."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from sojourn.core.errors import SojournError
from sojourn.sandbox import unconfined
from sojourn.sandbox.sandbox import Sandbox
from tests.sandbox.support import output


@pytest.fixture
def links(monkeypatch):
    with tempfile.TemporaryDirectory(dir=unconfined._LINKS) as made:
        monkeypatch.setattr(unconfined, "_LINKS", Path(made))
        yield Path(made)


@pytest.fixture(params=["Jane Doe", "José", "O'Neil (work)"])
def at_home(request, tmp_path, links, monkeypatch):
    """A sandbox whose folder, and the worker's temporary one, are under a name that a shell would need quoted."""
    for name in ("tmp", "workspace"):
        (tmp_path / request.param / name).mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / request.param / "tmp"))
    return Sandbox(tmp_path / request.param / "workspace", "none")


async def test_no_sandbox_maps_the_path_and_still_has_a_clean_environment(folder, monkeypatch):
    monkeypatch.setenv("SECRET", "canary")
    sandbox = Sandbox(folder, "none", env={"DATA": "/workspace/data"})
    command = "echo hi >/workspace/a; cat $DATA/../a ../workspace/a; pwd -P; echo /workspaces $SECRET"
    (folder / "data").mkdir()
    assert await output(sandbox, command) == "hi\nhi\n/workspace\n/workspaces\n"
    with pytest.raises(SojournError, match="hosts"):
        replace(sandbox, hosts=[["a.test"]])


async def test_its_folders_are_one_word_each_whatever_the_workers_are_called(at_home):
    command = "set -- /workspace/a $HOME $TMPDIR; echo $#; echo hi >$1; test -d $2 -a -d $3 && pwd -P"
    assert await output(at_home, command) == "3\n/workspace\n"
    assert (at_home.folder / "a").read_text() == "hi\n"


async def test_a_path_that_one_command_wrote_down_is_good_for_the_next(at_home, links):
    await output(at_home, "echo hi >a; ln -s /workspace/a link; echo 'cat /workspace/link' >script")
    assert await output(at_home, "bash script; cat script") == "hi\ncat /workspace/link\n"
    assert len(list(links.iterdir())) == 1


async def test_a_link_that_leads_elsewhere_is_not_used(at_home, links, tmp_path):
    await output(at_home, "true")
    [link] = links.iterdir()
    link.unlink()
    link.symlink_to(tmp_path)
    with pytest.raises(SojournError, match="Remove what is there"):
        await output(at_home, "true")
