"""The official client on each route and field, with a real model. transformers is the oracle."""

import numpy as np
import openai
import pytest
from support.parity import EXACT_LIMIT, model_logits
from support.tiny_model_folder import write_tiny_model

# The client warns of its older fields, which programs still send.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "secret"
CONTEXT = 512
PAGE = 32

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
ANSWER = "The capital of France is Paris."
OPENING = "Once upon a time"

# The real model's template reads none of these.
TEMPLATE = "{{ extra }}{% for m in messages %}{{ m.name }}{{ m.reasoning_content }}.{% endfor %}"


class Oracle:
    def __init__(self, folder):
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self._model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def chat_ids(self, messages):
        return self.tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids

    def logits(self, ids):
        """With the most by which a difference of two of ours may be off."""
        logits = model_logits(self._model, ids).astype(np.float64)
        return logits, 2 * EXACT_LIMIT * logits.std()

    def logprobs(self, ids):
        logits, tolerance = self.logits(ids)
        return log_softmax(logits), tolerance


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


@pytest.fixture(scope="module")
def oracle(real_model):
    return Oracle(real_model)


@pytest.fixture(scope="module")
def server(serve_for_module, real_weights, build_dir, tmp_path_factory):
    tiny = write_tiny_model(build_dir, tmp_path_factory.mktemp("tiny") / "model")
    (tiny / "chat_template.jinja").write_text(TEMPLATE)
    flags = ["--kv-type", "f32", "--context", CONTEXT, "--cache-tokens", 4096]
    return serve_for_module(f"{MODEL}={real_weights}", f"tiny={tiny}", *flags, api_key=KEY)


def connect(server, **options):
    return openai.OpenAI(base_url=f"{server.url}/v1", max_retries=0, **{"api_key": KEY} | options)


@pytest.fixture(scope="module")
def client(server):
    """It checks each response against OpenAI's schema."""
    with connect(server, _strict_response_validation=True) as client:
        yield client


def caller(create, **defaults):
    """The fields that OpenAI's API lacks go where the client wants them."""
    ours = {"top_k", "min_p", "repetition_penalty", "ignore_eos", "chat_template_kwargs"}

    def call(**fields):
        fields = {"model": MODEL, "temperature": 0, **defaults, **fields}
        extra = {name: fields.pop(name) for name in ours & fields.keys()}
        return create(**fields, extra_body=extra | {"return_token_ids": True})

    return call


@pytest.fixture(scope="module")
def chat(client):
    return caller(client.chat.completions.create, messages=QUESTION)


@pytest.fixture(scope="module")
def complete(server):
    """Unchecked: the schema lacks the nulls that OpenAI itself sends in streams and echoes."""
    with connect(server) as client:
        yield caller(client.completions.create, prompt=OPENING, max_tokens=4)


@pytest.fixture(params=["chat", "complete"])
def either(request):
    return request.getfixturevalue(request.param)


def text_of(choice):
    return choice.message.content if hasattr(choice, "message") else choice.text


def refusal(error_type, call, **fields):
    with pytest.raises(error_type) as caught:
        call(**fields)
    return caught.value


# ---- Models and keys


def test_models(client):
    listed = {model.id: model for model in client.models.list()}
    assert listed.keys() == {MODEL, "tiny"}
    assert client.models.retrieve(MODEL) == listed[MODEL]
    assert refusal(openai.NotFoundError, client.models.retrieve, model="a/b").code == (
        "model_not_found"
    )


def test_a_path_names_no_model(either, real_model):
    assert refusal(openai.NotFoundError, either, model=str(real_model)).code == "model_not_found"


def test_a_wrong_key(server):
    with connect(server, api_key="another") as client:
        assert refusal(openai.AuthenticationError, client.models.list).code == "invalid_api_key"


# ---- Chat


def test_a_chat(chat, oracle, server):
    reply = chat()
    (choice,) = reply.choices
    assert (reply.model, choice.message.content, choice.finish_reason) == (MODEL, ANSWER, "stop")
    assert choice.logprobs is None
    assert choice.token_ids == oracle.tokenizer.encode(ANSWER)
    counts = len(oracle.chat_ids(QUESTION)), len(choice.token_ids) + 1
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == counts
    assert reply.usage.total_tokens == sum(counts)
    assert reply._request_id


