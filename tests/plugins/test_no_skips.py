"""The plugin, on a small suite in a pytest of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SKIPPING = """
import pytest

@pytest.fixture
def program():
    pytest.skip("reason of the fixture")

def test_by_its_fixture(program): ...

@pytest.mark.skip(reason="reason of the mark")
def test_by_its_mark(): ...

def test_by_itself():
    pytest.skip("reason of the test")

def test_as_an_expected_failure():
    pytest.xfail("reason of the failure")
"""
SKIPPED_MODULE = "import pytest; pytest.skip('reason of the module', allow_module_level=True)"


@pytest.fixture
def run(tmp_path):
    def run(ci, **modules):
        for name, source in modules.items():
            (tmp_path / f"test_{name}.py").write_text(source)
        plugins = ["--disable-plugin-autoload", "-p", "tests.plugins.no_skips"]
        command = [sys.executable, "-m", "pytest", "-ra", "--continue-on-collection-errors", *plugins]
        environment = os.environ | {"CI": ci, "PYTHONPATH": str(Path(__file__).parents[2])}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(("ci", "code", "counts"), [("", 0, "4 skipped, 1 xfailed"), ("true", 1, "2 failed, 3 errors")])
def test_a_skip_gives_its_reason_and_fails_only_in_ci(run, ci, code, counts):
    done = run(ci=ci, skipping=SKIPPING, module=SKIPPED_MODULE)

    assert done.returncode == code and f"= {counts} in" in done.stdout, done.stdout
    for skipper in ("fixture", "mark", "test", "failure", "module"):
        assert f"reason of the {skipper}" in done.stdout
