from sojourn import Start
from sojourn.testing import call, say
from tests.sessions.support import eventually

DONE, QUESTION = say("Done."), call("ask_person", question="Which?")


def starts(count):
    return [Start(f"Task {number}.") for number in range(count)]


def run(stage, agent, batch):
    stage.serve(agent)
    return stage.run(stage.sessions.batch_results(stage.run(stage.sessions.batch(agent.name, batch))))


def until(stage, id, condition):
    async def watch():
        async for status in stage.sessions.batch_changes(id):
            if condition(status):
                return status
        return None

    return stage.run(watch())


def opened(stage, count):
    async def look():
        found = [card.journal.session async for card in stage.sessions.cards.all()]
        return len(found) >= count and found

    return eventually(stage, look)
