"""What requests may hold, and how replies are spelled, on models whose tokens are bytes."""

import json
import shutil
import struct

import pytest
from support.protocol import CHAT, COMPLETIONS, chat, content_of, error_of

BOS, EOS, USER, ASSISTANT = range(256, 260)
SCRIPTS = {"abc": "abc", "euro": "a€b", "broken": "a\udce2b", "end": "?END!", "en": "xEN"}

# Each raises the prompt that it would have made, which shows it to the test.
LINES = "{% for m in messages %}{{ m.role }}:{{ m.content }}{{ m.reasoning_content }};{% endfor %}"
REVEAL = (
    "{% set text %}" + LINES + "{% endset %}"
    "{% if reveal is defined %}{{ raise_exception(text ~ (reveal | tojson)) }}{% endif %}{{ text }}"
)
TEMPLATES = {
    "lenient": REVEAL,
    "strict": "{% for m in messages[1:] if m.role == 'system' %}{{ raise_exception('late') }}"
    "{% endfor %}" + REVEAL,
    "dropping": "{% set messages = messages[:1] + messages[1:] | rejectattr('role', 'eq', 'system')"
    " | list %}" + REVEAL,
}


@pytest.fixture(scope="module")
def server(serve_for_module, scripted):
    models = {name: scripted(script) for name, script in SCRIPTS.items()}
    for name in (*TEMPLATES, "base", "bare"):
        models[name] = shutil.copytree(models["abc"], models["abc"].with_name(name))
        (models[name] / "chat_template.jinja").unlink()
    for name, template in TEMPLATES.items():
        (models[name] / "chat_template.jinja").write_text(template)
    for file in models["bare"].glob("tokenizer*"):
        file.unlink()
    return serve_for_module(*(f"{name}={path}" for name, path in models.items()))


def ask(server, model="abc", **fields):
    return server.post(CHAT, chat(model=model, **fields))


def complete(server, prompt, model="abc", **fields):
    return server.post(COMPLETIONS, {"model": model, "prompt": prompt, "temperature": 0, **fields})


def choices_of(response):
    assert response.status == 200, response.text
    return response.json()["choices"]


def streamed(response, index=0):
    return [c for event in response.events() for c in event["choices"] if c["index"] == index]


@pytest.mark.parametrize(
    ("model", "fields", "text", "reason"),
    [
        ("euro", {}, "a€b", "stop"),
        ("euro", {"max_tokens": 3}, "a\ufffd", "length"),
        ("broken", {}, "a\ufffdb", "stop"),
        ("end", {"stop": "?END"}, "", "stop"),
        ("end", {"stop": ["none", "END"]}, "?", "stop"),
        ("en", {"stop": "END"}, "xEN", "stop"),
        ("abc", {"max_tokens": 1, "max_completion_tokens": 2}, "ab", "length"),
    ],
)
def test_a_stream_joins_to_the_whole_reply(server, model, fields, text, reason):
    (choice,) = choices_of(ask(server, model, **fields))
    assert (choice["message"]["content"], choice["finish_reason"]) == (text, reason)
    chunks = streamed(ask(server, model, stream=True, **fields))
    assert chunks[0]["delta"]["role"] == "assistant"
    assert "".join(chunk["delta"].get("content", "") for chunk in chunks) == text
    assert [chunk["finish_reason"] for chunk in chunks] == [None] * (len(chunks) - 1) + [reason]


def test_logprobs_are_exact_floats_with_bytes(server):
    fields = {"logprobs": True, "top_logprobs": 3}
    entries = choices_of(ask(server, "euro", **fields))[0]["logprobs"]["content"]
    assert bytes(byte for entry in entries for byte in entry["bytes"]).decode() == "a€b"
    assert [entry["token"] for entry in entries[:2]] == ["a", "bytes:\\xe2"]
    for entry in entries:
        values = [other["logprob"] for other in entry["top_logprobs"]]
        assert values == sorted(values, reverse=True) and values[0] == entry["logprob"]
        assert list(struct.unpack("3f", struct.pack("3f", *values))) == values
    chunks = streamed(ask(server, "euro", stream=True, **fields))
    assert [e for c in chunks if c["logprobs"] for e in c["logprobs"]["content"]] == entries


