"""Replies against `jsonschema`. A random model strays wherever a grammar lets it, and so finds more
faults than a real one."""

import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field
from support.families import FAMILIES, write_family_model
from support.protocol import CHAT, COMPLETIONS, chat, error_of
from support.schemas import random_schema, validate


def strictly(schema):
    return {"type": "json_schema", "json_schema": {"name": "s", "schema": schema, "strict": True}}


def check_replies(server, seeds, fields_for, texts_of):
    """Nine in ten must finish, and all that do must be valid."""

    def finishes(seed):
        schema = random_schema(seed)
        request = chat("Make up an example, as JSON.", temperature=0.8, seed=seed, max_tokens=600)
        response = server.post(CHAT, request | fields_for(schema))
        assert response.status == 200, (seed, response.text)
        choice = response.json()["choices"][0]
        if choice["finish_reason"] == "length":
            return False
        for text in texts_of(choice["message"]):
            validate(json.loads(text), schema)
        return True

    with ThreadPoolExecutor(12) as pool:
        finished = sum(pool.map(finishes, seeds))
    print(f"{finished} of {len(seeds)} finished")
    assert finished >= 0.9 * len(seeds)


def check_answers(server, seeds):
    check_replies(
        server,
        seeds,
        lambda schema: {"response_format": strictly(schema), "reasoning_effort": "none"},
        lambda message: [message["content"]],
    )


@pytest.fixture
def random_model(serve, real_model, tmp_path):
    def start(family):
        write_family_model(tmp_path / "model", FAMILIES[family], real_model)
        return serve(tmp_path / "model")

    return start


@pytest.mark.heavy
def test_a_random_model_satisfies_each_schema(random_model):
    check_answers(random_model("qwen3"), range(300))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.heavy
def test_and_each_tool_in_each_notation(random_model, family):
    def fields_for(schema):
        function = {"name": "f", "parameters": schema, "strict": True}
        choice = {"type": "function", "function": {"name": "f"}}
        return {
            "tools": [{"function": function}],
            "tool_choice": choice,
            "reasoning_effort": "none",
        }

    def arguments(message):
        [call] = message["tool_calls"]
        return [call["function"]["arguments"]]

    check_replies(random_model(family), range(1000, 1080, 2), fields_for, arguments)


class Order(BaseModel):
    toppings: set[Literal["ham", "egg", "feta"]]
    price: Annotated[float, Field(multiple_of=0.01, ge=0, le=50)]


def test_pydantics_sets_and_decimal_steps_and_nullable_are_enforced(random_model):
    schema = Order.model_json_schema()
    schema["properties"]["note"] = {"type": "string", "enum": ["hot"], "nullable": True}
    schema["required"].append("note")
    request = chat(response_format=strictly(schema), reasoning_effort="none", max_tokens=200)
    reply = random_model("qwen3").post(CHAT, request | {"n": 24, "temperature": 1, "seed": 1})
    texts = [choice["message"]["content"] for choice in reply.json()["choices"]]
    orders = [json.loads(text, parse_float=Decimal) for text in texts]
    for text, order in zip(texts, orders, strict=True):
        assert len(Order.model_validate_json(text).toppings) == len(order["toppings"])
        assert order["price"] % Decimal("0.01") == 0
    assert {order["note"] for order in orders} == {"hot", None}
    assert max(len(order["toppings"]) for order in orders) > 1


@pytest.fixture(scope="module")
def real(serve_for_module, real_weights):
    return serve_for_module(real_weights)


@pytest.mark.parametrize("count", [12, pytest.param(240, marks=pytest.mark.full)])
def test_the_real_model_satisfies_each_schema(real, count):
    check_answers(real, range(count))


def test_json_object_and_a_completion(real):
    request = chat("Give Paris's country as JSON.", response_format={"type": "json_object"})
    choice = real.post(CHAT, request | {"max_tokens": 200}).json()["choices"][0]
    assert choice["finish_reason"] == "stop"
    assert isinstance(json.loads(choice["message"]["content"]), dict)

    cities = strictly({"enum": ["Rome", "Paris"]})
    request = {"prompt": "The capital of France is", "temperature": 0, "response_format": cities}
    assert real.post(COMPLETIONS, request).json()["choices"][0]["text"] == '"Paris"'


@pytest.mark.parametrize("fields", [{"max_tokens": 3}, {"stop": ["two"]}])
def test_json_that_is_cut_short_is_never_a_stop(real, fields):
    request = chat(response_format=strictly({"const": ["one", "two", "three"]}), **fields)
    assert real.post(CHAT, request).json()["choices"][0]["finish_reason"] == "length"


def test_a_strict_schema_is_enforced_or_refused(real):
    asked = strictly({"type": "integer", "not": {"const": 3}})
    assert "'not'" in error_of(real.post(CHAT, chat(response_format=asked)), 400, "invalid_value")
    asked["json_schema"]["strict"] = False
    assert real.post(CHAT, chat(response_format=asked)).headers["X-Unenforced-Keywords"] == "not"


def test_run_takes_a_schema(tenon, scripted, tmp_path):
    path = tmp_path / "é schema.json"
    path.write_text('\ufeff{"const":\r\n "ok"}', encoding="utf-8")
    for schema in (path, '{"const": "ok"}'):
        assert tenon("run", scripted(), "hi", "--json-schema", schema).stdout == '"ok"\n'
    cut = tenon("run", scripted(), "hi", "--json-object", "--max-tokens", 1, expect=1)
    assert "cut off" in cut.stderr
    assert "'if'" in tenon("run", scripted(), "hi", "--json-schema", '{"if": {}}', expect=2).stderr


@pytest.mark.parametrize("number", [2**64 + 1, -(2**63) - 1, 10**30, 10**40 + 7])
def test_a_constant_beyond_64_bits_is_exact(actors, number):
    properties = {"a": {"const": number}, "b": {"type": "integer", "enum": ["x", number]}}
    schema = {"type": "object", "properties": properties, "required": ["a", "b"]}
    actor = actors("no_tools")
    actor.will_say(json.dumps({"a": float(number), "b": float(number)}))
    request = chat(response_format=strictly(schema), temperature=0, max_tokens=300)
    message = actor.server.post(CHAT, request).json()["choices"][0]["message"]
    assert json.loads(message["content"], parse_float=str) == {"a": number, "b": number}