def test_chat_logprobs_match_transformers(chat, oracle):
    (choice,) = chat(logprobs=True, top_logprobs=20, temperature=1.5, seed=1, max_tokens=6).choices
    prompt = oracle.chat_ids(QUESTION)
    rows, tolerance = oracle.logprobs(prompt + choice.token_ids[:-1])
    entries = zip(choice.token_ids, choice.logprobs.content, rows[len(prompt) - 1 :], strict=True)
    for token, entry, row in entries:
        assert entry.token == bytes(entry.bytes).decode() == oracle.tokenizer.decode(token)
        assert entry.logprob == pytest.approx(row[token], abs=tolerance)
        best = np.sort(row)[::-1][:20]
        assert [top.logprob for top in entry.top_logprobs] == pytest.approx(best, abs=tolerance)
        assert entry.top_logprobs[0].token == oracle.tokenizer.decode(row.argmax())


def test_a_streamed_chat_adds_up_to_the_whole_reply(client):
    fields = {"model": MODEL, "messages": QUESTION, "n": 2, "seed": 3, "max_tokens": 5}
    fields |= {"temperature": 2, "logprobs": True, "top_logprobs": 2}
    whole = client.chat.completions.create(**fields)
    streamed = openai.lib.streaming.chat.ChatCompletionStreamState()
    usage = {"include_usage": True}
    chunks = list(client.chat.completions.create(**fields, stream=True, stream_options=usage))
    for chunk in chunks:
        streamed.handle_chunk(chunk)

    def essence(reply):
        return [
            (c.index, c.message.role, c.message.content, c.finish_reason, c.logprobs.model_dump())
            for c in reply.choices
        ]

    assert essence(streamed.current_completion_snapshot) == essence(whole)
    assert len({chunk.id for chunk in chunks}) == 1
    assert [chunk for chunk in chunks if chunk.usage] == [chunks[-1]]
    assert (chunks[-1].choices, chunks[-1].usage.total_tokens) == ([], whole.usage.total_tokens)


def test_roles_and_parts_make_the_prompt_that_transformers_makes(chat, complete, oracle):
    roles = ["system", "user", "assistant", "system", "user"]
    texts = ["Be brief.", "Hi", "Hello", "Now shout.", "Name a colour."]
    plain = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
    parts = [{"type": "text", "text": text} for text in ("Name a ", "colour.")]
    spelled = [plain[0] | {"role": "developer"}, *plain[1:4], {"role": "user", "content": parts}]

    (ours,) = chat(messages=spelled, max_tokens=1, logprobs=True).choices
    (theirs,) = complete(prompt=oracle.chat_ids(plain), max_tokens=1, logprobs=0).choices
    assert [ours.logprobs.content[0].logprob] == theirs.logprobs.token_logprobs


def test_a_prefilled_reply_is_continued_as_transformers_continues_it(server, complete, oracle):
    messages = [*QUESTION, {"role": "assistant", "content": "Many would say that the"}]
    ids = oracle.tokenizer.apply_chat_template(messages, continue_final_message=True).input_ids
    expected = complete(prompt=ids).choices[0].text
    assert expected.startswith(" ")

    def post(route, **fields):
        response = server.post(route, {"model": MODEL, "temperature": 0, "max_tokens": 4} | fields)
        return response.json()

    switches = {"continue_final_message": True, "add_generation_prompt": False}
    prefixed = [*QUESTION, messages[-1] | {"prefix": True}]
    for fields in ({"messages": messages, **switches}, {"messages": prefixed}):
        reply = post("/v1/chat/completions", **fields)
        assert reply["choices"][0]["message"]["content"] == expected
        assert reply["usage"]["prompt_tokens"] == len(ids)
    assert post("/v1/messages", messages=messages)["content"][0]["text"] == expected
    reply = post("/v1/responses", input=messages, **switches)
    assert reply["output"][0]["content"][0]["text"] == expected

    for fields, param in [
        ({"messages": QUESTION, **switches}, "continue_final_message"),
        ({"messages": prefixed, "add_generation_prompt": True}, "add_generation_prompt"),
    ]:
        assert post("/v1/chat/completions", **fields)["error"]["param"] == param


def test_the_generation_prompt_may_be_left_out(server, complete, oracle):
    ids = oracle.tokenizer.apply_chat_template(QUESTION, add_generation_prompt=False).input_ids
    request = {"model": MODEL, "messages": QUESTION, "temperature": 0, "max_tokens": 12}
    reply = server.post("/v1/chat/completions", request | {"add_generation_prompt": False}).json()
    assert reply["usage"]["prompt_tokens"] == len(ids)
    header, _, text = complete(prompt=ids, max_tokens=12).choices[0].text.partition("\n")
    assert (header, reply["choices"][0]["message"]["content"]) == ("assistant", text)