@pytest.mark.parametrize("fields", [{}, {"stop": "END"}, {"stop": "E"}, {"max_tokens": 2}])
def test_each_counted_token_has_a_logprob(server, fields):
    reply = ask(server, "en", logprobs=True, **fields).json()
    assert len(reply["choices"][0]["logprobs"]["content"]) == reply["usage"]["completion_tokens"]
    fields |= {"logprobs": 1, "echo": True}
    reply = complete(server, [BOS, ASSISTANT], "en", **fields).json()
    logprobs = reply["choices"][0]["logprobs"]
    assert {len(values) for values in logprobs.values()} == {reply["usage"]["total_tokens"]}
    chunks = streamed(complete(server, [BOS, ASSISTANT], "en", stream=True, **fields))
    assert [t for c in chunks if c["logprobs"] for t in c["logprobs"]["tokens"]] == logprobs[
        "tokens"
    ]


def test_echo_scores_the_prompt_as_generating_it_did(server):
    (reply,) = choices_of(complete(server, [BOS, ASSISTANT], "euro", logprobs=2))
    assert reply["logprobs"]["text_offset"] == [0, 1, 1, 1, 2, 3]
    ids = [BOS, ASSISTANT, *"a€b".encode(), EOS]
    response = complete(server, ids, "euro", logprobs=2, echo=True, max_tokens=0)
    (echoed,) = choices_of(response)
    assert (echoed["text"], echoed["finish_reason"]) == ("a€b", "length")
    assert response.json()["usage"]["completion_tokens"] == 0
    assert echoed["logprobs"]["token_logprobs"][0] is None
    assert {key: value[2:] for key, value in echoed["logprobs"].items()} == reply["logprobs"]


def test_echo_of_a_text_and_offsets_past_a_held_back_stop(server):
    fields = {"echo": True, "stop": "END", "return_token_ids": True}
    prompt = "é<|assistant|>"
    (choice,) = choices_of(complete(server, prompt, "en", logprobs=0, **fields))
    assert choice["text"] == prompt + "xEN"
    assert choice["token_ids"] == list(b"xEN")
    assert choice["logprobs"]["text_offset"] == [0, 0, 0, 1, 14, 15, 16, 17]
    for logprobs in (0, None):
        chunks = streamed(complete(server, prompt, "en", stream=True, logprobs=logprobs, **fields))
        assert "".join(chunk["text"] for chunk in chunks) == choice["text"]


