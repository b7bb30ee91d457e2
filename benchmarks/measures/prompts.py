"""What tools that are not loaded add to a prompt."""

from benchmarks.rig import Rig
from benchmarks.sizes import Sizes
from benchmarks.workload import DEFERRED_TOOLS, LAST_WORDS, MODEL, Json
from sojourn.core.pricing import Claim
from sojourn.testing import ScriptedModel, say


async def deferred(rig: Rig, sizes: Sizes) -> Json:
    """A first prompt's tokens, by the scripted model's count, and those reserved for it."""
    model, store = ScriptedModel(say(LAST_WORDS), name=MODEL), rig.sessions.store
    figures: Json = {"tools": DEFERRED_TOOLS}
    with model.serve() as url:
        await rig.worker("sojourn", warm=False, ANTHROPIC_BASE_URL=url, BENCH_MANY_TOOLS="1")
        for case, agent in (("none", "reader"), ("deferred", "searcher"), ("loaded", "hoarder")):
            earlier = await store.list("journals")
            session = await rig.run("sojourn", 0, agent=agent)
            [key] = [key for key in await store.list("journals") if "/claims/" in key and key not in earlier]
            claimed = Claim.model_validate_json(await store.get(key) or b"").tokens
            figures[case] = {
                "tokens": (await rig.sessions.status(session)).spent.prompt_tokens,
                "reserved": claimed - model.prompts[-1].body["max_tokens"],
            }
    return figures
