"""`Workspace`: files and a sandboxed shell for an agent's sessions."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sojourn.agent import checks
from sojourn.agent.tools import ApprovalRule, ToolContext, check_approval
from sojourn.core.boundary import Effect
from sojourn.core.durations import DurationLike
from sojourn.sandbox.hosts import parse_host
from sojourn.sandbox.sandbox import Kind, check_env


@dataclass(kw_only=True)
class Workspace:
    """The model gets `bash` and a text editor in /workspace, whose files are part of every checkpoint."""

    setup: Callable[[ToolContext, Path], object] | None = None
    """Fills the empty folder, on the worker and outside the sandbox. Inherited files skip it."""
    hosts: Sequence[str] = ()
    """All that commands can reach: "host" (ports 80 and 443), "*.host" or "host:port"."""
    effect: Effect = "once"
    """Of a command, when there are `hosts`."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    mounts: Sequence[str | os.PathLike[str]] = ()
    """More of the worker's paths, read-only."""
    approval: ApprovalRule | None = None
    timeout: DurationLike = "10m"
    """Both are for each command."""
    ignore: Sequence[str] = ()
    """Patterns, as in .gitignore, of what is not stored."""
    max_bytes: int = 2_000_000_000
    max_files: int = 200_000
    sandbox: Kind = "bubblewrap"

    def __post_init__(self) -> None:
        with checks.about("Workspace"):
            for plural in ("hosts", "mounts", "ignore"):
                setattr(self, plural, checks.listed(getattr(self, plural), plural))
            if self.setup is not None:
                checks.require(callable(self.setup), "setup takes a function of (context, folder)")
                checks.takes(self.setup, ("context", "folder"), "setup")
            checks.one_of(self.effect, Effect, "effect")
            checks.one_of(self.sandbox, Kind, "sandbox")
            check_approval(self.approval)
            checks.span(self.timeout, "timeout")
            checks.at_least(self.max_bytes, 1, "max_bytes")
            checks.at_least(self.max_files, 1, "max_files")
            checks.require(all(isinstance(each, str) for each in self.ignore), "ignore takes patterns, as text")
            for pattern in self.ignore:
                _check_pattern(pattern)
            checks.require(
                all(isinstance(each, str | os.PathLike) and each for each in self.mounts), "mounts takes paths"
            )
            self.mounts = tuple(Path(os.path.abspath(Path(mount).expanduser())) for mount in self.mounts)  # noqa: PTH100
            self._check_hosts()
            checks.require(isinstance(self.env, Mapping), "env is not a dict; give one of names and values")
            check_env(self.env)

    def _check_hosts(self) -> None:
        checks.require(
            not self.hosts or self.sandbox != "none",
            'sandbox="none" cannot keep commands to hosts; use bubblewrap, or leave hosts out',
        )
        for host in self.hosts:
            parse_host(host)


def _check_pattern(pattern: str) -> None:
    from sojourn.snapshots.scan import is_pattern  # Slow to import, and few agents need it.

    checks.require(is_pattern(pattern), f"ignore holds {pattern!r:.60}; give each as one line of .gitignore")
