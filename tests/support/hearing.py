"""What a client hears when a scripted model says a text, and the tools that it is offered."""

import json

from support.families import FAMILIES
from support.protocol import CHAT, chat

TEXT = {"type": "string"}
TAGGED = [name for name in FAMILIES if name not in ("gpt_oss", "muse", "inkling", "llama3")]
REASONERS = [name for name in TAGGED if FAMILIES[name].reasoning]
SAVE = [("save", {"text": "hi"})]
ONE_CALL = {"parallel_tool_calls": False}


def tool(name, properties, **more):
    parameters = {"type": "object", "properties": properties, "required": list(properties)} | more
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


TOOLS = [tool("save", {"text": TEXT}), {"type": "function", "function": {"name": "wipe"}}]


def hear(actor, text, tools=TOOLS, **fields):
    """The reasoning, the text, the calls and the finish reason, which a stream must repeat."""
    request = chat(tools=tools, max_tokens=2000, temperature=0, **fields)
    actor.will_say(text)
    response = actor.server.post(CHAT, request)
    assert response.status == 200, response.text
    choice = response.json()["choices"][0]
    message = choice["message"]
    calls = [list(call["function"].values()) for call in message.get("tool_calls", [])]
    whole = [message.get("reasoning_content", ""), message["content"] or "", calls]

    actor.will_say(text)
    streamed = ["", "", []]
    extra = {key: value for key, value in request.items() if key != "messages"}
    for chunk in actor.openai.chat.completions.create(
        model="actor", messages=request["messages"], stream=True, extra_body=extra
    ):
        delta = chunk.choices[0].delta
        streamed[0] += getattr(delta, "reasoning_content", "")
        streamed[1] += delta.content or ""
        for call in delta.tool_calls or []:
            if call.function.name:
                streamed[2].append([call.function.name, ""])
            streamed[2][call.index][1] += call.function.arguments or ""
    assert streamed == whole
    if choice["finish_reason"] == "tool_calls":
        whole[2] = [(name, json.loads(arguments)) for name, arguments in calls]
    return (*whole, choice["finish_reason"])


def written(actor, calls):
    """Without the token that hands over to the tool."""
    return actor.family.calls(calls).removesuffix("<|tool_response>")


def xml(**values):
    inside = "".join(f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in values.items())
    return f"<tool_call>\n<function=save>\n{inside}</function>\n</tool_call>"
