"""A worker keeps a bounded number of windows, however small each is."""

from sojourn.activities.window_cache import MAX_WINDOWS, WindowCache
from sojourn.core.inputs import JournalId
from sojourn.journal.journal import Journal
from sojourn.store.folder import FolderStore
from tests.upgrades.recording import HERE, SUFFIX, Recording


async def test_the_least_recently_used_of_too_many_small_windows_is_dropped(tmp_path):
    store, cache = FolderStore(tmp_path), WindowCache()
    recording = Recording.read(HERE / "format-1" / f"approvals{SUFFIX}")
    recording.unpack(tmp_path)
    opening = await Journal(store, recording.journalled[0].journal).read(0)
    unstored = [Journal(store, JournalId(session="s", run=f"run-{n}")) for n in range(MAX_WINDOWS + 1)]

    for journal in unstored:
        await cache.remember(journal, opening)
        await cache.find(unstored[0], 0)

    assert [n for n, journal in enumerate(unstored) if not await cache.find(journal, 0)] == [1]