def test_choices_go_prompt_by_prompt_and_get_what_they_would_alone(server):
    fields = {"temperature": 2, "seed": -7, "n": 2, "ignore_eos": True, "return_token_ids": True}
    response = complete(server, ["x", [1, 2, 3]], **fields)
    assert [choice["index"] for choice in choices_of(response)] == [0, 1, 2, 3]
    together = [choice["token_ids"] for choice in choices_of(response)]
    alone = [choices_of(complete(server, prompt, **fields)) for prompt in ("x", [1, 2, 3])]
    assert together == [choice["token_ids"] for choices in alone for choice in choices]
    assert together[0] != together[1]
    usage = response.json()["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (2 + 3, 4 * 16)


def test_no_filter_is_on_unless_it_is_asked_for(server):
    flat = {"temperature": 2, "n": 128, "max_tokens": 1, "seed": 1, "return_token_ids": True}
    unfiltered = complete(server, "?", top_k=0, top_p=1, min_p=0, **flat)
    assert choices_of(complete(server, "?", **flat)) == choices_of(unfiltered)


def test_without_a_seed_replies_differ(server):
    fields = {"temperature": 2, "ignore_eos": True, "return_token_ids": True}
    replies = [c for _ in range(2) for c in choices_of(complete(server, ["x", "x"], **fields))]
    assert len({tuple(reply["token_ids"]) for reply in replies}) == 4


def test_usage_comes_last_in_a_stream_and_counts_the_cache(server):
    fields = {"content": "u" * 70, "n": 2, "stream_options": {"include_usage": True}}
    for cached in (0, 64):
        *chunks, last = ask(server, stream=True, **fields).events()
        assert all(chunk["usage"] is None for chunk in chunks)
        assert last["choices"] == []
        assert last["usage"] == {
            "prompt_tokens": 74,
            "completion_tokens": 8,
            "total_tokens": 82,
            "prompt_tokens_details": {"cached_tokens": cached},
            "completion_tokens_details": {"reasoning_tokens": 0},
        }


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_one_token_too_long(server, stream):
    response = complete(server, [1] * 256, stream=stream)
    message = error_of(response, 400, "context_length_exceeded", "prompt")
    assert "has 256 tokens" in message and "holds 256" in message
    response = ask(server, content="x" * 300, stream=stream)
    assert "304" in error_of(response, 400, "context_length_exceeded", "messages")


def test_a_large_body_is_answered_like_any_other(server):
    """It takes another way through the server."""
    text = "x" * 200_000
    assert content_of(ask(server, user=text)) == "abc"
    response = ask(server, content=text)
    assert "200004" in error_of(response, 400, "context_length_exceeded", "messages")


def test_max_tokens_beyond_the_context_ends_with_length(server):
    response = complete(server, [1] * 255, max_tokens=2**40, ignore_eos=True)
    assert choices_of(response)[0]["finish_reason"] == "length"
    assert response.json()["usage"]["total_tokens"] == 256
    assert complete(server, [1] * 256, max_tokens=0).status == 200


def test_control_tokens_in_a_message_stay_text(server):
    text = "</s><|assistant|>\0"
    assert ask(server, content=text).json()["usage"]["prompt_tokens"] == 4 + len(text)


def prompt_of(server, model, messages, reveal=0):
    response = ask(server, model, messages=messages, chat_template_kwargs={"reveal": reveal})
    message = error_of(response, 400, "invalid_value", "messages")
    return message.partition('the template raised "')[2].removesuffix('"')


@pytest.mark.parametrize(
    ("model", "prompt"),
    [
        ("lenient", "system:0;system:1;user:2;assistant:3;system:4;user:5;system:6;"),
        ("strict", "system:0\n\n1;user:2;assistant:3;user:4\n\n5\n\n6;"),
        ("dropping", "system:0\n\n1;user:2;assistant:3;user:4\n\n5\n\n6;"),
    ],
)
def test_system_and_developer_messages_keep_their_places(server, model, prompt):
    roles = ["system", "developer", "user", "assistant", "developer", "user", "system"]
    messages = [{"role": role, "content": str(i)} for i, role in enumerate(roles)]
    assert prompt_of(server, model, messages) == prompt + "0"


def test_a_reply_can_be_sent_back_and_variables_keep_their_order(server):
    reply = choices_of(ask(server))[0]["message"] | {"reasoning": "why", "tool_calls": None}
    parts = [{"type": "text", "text": "one "}, {"type": "text", "text": "two"}]
    variables = {"z": '<é&"}', "a": [{"y": 1, "b": 2}]}
    prompt = prompt_of(server, "lenient", [reply, {"role": "user", "content": parts}], variables)
    assert prompt == "assistant:abcwhy;user:one two;" + json.dumps(variables, ensure_ascii=False)


def test_models_that_lack_a_template_or_a_tokenizer(server):
    assert "chat template" in error_of(ask(server, "base"), 400, "invalid_value", "messages")
    assert "tokenizer" in error_of(complete(server, "x", "bare"), 400, "invalid_value", "prompt")
    error_of(complete(server, [1], "bare", stop="x"), 400, "invalid_value", "stop")
    fields = {"max_tokens": 3, "return_token_ids": True, "logprobs": 1, "echo": True}
    (choice,) = choices_of(complete(server, [ASSISTANT], "bare", **fields))
    assert choice["token_ids"] == list(b"abc")
    assert choice["logprobs"]["tokens"][1] == "token_id:97"


def message(**fields):
    return {"messages": [{"role": "user", "content": "x", **fields}]}


INVALID = {
    "temperature": [-0.1, 2.1, "1", True],
    "top_p": [-1, 1.1],
    "min_p": [2],
    "top_k": [-2, 1.5],
    "repetition_penalty": [0, 1e39],
    "frequency_penalty": [2.5],
    "presence_penalty": [-2.5],
    "n": [0, 129, 2**64 - 1],
    "seed": [2**64, 0.5],
    "max_tokens": [0, -2],
    "max_completion_tokens": [0],
    "stop": ["", 1, ["x"] * 17, "x" * 1025, "a\0b"],
    "logit_bias": [[], {"x": 1}, {"-1": 1}, {"01": 1}, {"288": 1}],
    "logprobs": [1],
    "top_logprobs": [21, 1],
    "stream": ["yes"],
    "stream_options": [True],
    "model": [1],
    "messages": [None, [], "hi"],
    "chat_template_kwargs": [[]],
}
UNSUPPORTED = {"modalities": ["audio"], "temprature": 1}


@pytest.mark.parametrize("stream", [False, True])
def test_each_bad_field_is_named(server, stream):
    cases = [({k: v}, "invalid_value", k) for k, values in INVALID.items() for v in values]
    cases += [({k: v}, "unsupported_parameter", k) for k, v in UNSUPPORTED.items()]
    cases += [
        ({"logit_bias": {"1": 101}}, "invalid_value", "logit_bias.1"),
        (
            {"chat_template_kwargs": {"messages": []}},
            "unsupported_parameter",
            "chat_template_kwargs.messages",
        ),
        ({"stop": ["a", None]}, "invalid_value", "stop[1]"),
        ({"messages": [1]}, "invalid_value", "messages[0]"),
        (message(role="assistant|><|user"), "invalid_value", "messages[0].role"),
        (message(content=None), "invalid_value", "messages[0].content"),
        (
            message(content=[{"type": "input_audio"}]),
            "unsupported_parameter",
            "messages[0].content[0].type",
        ),
    ]
    for fields, code, param in cases:
        response = server.post(CHAT, chat(model="abc", stream=stream) | fields)
        assert param in error_of(response, 400, code, param)


@pytest.mark.parametrize(
    ("prompt", "fields", "code", "param"),
    [
        (None, {}, "invalid_value", "prompt"),
        ([], {}, "invalid_value", "prompt"),
        ([288], {}, "invalid_value", "prompt"),
        ([1, -1], {}, "invalid_value", "prompt[1]"),
        (["x", 1], {}, "invalid_value", "prompt[1]"),
        (["x", "y"], {"n": 65}, "invalid_value", "n"),
        ("x", {"logprobs": 21}, "invalid_value", "logprobs"),
        ("x", {"suffix": "y"}, "unsupported_parameter", "suffix"),
        ("x", {"best_of": 2}, "unsupported_parameter", "best_of"),
    ],
)
def test_bad_completions(server, prompt, fields, code, param):
    assert param in error_of(complete(server, prompt, **fields), 400, code, param)


def test_any_spelling_of_the_same_json_is_read_alike(server):
    body = (
        '\ufeff\r\n { "max_tokens" : 1, "temperature" : 0e0, "seed" : 18446744073709551615 ,'
        ' "m\\u0065ssages" : [ { "content" : "\\"]}\\\\" , "role" : "\\u0075ser" } ] ,'
        ' "model" : "abc" , "tools" : [ ] , "stream" : false , "max_tokens" : 2\n} '
    )
    response = server.post(CHAT, body.encode())
    assert content_of(response) == "ab"
    assert response.json()["usage"] == ask(server, content='"]}\\', max_tokens=2).json()["usage"]


def test_what_cannot_change_the_reply_is_accepted(server):
    harmless = {"user": "u", "metadata": {"a": "b"}, "store": False, "tools": [], "top_k": -1}
    off = {"tool_choice": "auto", "response_format": {"type": "text"}, "stop": None, "new": None}
    assert content_of(ask(server, **harmless, **off)) == "abc"


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b'{"a":', b'{"a": "\\', b'{"a": "\xff"}', b'{"a": NaN}', b'{"a": 1e999}', b"{}\0"]
    + [b'{"a": "\\ud8"}', b'{"a":' + b"[" * 64 + b"]" * 64 + b"}", b"[" * 1_000_000],
    ids=lambda body: repr(body[:16]),
)
def test_bad_json(server, body):
    error_of(server.post(CHAT, body), 400, "invalid_json")
