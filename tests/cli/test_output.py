"""Output that cannot be written as it is: to a full disk, to a reader that has left, or in a narrow encoding."""

import os
import re
from pathlib import Path

import pytest

RUN = ("run", "office.py", "Héllo ✓", "--agent", "chatter")


@pytest.fixture
def written_to(project, tmp_path):
    """Run a command with that stdout, and give its exit code and its stderr."""

    def run(stdout, *arguments):
        stderr = tmp_path / "stderr"
        return project.launch(project.program, *arguments, stdout=stdout, stderr=stderr).wait(), stderr.read_text()

    return run


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("command", [("ls",), ("ls", "--json"), ("usage", "--csv")])
def test_a_full_disk_is_one_line_and_a_reader_that_left_is_none(project, written_to, closed_pipe, command):
    project.run(*RUN)
    project.listed("ls")
    assert written_to(closed_pipe, *command) == (1, "")
    said = "error: The output is incomplete: No space left on device. Send it somewhere else.\n"
    assert written_to(Path("/dev/full"), *command) == (1, said)


def test_a_run_whose_reader_left_says_how_to_go_on(project, written_to, closed_pipe):
    code, said = written_to(closed_pipe, *RUN)
    assert code == 1
    go_on = re.fullmatch(r"Not watched to its end. To go on with it: (.*)\n", said)[1]
    assert "done" in project.paste(go_on).stdout


def test_a_character_that_the_locale_lacks_is_written_out(project):
    project.fresh, project.env["PYTHONIOENCODING"] = True, "ascii"
    assert r"H\xe9llo \u2713" in project.run(*RUN).stdout
