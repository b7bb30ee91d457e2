"""`--quick` runs the tests that start no process and no server, so nobody has to mark them or keep a list.

Python's audit hook refuses to start either. A test that fails for that reason is counted as left out,
as is one marked `slow`.
"""

import signal
import sys

import pytest

REFUSED_EVENTS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system", "socket.bind"}
GRACE_SECONDS = 1
"""What is left of a test's time-out after a refusal, lest it wait for what will never start."""


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests that start a process or a server")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: starts nothing, but computes for too long to be part of --quick")
    if config.getoption("quick"):
        config.pluginmanager.register(Quick())


class Quick:
    def __init__(self):
        self._testing = self._refused = False
        self._consequences = []
        """What refusals led to. A shared fixture raises the same error again for each test that asks for it."""
        sys.addaudithook(self._audit)

    def _audit(self, event, _):
        if event in REFUSED_EVENTS and self._testing:
            self._refused = True
            if signal.getitimer(signal.ITIMER_REAL)[0] > GRACE_SECONDS:
                signal.setitimer(signal.ITIMER_REAL, GRACE_SECONDS, GRACE_SECONDS)  # Again, if the loop swallows it.
            raise PermissionError(f"--quick allows no {event}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self):
        self._testing, self._refused = True, False
        try:
            return (yield)
        finally:
            self._testing = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        if item.get_closest_marker("slow"):
            self._refused = True
            raise PermissionError("--quick allows no slow test")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call):
        left_out = call.excinfo and (self._refused or call.excinfo.value in self._consequences)
        if left_out:
            self._consequences.append(call.excinfo.value)
            call.excinfo = None  # Describing it would take longer than most tests do.
        report = yield
        if left_out:
            report.outcome, report.longrepr, report.left_out = "skipped", ("", 0, "It is not quick."), True
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report):
        return ("left out", "-", "LEFT OUT") if hasattr(report, "left_out") else None
