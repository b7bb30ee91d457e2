"""What a kind of sandbox provides."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from importlib.resources import files

from sojourn.core.errors import SojournError
from sojourn.core.workspace import ROOT

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class SandboxFailed(SojournError):
    """It could not be made, so nothing ran."""


class Isolation(ABC):
    """The surroundings of one script. What it opens is closed with `stack`."""

    root: str = ROOT
    """Where the script finds the workspace."""
    scratch: str
    """A folder for the supervisor, which does not last."""
    variables: Mapping[str, str]
    limits: str = ""
    """Bash that bounds what the command uses."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.descriptors: list[int] = []

    def pass_file(self, *parts: bytes) -> int:
        """The descriptor of a nameless file that the process inherits. Unlike an argument, it is not in `ps`."""
        file = self.stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        file.writelines(parts)
        file.seek(0)
        self.descriptors.append(file.fileno())
        return file.fileno()

    def to_real(self, text: str) -> str:
        """The text with `root` for each /workspace."""
        return text

    def to_shown(self, text: str) -> str:
        """The text with /workspace for each `root`."""
        return text

    @abstractmethod
    def bash(self) -> list[str]:
        """The arguments that start bash."""

    @abstractmethod
    def explain(self, failure: str) -> str:
        """The cause and the remedy, given what was printed when bash did not start."""

    @abstractmethod
    def kill(self, pid: int) -> None:
        """Make the process that `bash` started end soon, whatever its script does. Its supervisor is ready."""

    @abstractmethod
    async def wait(self, group: int) -> None:
        """Once the supervisor has ended, wait until the script's processes have too."""


def script(name: str) -> str:
    return (files(__package__) / name).read_text()
