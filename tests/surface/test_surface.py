"""Nothing that teams, scripts or other releases depend on changes unnoticed."""

from difflib import unified_diff

import pytest

from tests.surface.snapshots import SURFACES, path_of

ADVICE = """
A line that is gone or changed (-) may break teams or open sessions: see docs/upgrades.md.
If the change is meant, run `python -m tests.surface.snapshots` and commit the result."""


@pytest.mark.parametrize("name", SURFACES)
def test_the_surface_matches_its_snapshot(name):
    path = path_of(name)
    changes = unified_diff(path.read_text().splitlines(), list(SURFACES[name]()), path.name, "now", n=0, lineterm="")
    if shown := [line for line in changes if not line.startswith("@@")]:
        pytest.fail("\n".join([*shown, ADVICE]), pytrace=False)
