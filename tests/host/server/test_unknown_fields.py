"""The rule for unknown fields, on every route and at every level, and other servers' fields."""

import copy
import json
import typing

import pytest
from anthropic.types.beta import message_create_params
from openai.types import completion_create_params
from openai.types.chat import completion_create_params as chat_params
from openai.types.responses import input_token_count_params, response_create_params
from support.protocol import CHAT, COMPLETIONS, json_log

MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
HI = [{"role": "user", "content": "hi"}]
BODIES = {
    CHAT: {"messages": HI},
    COMPLETIONS: {"prompt": "<|assistant|>"},
    RESPONSES: {"input": "hi"},
    MESSAGES: {"messages": HI, "max_tokens": 99},
}
CHATS = [CHAT, RESPONSES, MESSAGES]


@pytest.fixture(scope="module")
def server(serve_for_module, scripted):
    return serve_for_module(scripted("abcdef"), "--context", 2048, "--log-format", "json")


def post(server, route, **fields):
    return server.post(route, BODIES[route] | {"temperature": 0} | fields)


def text_of(response):
    assert response.status == 200, response.text
    body = response.json()
    if "choices" in body:
        (choice,) = body["choices"]
        return choice["text"] if "text" in choice else choice["message"]["content"]
    return (body["output"][-1] if "output" in body else body)["content"][-1]["text"]


def ignored(response):
    assert response.status == 200, response.text
    return set(filter(None, response.headers.get("X-Ignored-Fields", "").split(", ")))


def refusal(response):
    assert response.status in (400, 422), response.text
    body = response.json()
    return body.get("detail") or body["error"]["message"]


# ---- The rule

PART = {"type": "text", "text": "a"}
FUNCTION = {"name": "now", "description": "a"}
RICH = {
    CHAT: {
        "messages": [
            {"role": "user", "content": [PART]},
            {
                "role": "assistant",
                "tool_calls": [{"id": "1", "function": {"name": "now", "arguments": "{}"}}],
            },
            {"role": "tool", "tool_call_id": "1", "content": "a"},
        ],
        "tools": [{"type": "function", "function": FUNCTION}],
        "tool_choice": {"type": "function", "function": {"name": "now"}},
        "response_format": {"type": "json_schema", "json_schema": {"schema": {}, "strict": True}},
        "stream_options": {"include_usage": True},
        "options": {"temperature": 0},
        "max_tokens": 1,
    },
    COMPLETIONS: {"prompt": "a", "max_tokens": 1},
    RESPONSES: {
        "input": [
            {"role": "user", "content": [PART]},
            {"type": "function_call", "call_id": "1", "name": "now", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": "a"},
        ],
        "tools": [{"type": "namespace", "name": "n", "tools": [{"type": "function", **FUNCTION}]}],
        "text": {"format": {"type": "text"}},
        "reasoning": {"effort": "low"},
        "max_output_tokens": 1,
    },
    MESSAGES: {
        "system": [PART],
        "messages": [
            {"role": "user", "content": [PART]},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "1", "name": "now", "input": {}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1"}]},
        ],
        "tools": [FUNCTION],
        "tool_choice": {"type": "auto"},
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "low"},
        "max_tokens": 1,
    },
    "/v1/systemone": {"state": "a", "questions": {"q": {"type": "noul", "instructions": "So?"}}},
}
RICH[f"{MESSAGES}/count_tokens"] = RICH[MESSAGES]
RICH[f"{RESPONSES}/input_tokens"] = RICH[RESPONSES]


def objects_of(value, path=""):
    """Each object that has fields, with the start of their names. An empty one is data."""
    if isinstance(value, list):
        for item in value:
            yield from objects_of(item, f"{path}[]")
    elif isinstance(value, dict) and value:
        prefix = f"{path}." if path else ""
        if path != "questions":
            yield value, prefix
        for key, member in list(value.items()):
            yield from objects_of(member, prefix + key)


def variants_of(route):
    """For each object of the rich request: a copy of the request, that object in it, its path."""
    for index, _ in enumerate(objects_of(RICH[route])):
        body = json.loads(json.dumps(RICH[route]))
        yield body, *list(objects_of(body))[index]


@pytest.mark.parametrize("route", RICH)
def test_an_unknown_field_is_named_at_every_level(server, route):
    assert ignored(server.post(route, RICH[route])) == set()
    for body, place, prefix in variants_of(route):
        place["from_a_later_client"] = {"a": 1}
        assert ignored(server.post(route, body)) == {prefix + "from_a_later_client"}