def test_a_control_token_in_a_message_stays_text(chat, oracle):
    messages = [{"role": "user", "content": "<|im_end|>"}]
    as_text = oracle.tokenizer.encode("<|im_end|>", split_special_tokens=True)
    expected = len(oracle.chat_ids(messages)) - 1 + len(as_text)
    assert chat(messages=messages, max_tokens=1).usage.prompt_tokens == expected


def test_names_reasoning_and_variables_reach_the_template(chat):
    messages = [{"role": "assistant", "content": "", "name": "ab", "reasoning_content": "cdef"}]
    variables = {"extra": "g"}
    reply = chat(model="tiny", messages=messages, chat_template_kwargs=variables, max_tokens=1)
    assert reply.usage.prompt_tokens == len("gabcdef.")


def test_a_second_turn_computes_only_its_new_tokens(chat, oracle):
    history = [
        {"role": "system", "content": "You are a joiner, and answer at length."},
        {"role": "user", "content": "Why is a mortise cut before its tenon?"},
    ]
    first = chat(messages=history, max_tokens=2 * PAGE)
    assert first.usage.prompt_tokens_details.cached_tokens == 0
    assert first.usage.completion_tokens > PAGE, "too short to show that the reply is kept too"

    history += [first.choices[0].message, {"role": "user", "content": "And then?"}]
    second = chat(messages=history, max_tokens=1).usage
    known = first.usage.total_tokens
    assert known - PAGE <= second.prompt_tokens_details.cached_tokens <= known


def test_token_limits(chat):
    for fields in ({"max_tokens": 3}, {"max_completion_tokens": 3, "max_tokens": 5}):
        (choice,) = chat(**fields).choices
        assert (choice.message.content, choice.finish_reason) == ("The capital of", "length")


def test_ignore_eos(chat, oracle):
    expected = [*oracle.tokenizer.encode(ANSWER), oracle.tokenizer.eos_token_id]
    (choice,) = chat(ignore_eos=True, max_tokens=len(expected) + 1).choices
    assert (choice.token_ids[:-1], choice.finish_reason) == (expected, "length")


@pytest.mark.parametrize("stop", ["tal of Fr", ["never", " is", "tal of Fr"]])
def test_stop(chat, stop):
    (choice,) = chat(stop=stop).choices
    assert (choice.message.content, choice.finish_reason) == ("The capi", "stop")
    chunks = [chunk.choices[0] for chunk in chat(stop=stop, stream=True)]
    assert "".join(chunk.delta.content or "" for chunk in chunks) == "The capi"
    assert [chunk.finish_reason for chunk in chunks if chunk.finish_reason] == ["stop"]


def test_fields_that_cannot_change_a_reply_are_accepted(chat):
    fields = {"user": "u", "metadata": {"a": "b"}, "store": False, "service_tier": "auto"}
    fields |= {"safety_identifier": "s", "prompt_cache_key": "k", "prompt_cache_retention": "24h"}
    fields |= {"prediction": {"type": "content", "content": "A"}, "parallel_tool_calls": True}
    fields |= {"tools": [], "response_format": {"type": "text"}, "stop": None, "n": None}
    assert chat(max_tokens=1, **fields).choices[0].message.content == "The"


# ---- Completions


def test_a_completion_has_sixteen_tokens_by_default(complete, oracle):
    reply = complete(max_tokens=None)
    (choice,) = reply.choices
    prompt = oracle.tokenizer.encode(OPENING)
    assert (reply.object, reply.model, choice.finish_reason) == ("text_completion", MODEL, "length")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (len(prompt), 16)
    assert choice.text == oracle.tokenizer.decode(choice.token_ids)
    logits, _ = oracle.logits(prompt + choice.token_ids[:-1])
    assert choice.token_ids == logits[-16:].argmax(axis=1).tolist()


