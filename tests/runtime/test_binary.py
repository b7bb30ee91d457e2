"""Finding the Temporal CLI. The conda tool and the SDK's download are stand-ins that stay offline."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sojourn.core.errors import SojournError
from sojourn.runtime.binary import CONDA_TOOLS, find_temporal

CONDA = """
import pathlib, sys
with open(sys.argv[0] + ".calls", "a") as calls:
    print(*sys.argv[3:-2], file=calls)
program = pathlib.Path(sys.argv[sys.argv.index("--prefix") + 1], "bin", "temporal")
program.parent.mkdir(parents=True)
program.write_text("from conda")
program.chmod(0o755)
print("a progress bar")
"""
FAILING_CONDA = CONDA + "sys.exit('solving...\\nthe disk is full')"

SDK = """
import pathlib

class WorkflowEnvironment:
    @classmethod
    async def start_local(cls, download_dest_dir):
        program = pathlib.Path(download_dest_dir, "temporal-cli-sdk-python-1")
        program.write_text("from the SDK")
        program.chmod(0o755)
        print("a banner")
        return cls()

    async def shutdown(self): ...
"""
FAILING_SDK = "raise SystemExit('no network')"


def write_program(path, source=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    # A `#!` line cannot name a path with a space. To the shell this line starts Python, and to Python it is a string.
    path.write_text(f'#!/bin/sh\n"exec" "{sys.executable}" "$0" "$@"\n{source}')
    path.chmod(0o755)
    return path


def write_sdk(machine, source):
    write_program(machine / "site/temporalio/__init__.py")
    write_program(machine / "site/temporalio/testing.py", source)


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """A machine with nothing but Python."""
    python = tmp_path / "venv/python"
    python.parent.mkdir()
    python.symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_sdk(tmp_path, FAILING_SDK)
    return tmp_path


def test_path_comes_first_and_then_the_folder_of_python(machine):
    beside_python = write_program(machine / "venv/temporal")
    assert find_temporal() == beside_python
    on_path = write_program(machine / "bin/temporal")
    assert find_temporal() == on_path


@pytest.mark.parametrize("tool", CONDA_TOOLS)
def test_conda_forge_is_asked_once_however_many_look_together(machine, tool, capfd):
    write_program(machine / "bin" / tool, CONDA)
    with ThreadPoolExecutor() as pool:
        (path,) = set(pool.map(lambda _: find_temporal(), range(4)))

    assert path.read_text() == "from conda"
    assert find_temporal() == path
    calls = (machine / "bin" / f"{tool}.calls").read_text()
    assert calls == "--override-channels -c conda-forge temporalio-cli\n"
    output, errors = capfd.readouterr()
    assert output == ""
    assert errors.count(f"Fetching `temporal` with {tool}") == 1


@pytest.mark.parametrize("has_conda", [False, True])
def test_the_sdk_downloads_what_conda_cannot(machine, has_conda, capfd):
    write_sdk(machine, SDK)
    if has_conda:
        write_program(machine / "bin/conda", FAILING_CONDA)
    assert find_temporal().read_text() == "from the SDK"
    assert capfd.readouterr().out == ""


def test_a_failed_fetch_gives_every_cause_and_is_not_mistaken_for_a_program(machine):
    write_program(machine / "bin/conda", FAILING_CONDA)
    for _ in range(2):
        with pytest.raises(SojournError, match=r"conda: the disk is full; .*SDK: no network.*Install it"):
            find_temporal()

    write_program(machine / "bin/conda", CONDA)
    assert find_temporal().read_text() == "from conda"


def test_a_conda_that_cannot_start_is_named_and_passed_over(machine):
    write_program(machine / "bin/conda").write_text("#!/where/python/once/was\n")
    with pytest.raises(SojournError, match=r"conda: it cannot be started.*SDK: no network"):
        find_temporal()
    write_sdk(machine, SDK)
    assert find_temporal().read_text() == "from the SDK"


def test_a_cache_that_cannot_be_written_names_the_setting(machine):
    (machine / "cache").touch()
    with pytest.raises(SojournError, match="Set XDG_CACHE_HOME"):
        find_temporal()