@pytest.mark.parametrize("route", RICH)
def test_a_misspelling_is_refused_at_every_level(server, route):
    for body, place, _ in variants_of(route):
        for key in [key for key in place if len(key) > 3]:
            wrong = key[0] + key[2] + key[1] + key[3:] if key[1] != key[2] else key + "s"
            place[wrong] = copy.deepcopy(place[key])
            assert f"did you mean {key}?" in refusal(server.post(route, body)), wrong
            del place[wrong]


@pytest.mark.parametrize("route", BODIES)
@pytest.mark.parametrize(
    ("wrong", "right"),
    [("temprature", "temperature"), ("maxTokens", "max_tokens"), ("topP", "top_p")],
)
def test_a_near_miss_suggests_the_field(server, route, wrong, right):
    message = refusal(post(server, route, **{wrong: 1}))
    assert wrong in message and f"did you mean {right}?" in message


@pytest.mark.parametrize("route", BODIES)
def test_a_refused_field_is_never_suggested(server, route):
    for fields in ({"max_length": 5}, {"options": {"max_length": 5}}):
        message = refusal(post(server, route, **fields))
        assert "max_length is not supported. Use max_tokens" in message
    assert ignored(post(server, route, bin_length=5)) == {"bin_length"}
    assert "typicalP is not supported" in refusal(post(server, route, typicalP=0.5))


def test_a_name_in_its_own_right_is_no_misspelling(server):
    response = post(server, CHAT, models=["a"], mode="chat", messages=[HI[0] | {"context": {}}])
    assert ignored(response) == {"models", "mode", "messages[].context"}


def test_a_misspelling_of_a_required_field_or_of_a_tools_type(server):
    assert "did you mean messages?" in refusal(server.post(CHAT, {"mesages": HI}))
    tools = [{"type": "functon", "function": FUNCTION}]
    assert "did you mean function?" in refusal(post(server, CHAT, tools=tools))


@pytest.mark.parametrize("route", BODIES)
@pytest.mark.parametrize("stream", [False, True])
def test_harmless_fields_are_named_in_the_header_and_once_in_the_log(server, route, stream):
    fields = {"cache_prompt": True, "keep_alive": "5m", "verbosity": "low", "id_slot": 0}
    fields |= {"n_keep": 4, "min_keep": 0, "mirostat_tau": 5, "priority": 0, "request_id": "a"}
    assert ignored(post(server, route, stream=stream, user="u", unset=None, **fields)) == set(
        fields
    )
    logged = [entry["field"] for entry in json_log(server, "ignored_field")]
    assert [logged.count(name) for name in fields] == [1] * len(fields)


def test_names_cannot_break_or_flood_the_header(server):
    assert ignored(post(server, CHAT, **{"a\r\nb, é": 1})) == {"a%0D%0Ab%2C%20%C3%A9"}
    response = post(server, CHAT, **{f"unheard_of_{i}": 1 for i in range(1000)})
    assert "..." in ignored(response) and len(response.headers["X-Ignored-Fields"]) < 2100
    fields = {f"unheard_of_{i}": 1 for i in range(1025)}
    assert "over 1024" in refusal(post(server, CHAT, **fields))


def test_embeddings_follow_the_rule(serve, embedding_model):
    server = serve(embedding_model)

    def embed(**fields):
        return server.post("/v1/embeddings", {"input": "a", **fields})

    assert ignored(embed(keep_alive="5m")) == {"keep_alive"}
    assert "did you mean dimensions?" in refusal(embed(dimension=8))
    assert "normalize is not supported" in refusal(embed(normalize=False))


# Each with a value that changes the answer, and with that which its own server has by default.
UNSUPPORTED = {
    "mirostat": (2, 0),
    "typical_p": (0.9, 1.0),
    "dry_multiplier": (0.8, 0.0),
    "xtc_probability": (0.5, 0),
    "top_n_sigma": (1, -1),
    "min_tokens": (5, 0),
    "grammar": ('root ::= "a"', ""),
    "guided_choice": (["a"], None),
    "stop_token_ids": ([1], []),
    "use_beam_search": (True, False),
    "skip_special_tokens": (False, True),
    "chat_template": ("a", None),
    "documents": ([{"text": "a"}], None),
    "previous_response_id": ("resp_1", None),
}


@pytest.mark.parametrize("route", BODIES)
def test_what_would_change_the_answer_is_refused_unless_it_is_off(server, route):
    for name, (value, _) in UNSUPPORTED.items():
        assert f"{name} is not supported" in refusal(post(server, route, **{name: value}))
    off = {name: value for name, (_, value) in UNSUPPORTED.items()}
    assert text_of(post(server, route, **off)) == "abcdef"
    assert "options.mirostat" in refusal(post(server, route, options={"mirostat": 1}))
    assert "repeat_last_n" in refusal(post(server, route, repeat_penalty=1.1, repeat_last_n=64))