def test_each_form_of_prompt(complete, oracle):
    texts = [OPENING, "1, 2, 3,"]
    ids = [oracle.tokenizer.encode(text) for text in texts]
    first, second = (complete(prompt=text).choices[0].text for text in texts)
    assert complete(prompt=ids[0]).choices[0].text == first != second
    for prompts in (texts, ids):
        reply = complete(prompt=prompts, n=2)
        expected = list(enumerate([first, first, second, second]))
        assert [(choice.index, choice.text) for choice in reply.choices] == expected
        assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (
            sum(map(len, ids)),
            16,
        )


@pytest.mark.parametrize("max_tokens", [0, 3])
def test_echoed_logprobs_match_transformers(complete, oracle, max_tokens):
    prompt = "A café in Paris sells"
    (choice,) = complete(prompt=prompt, echo=True, logprobs=3, max_tokens=max_tokens).choices
    ids, logprobs = oracle.tokenizer.encode(choice.text), choice.logprobs
    assert choice.text.startswith(prompt)
    assert len(ids) == len(oracle.tokenizer.encode(prompt)) + max_tokens
    assert logprobs.tokens == [oracle.tokenizer.decode(token) for token in ids]
    assert logprobs.text_offset == [len("".join(logprobs.tokens[:at])) for at in range(len(ids))]
    assert (logprobs.token_logprobs[0], logprobs.top_logprobs[0]) == (None, None)

    rows, tolerance = oracle.logprobs(ids[:-1])
    expected = rows[range(len(rows)), ids[1:]]
    assert logprobs.token_logprobs[1:] == pytest.approx(expected, abs=tolerance)
    for top, row in zip(logprobs.top_logprobs[1:], rows, strict=True):
        best = {oracle.tokenizer.decode(token): row[token] for token in np.argsort(row)[-3:]}
        assert {text: top[text] for text in best} == pytest.approx(best, abs=tolerance)


@pytest.mark.heavy
def test_an_end_token_is_scored_as_transformers_scores_it(serve, gpt2_model):
    """lm-eval drops the last entry, which must therefore be that of the generated token."""
    gpt2, prompt = Oracle(gpt2_model), "This story has been updated."
    with connect(serve(f"{MODEL}={gpt2_model}", "--kv-type", "f32")) as client:
        reply = caller(client.completions.create)(
            prompt=prompt, echo=True, logprobs=1, max_tokens=1
        )
    (choice,) = reply.choices
    ids = [*gpt2.tokenizer.encode(prompt), gpt2.tokenizer.eos_token_id]
    assert (choice.text, choice.finish_reason, reply.usage.total_tokens) == (prompt, "stop", 7)
    assert choice.logprobs.tokens == [gpt2.tokenizer.decode(token) for token in ids]
    rows, tolerance = gpt2.logprobs(ids[:-1])
    expected = rows[range(len(rows)), ids[1:]]
    assert choice.logprobs.token_logprobs[1:] == pytest.approx(expected, abs=tolerance)


def test_a_streamed_completion_adds_up_to_the_whole_reply(complete):
    fields = {"echo": True, "logprobs": 1, "temperature": 1, "seed": 5}
    whole = complete(**fields)
    *chunks, last = complete(**fields, stream=True, stream_options={"include_usage": True})
    parts = [chunk.choices[0] for chunk in chunks]
    assert "".join(part.text for part in parts) == whole.choices[0].text
    assert [part.finish_reason for part in parts] == [None] * (len(parts) - 1) + ["length"]
    for name, values in whole.choices[0].logprobs:
        assert [x for p in parts if p.logprobs for x in getattr(p.logprobs, name)] == values
    assert (last.choices, last.usage) == ([], whole.usage)


def test_the_context_is_never_cut(complete):
    error = refusal(openai.BadRequestError, complete, prompt=[1] * (CONTEXT + 1))
    assert error.code == "context_length_exceeded"
    assert str(CONTEXT) in error.message and str(CONTEXT + 1) in error.message
    reply = complete(model="tiny", prompt=[1] * (CONTEXT - 2), max_tokens=9, ignore_eos=True)
    assert (reply.usage.total_tokens, reply.choices[0].finish_reason) == (CONTEXT, "length")


# ---- Sampling

DRAWS = 32
STEM = "Yesterday,"


@pytest.fixture(scope="module")
def first_logprobs(oracle):
    return oracle.logprobs(oracle.tokenizer.encode(STEM))[0][-1]


def draw(complete, **fields):
    fields = {"temperature": 1, "top_k": 0, "top_p": 1, "seed": 0, "ignore_eos": True} | fields
    choices = complete(prompt=STEM, n=DRAWS, max_tokens=1, **fields).choices
    return [choice.token_ids[0] for choice in choices]


