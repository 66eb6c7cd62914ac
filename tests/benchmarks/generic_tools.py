"""How often a model whose template knows no tools calls the right one, at default settings.

    python -m benchmarks.generic_tools HuggingFaceTB/SmolLM2-360M-Instruct

The questions and the tools that fit them are model-labelled.
"""

import argparse
from collections import Counter
from typing import Any

from support.server import Server

from benchmarks.machine import BUILD

# By name: the description, and the type of each parameter.
TOOLS = {
    "get_weather": ("Gets the weather in a city.", {"city": "string"}),
    "get_stock_price": ("Returns the current price of a stock.", {"ticker": "string"}),
    "send_email": ("Sends an email.", {"to": "string", "body": "string"}),
    "read_file": ("Reads a file from the disk.", {"path": "string"}),
    "order_status": ("Looks up the status of an order.", {"order_id": "integer"}),
    "set_timer": ("Starts a timer.", {"minutes": "integer"}),
    "play_song": ("Play a song by title", {"title": "string"}),
    "add_todo": ("Add an item to the to-do list.", {"item": "string"}),
    "get_news": ("Latest headlines on a topic.", {"topic": "string"}),
    "get_population": ("Returns the population of a country.", {"country": "string"}),
}

# Each chat offers the tools that its questions name, with a word that the arguments must have.
CHATS: list[dict[str, tuple[str, str] | None]] = [
    {
        "What is the weather in Rome?": ("get_weather", "Rome"),
        "Is it raining in Oslo?": ("get_weather", "Oslo"),
        "Who wrote Hamlet?": None,
        "Hello!": None,
    },
    {
        "How much is AAPL trading at?": ("get_stock_price", "AAPL"),
        "Email bob@example.com that I am late.": ("send_email", "bob@example.com"),
        "What does notes.txt say?": ("read_file", "notes.txt"),
        "What is the capital of France?": None,
        "How do I boil an egg?": None,
    },
    {
        "Where is my order 1042?": ("order_status", "1042"),
        "Set a timer for 10 minutes.": ("set_timer", "10"),
        "What is 2 + 2?": None,
        "Thanks, that is all.": None,
    },
    {
        "Play Yesterday.": ("play_song", "Yesterday"),
        "Remind me to buy milk.": ("add_todo", "milk"),
        "Any news about Mars?": ("get_news", "Mars"),
        "What is a prime number?": None,
        "Tell me a joke.": None,
    },
    {
        "What is the population of Kenya?": ("get_population", "Kenya"),
        "What language is spoken in Brazil?": None,
        "Name three fruits.": None,
    },
]


def declare(name: str) -> dict[str, Any]:
    description, types = TOOLS[name]
    properties = {key: {"type": kind} for key, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def try_question(
    server: Server, request: dict[str, Any], question: str, fit: tuple[str, str] | None
) -> dict[str, bool]:
    def reply(messages: list[Any], max_tokens: int) -> Any:
        fields = request | {"messages": messages, "max_tokens": max_tokens}
        return server.post("/v1/chat/completions", fields).json()["choices"][0]["message"]

    def is_words(message: Any) -> bool:
        return not message.get("tool_calls") and (message["content"] or "<")[0] not in "<{"

    messages = [{"role": "user", "content": question}]
    if fit is None:
        return {"answers in words where no tool fits": is_words(reply(messages, 12))}
    message = reply(messages, 60)
    calls = message.get("tool_calls", [])
    called = calls[0]["function"] if calls else {"name": "", "arguments": ""}
    is_right = called["name"] == fit[0] and fit[1].lower() in called["arguments"].lower()
    outcomes = {"calls the tool that fits": is_right}
    if is_right:
        result = {"role": "tool", "tool_call_id": calls[0]["id"], "content": "Done: 23."}
        after = reply([*messages, message, result], 12)
        outcomes["answers in words after a result"] = is_words(after)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--runs", type=int, default=6, help="of each question")
    options = parser.parse_args()
    tries: Counter[str] = Counter()
    successes: Counter[str] = Counter()
    with Server(BUILD, f"chat={options.model}") as server:
        for questions in CHATS:
            names = dict.fromkeys(fit[0] for fit in questions.values() if fit)
            for question, fit in questions.items():
                for seed in range(options.runs):
                    request = {"model": "chat", "tools": [*map(declare, names)], "seed": seed}
                    outcomes = try_question(server, request, question, fit)
                    tries.update(list(outcomes))
                    successes.update(what for what, holds in outcomes.items() if holds)
    for what, count in tries.items():
        print(f"{what}: {successes[what]} of {count}")


if __name__ == "__main__":
    main()
