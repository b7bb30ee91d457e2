"""A plain SDK tool loop, with which the scripted model's tests talk to it."""


def user(*content):
    blocks = [text(each) if isinstance(each, str) else each for each in content]
    return {"role": "user", "content": blocks}


def assistant(*content):
    return {**user(*content), "role": "assistant"}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def result(call_id, content="ok", **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


def without_thinking(messages):
    return [
        {**message, "content": [block for block in message["content"] if block["type"] != "thinking"]}
        for message in messages
    ]


def said(message):
    return "".join(block.text for block in message.content if block.type == "text")


async def ask(client, messages, **settings):
    settings = {"model": "claude-sonnet-5-5", "max_tokens": 1000, **settings}
    async with client.messages.stream(messages=messages, **settings) as stream:
        return await stream.get_final_message()


async def converse(client, steps, opening="Begin.", output="ok", **settings):
    """Takes some steps, answering calls with `output` and text with a nudge. Returns the messages."""
    messages = [user(opening)]
    for _ in range(steps):
        reply = await ask(client, messages, **settings)
        results = [result(block.id, output) for block in reply.content if block.type == "tool_use"]
        messages += [assistant(*reply.to_dict(mode="json")["content"]), user(*results or ["Go on."])]
    return messages
