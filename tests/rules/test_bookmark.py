"""A warm worker renders a window from its bookmark, and must send what a cold one would."""

import pytest

from sojourn.core.window import view
from sojourn.core.window.transcript import render
from tests.simulation.plan import Plan
from tests.simulation.simulation import simulate


@pytest.mark.parametrize("seeds", [range(6), range(6, 12)])
def test_rendering_from_a_bookmark_gives_the_whole_transcript(monkeypatch, seeds):
    agreed = []

    def compared(opening, entries, private, bookmark=None):
        resumed = bookmark and bookmark.before
        transcript = render(opening, entries, private, bookmark)
        if resumed:
            agreed.append(transcript == render(opening, entries, private))
        return transcript

    monkeypatch.setattr(view, "render", compared)
    for seed in seeds:
        assert simulate(Plan.of(seed)).failure is None
    assert agreed and all(agreed)