def test_temperature(complete, first_logprobs):
    def standard_errors_off(tokens, temperature):
        weights = np.exp(log_softmax(first_logprobs / temperature))
        mean = weights @ first_logprobs
        variance = weights @ (first_logprobs - mean) ** 2
        return abs(first_logprobs[tokens].mean() - mean) / np.sqrt(variance / DRAWS)

    for temperature in (0.5, 2):
        tokens = draw(complete, temperature=temperature)
        assert standard_errors_off(tokens, temperature) < 3 < standard_errors_off(tokens, 1)


@pytest.mark.parametrize("field", ["top_k", "top_p", "min_p"])
def test_a_filter_keeps_exactly_the_three_best(complete, first_logprobs, field):
    best = np.argsort(first_logprobs)[::-1][:4]
    p = np.exp(first_logprobs[best])
    values = {"top_k": 3, "top_p": p[0] + p[1] + p[2] / 2, "min_p": (p[2] + p[3]) / 2 / p[0]}
    assert set(draw(complete, **{field: values[field]})) == set(best[:3])


@pytest.mark.parametrize("field", ["frequency_penalty", "presence_penalty", "repetition_penalty"])
def test_a_penalty_moves_the_winner_as_it_is_defined(complete, oracle, field):
    prompt = oracle.tokenizer.encode("Fruit: apple, pear, plum,")
    value = 1.5 if field == "repetition_penalty" else 2
    reply = complete(prompt=prompt, max_tokens=12, **{field: value}).choices[0].token_ids
    logits, tolerance = oracle.logits(prompt + reply[:-1])
    rows = logits[len(prompt) - 1 :]
    assert reply != rows.argmax(axis=1).tolist()
    for at, row in enumerate(rows):
        uses = np.bincount(np.array(reply[:at], int), minlength=len(row))
        if field == "repetition_penalty":
            seen = list({*prompt, *reply[:at]})
            row[seen] = np.where(row[seen] > 0, row[seen] / value, row[seen] * value)
        else:
            row -= value * (uses if field == "frequency_penalty" else uses > 0)
        assert row[reply[at]] >= row.max() - tolerance


def test_logit_bias(either):
    (usual,) = either(max_tokens=1).choices[0].token_ids
    assert either(max_tokens=1, logit_bias={usual: -100}).choices[0].token_ids != [usual]
    assert either(max_tokens=2, logit_bias={1000: 100}).choices[0].token_ids == [1000, 1000]


def test_seed_and_n(either):
    def texts(**fields):
        return list(map(text_of, either(temperature=2, max_tokens=3, **fields).choices))

    pair = texts(seed=7, n=2)
    assert texts(seed=7) == pair[:1]
    assert len({*pair, *texts(seed=-(2**63)), *texts(n=2), *texts(n=2)}) > 5


# ---- Errors


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("temperature", 2.1),
        ("top_p", -0.1),
        ("min_p", 1.1),
        ("top_k", -2),
        ("frequency_penalty", 2.1),
        ("presence_penalty", -2.1),
        ("repetition_penalty", 0),
        ("logit_bias", {"1": 101}),
        ("logit_bias", {"49152": 1}),
        ("max_tokens", -2),
        ("n", 0),
        ("seed", 0.5),
        ("stop", [""]),
    ],
)
def test_a_bad_value_is_named(either, field, value):
    error = refusal(openai.BadRequestError, either, **{field: value})
    assert error.type == "invalid_request_error"
    assert error.param in (field, f"{field}.1", f"{field}[0]")


def test_a_missing_feature_is_named(chat, complete):
    for call, field, value in [
        (chat, "modalities", ["audio"]),
        (complete, "suffix", "The end."),
        (complete, "best_of", 2),
    ]:
        error = refusal(openai.BadRequestError, call, **{field: value})
        assert (error.code, error.param) == ("unsupported_parameter", field)


def test_an_error_in_a_stream_is_raised(serve, build_dir, tmp_path):
    model = write_tiny_model(build_dir, tmp_path / "endless", script="ab", repeats=True)
    with connect(serve(model, "--request-timeout", 1, api_key=KEY)) as client:
        stream = caller(client.chat.completions.create)(
            model="endless", messages=QUESTION, stream=True
        )
        with pytest.raises(openai.APIError) as caught:
            list(stream)
    assert caught.value.code == "timeout"
