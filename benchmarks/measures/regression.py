"""What an agent that uses none of the later capabilities pays for them."""

import compileall
from collections import defaultdict
from dataclasses import replace

from benchmarks.rig import Rig
from benchmarks.sizes import Sizes
from benchmarks.workload import Json
from sojourn import Sessions
from tests.upgrades.live import unpack_release


async def no_workspace(rig: Rig, sizes: Sizes) -> Json:
    """A step of an agent with no workspace, against the first release, which had no workspaces."""
    compileall.compile_dir(release := unpack_release(rig.folder / "release"), quiet=2)
    runners = {}
    for name, settings in (("released", {"PYTHONPATH": str(release)}), ("sojourn", {})):
        own = replace(rig, sessions=Sessions(rig.sessions.client, store=rig.sessions.store, task_queue=name))
        runners[name] = own, await rig.worker("plain_agent", warm=False, SOJOURN_TASK_QUEUE=name, **settings)
        await own.run("sojourn", sizes.short_steps)
    figures: Json = {name: defaultdict(list) for name in runners}
    for _ in range(sizes.short_repeats // 3 + 1):
        for name, (own, worker) in runners.items():
            for measure, value in (await own.timed("sojourn", worker, sizes.short_steps)).items():
                figures[name][measure].append(value)
    return figures