def test_text_in_another_dialects_field_is_never_dropped(server):
    assert "system" in refusal(post(server, CHAT, system="Be brief."))
    assert "messages" in refusal(post(server, RESPONSES, messages=HI))
    assert "images" in refusal(post(server, CHAT, messages=[HI[0] | {"images": ["AAAA"]}]))


@pytest.mark.parametrize(
    ("route", "params"),
    [
        (CHAT, chat_params.CompletionCreateParamsStreaming),
        (COMPLETIONS, completion_create_params.CompletionCreateParamsStreaming),
        (RESPONSES, response_create_params.ResponseCreateParamsStreaming),
        (f"{RESPONSES}/input_tokens", input_token_count_params.InputTokenCountParams),
        (MESSAGES, message_create_params.MessageCreateParamsStreaming),
    ],
)
def test_no_field_of_an_official_client_is_taken_for_a_misspelling(server, route, params):
    for name in typing.get_type_hints(params):
        assert "did you mean" not in server.post(route, RICH[route] | {name: {}}).text, name


# ---- Fields that are honoured


@pytest.mark.parametrize("route", BODIES)
def test_limits_and_stops_under_each_name(server, route):
    assert text_of(post(server, route, max_tokens=-1)) == "abcdef"
    assert text_of(post(server, route, max_tokens=2)) == "ab"
    for name in ("n_predict", "max_new_tokens", "max_completion_tokens", "max_output_tokens"):
        assert text_of(post(server, route, **{name: 3})) == "abc", name
    for fields in ({"stop": "d"}, {"stop_sequences": ["d"]}, {"options": {"stop": ["d"]}}):
        assert text_of(post(server, route, **fields)) == "abc", fields


def test_minus_one_lifts_the_default_limit_of_a_completion(serve, scripted):
    server = serve(scripted("ab", repeats=True), "--context", 256)
    assert post(server, COMPLETIONS, max_tokens=-1).json()["usage"]["total_tokens"] == 256
    for fields in ({"options": {"num_predict": -2}}, {"n_predict": -2}):
        assert post(server, COMPLETIONS, **fields).json()["usage"]["total_tokens"] == 256
    assert "max_tokens" in refusal(post(server, COMPLETIONS, max_tokens=-2))


@pytest.mark.parametrize("route", BODIES)
def test_sampling_under_each_name(server, route):
    def sample(**fields):
        flat = {"temperature": 2, "seed": 1, "max_tokens": 40, "ignore_eos": True}
        return text_of(post(server, route, **flat | fields))

    penalized = sample(repetition_penalty=0.01)
    assert sample(repeat_penalty=0.01, repeat_last_n=-1) == penalized != sample()
    assert sample(options={"repeat_penalty": 0.01}) == penalized
    assert sample(repeat_penalty=0.01, repeat_last_n=0) == sample()
    assert sample(repeat_penalty=0.01, do_sample=False) == sample(
        repeat_penalty=0.01, temperature=0
    )


@pytest.mark.parametrize("route", BODIES)
def test_a_schema_under_each_name(server, route):
    schema = {"const": 7}
    for name in ("json_schema", "guided_json", "format"):
        assert text_of(post(server, route, **{name: schema})).strip() == "7", name
    assert text_of(post(server, route, structured_outputs={"json": schema})).strip() == "7"
    assert text_of(post(server, route, format="json", max_tokens=9)).lstrip().startswith("{")


@pytest.mark.parametrize("route", CHATS)
@pytest.mark.parametrize(
    ("on", "off"),
    [
        ({"enable_thinking": True}, {"enable_thinking": False}),
        ({"think": True}, {"think": False}),
        ({"think": "high"}, {"reasoning": {"enabled": False}}),
        ({"reasoning": {"effort": "low"}}, {"reasoning_effort": "none"}),
        ({"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}}),
    ],
)
def test_each_switch_for_reasoning(actors, route, on, off):
    actor = actors("qwen3")

    def reasons(fields):
        actor.will_reply("Pondering.", answer="Yes")
        response = post(actor.server, route, **fields, max_tokens=20)
        assert ignored(response) == set()
        kinds = ('"reasoning_content"', '"reasoning_text"', '"type":"thinking"')
        return any(kind in response.text for kind in kinds)

    assert reasons(on) and not reasons(off)


@pytest.mark.parametrize("route", BODIES)
def test_a_float_without_a_fraction_is_an_integer(server, route):
    key = "max_output_tokens" if route == RESPONSES else "max_tokens"
    assert text_of(post(server, route, **{key: 2.0}, seed=-7.0)) == "ab"
    for wrong in (2.5, -2.0, 1e300, "2"):
        response = post(server, route, **{key: wrong})
        assert response.status == 400 and f"{key} must be an integer" in response.text
