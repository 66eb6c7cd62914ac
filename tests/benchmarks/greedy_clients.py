"""Legal requests that ask for as much as they can, for the fairness benchmark and the soak."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

Call = tuple[str, dict[str, Any]]
COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"


@dataclass(frozen=True)
class Sizes:
    long_prompt: int = 17000
    reply: int = 400


def _ids(random: Random, count: int) -> list[int]:
    return random.choices(range(256), k=count)


def _completion(random: Random, prompt: int, reply: int, **fields: Any) -> Call:
    body = {"prompt": _ids(random, prompt), "max_tokens": reply, "ignore_eos": True}
    return COMPLETIONS, body | {"stream": True} | fields


def _structured(schema: dict[str, Any], reply: int, **fields: Any) -> Call:
    wrapped = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
    body = {"messages": [{"role": "user", "content": "Go on."}], "response_format": wrapped}
    return CHAT, body | {"max_tokens": reply, "stream": True} | fields


def ordinary_reply(random: Random, sizes: Sizes) -> list[Call]:
    return [_completion(random, 30, sizes.reply)]


def two_long_prompts(random: Random, sizes: Sizes) -> list[Call]:
    return [_completion(random, sizes.long_prompt, 1) for _ in range(2)]


def many_choices(random: Random, sizes: Sizes) -> list[Call]:
    return [_completion(random, 30, sizes.reply, n=128, top_p=0.9, frequency_penalty=0.5)]


def four_times_many_choices(random: Random, sizes: Sizes) -> list[Call]:
    return [call for _ in range(4) for call in many_choices(random, sizes)]


def many_choices_of_a_long_prompt(random: Random, sizes: Sizes) -> list[Call]:
    return [_completion(random, sizes.long_prompt // 8, sizes.reply, n=128)]


def scored_choices(random: Random, sizes: Sizes) -> list[Call]:
    return [_completion(random, sizes.long_prompt // 100, 1, n=64, echo=True, logprobs=20)]


def costly_pattern(_: Random, sizes: Sizes) -> list[Call]:
    return [_structured({"type": "string", "pattern": "^.*[a-m].{12}!!!$"}, sizes.reply, n=128)]


def costly_schemas(random: Random, sizes: Sizes) -> list[Call]:
    """Each is large to compile, and has many ways to read every byte."""

    def schema() -> dict[str, Any]:
        tails = [f"^.*[a-m].{{12}}{random.randbytes(4).hex()}$" for _ in range(200)]
        return {"anyOf": [{"type": "string", "pattern": tail} for tail in tails]}

    return [_structured(schema(), sizes.reply) for _ in range(24)]


def many_embeddings(random: Random, _: Sizes) -> list[Call]:
    return [("/v1/embeddings", {"input": [random.randbytes(30).hex() for _ in range(2048)]})]


Client = Callable[[Random, Sizes], list[Call]]

GENERATING: list[Client] = [
    two_long_prompts,
    many_choices,
    four_times_many_choices,
    many_choices_of_a_long_prompt,
    scored_choices,
    costly_pattern,
    costly_schemas,
]
