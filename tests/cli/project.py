"""A folder in which the real command is run, through pipes or on a terminal."""

import fcntl
import json
import os
import pty
import re
import select
import shlex
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

PATIENCE = 90
SETTINGS = ("TEMPORAL_", "SOJOURN_", "ANTHROPIC_", "FORCE_COLOR", "TTY_", "PYTHONPATH", "COLUMNS")
STYLING = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")


class Project:
    def __init__(self, folder, **settings):
        self.folder, self.program, self._running = folder, Path(sys.executable).with_name("sojourn"), []
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(SETTINGS)}
        self.env |= {"HOME": str(folder), "LOGNAME": "tester", "TERM": "xterm", **settings}
        self.env["PATH"] = f"{self.program.parent}{os.pathsep}{self.env['PATH']}"

    def run(self, *arguments, input="", code=0):
        done = subprocess.run(
            [self.program, *arguments],
            cwd=self.folder,
            env=self.env,
            input=input,
            text=True,
            capture_output=True,
            timeout=PATIENCE,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments, code=1):
        done = self.run(*arguments, code=code)
        [line] = done.stderr.splitlines()
        assert not done.stdout
        return line

    def paste(self, command):
        """Run a command that was suggested."""
        program, *arguments = shlex.split(command)
        assert program == "sojourn"
        return self.run(*arguments)

    def spawn(self, *arguments, terminal=False):
        self._running.append(Running([self.program, *arguments], terminal, cwd=self.folder, env=self.env))
        return self._running[-1]

    @property
    def ledger(self):
        path = self.folder / "ledger"
        return path.read_text().splitlines() if path.exists() else []

    def close(self):
        for running in self._running:
            running.close()


class Running:
    """A command that is still going. `raw` is all that it has printed, on stdout and stderr."""

    def __init__(self, command, terminal, **options):
        self._ours, theirs = pty.openpty() if terminal else os.pipe()
        if terminal:
            fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 100, 0, 0))
        stdin = theirs if terminal else subprocess.DEVNULL
        self.process = subprocess.Popen(command, stdin=stdin, stdout=theirs, stderr=theirs, **options)
        os.close(theirs)
        self.raw, self._seen = b"", 0

    @property
    def text(self):
        return STYLING.sub("", self.raw.decode(errors="replace")).replace("\r", "")

    def expect(self, pattern):
        """Wait for output, after the last that was expected."""
        deadline = time.monotonic() + PATIENCE
        while not (match := re.compile(pattern).search(self.text, self._seen)):
            assert self._read(deadline), f"It never printed {pattern!r}:\n{self.text}"
        self._seen = match.end()
        return match

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def reply(self, question, line):
        self.expect(question)
        self.type(f"{line}\r")

    def finish(self):
        deadline = time.monotonic() + PATIENCE
        while self._read(deadline):
            pass
        return self.process.wait(5)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    def _read(self, deadline):
        if not select.select([self._ours], [], [], max(0, deadline - time.monotonic()))[0]:
            return False
        try:
            chunk = os.read(self._ours, 65536)
        except OSError:  # How a terminal says that it has closed.
            return False
        self.raw += chunk
        return bool(chunk)
