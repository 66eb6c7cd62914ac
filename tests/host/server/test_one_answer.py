"""Under load, a request gets the tokens and logprob bits that it gets alone on a cold server."""

import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.observing import Metrics, exact_replies, wait_until_idle
from support.server import Server, receive, wait_until
from support.tiny_model_folder import write_tiny_model
from support.tiny_models import NEWER_STATES, add_byte_tokenizer, make_tiny

CONTEXT = 256
SMALL_CACHE = ("--cache-tokens", CONTEXT)
LARGE_CACHE = ("--cache-tokens", 16 * CONTEXT)
KV_TYPES = ["f16", "f32", "q8", "q4"]
EVICTION = ("--kv-window", 40, "--kv-first", 4)

PROSE = (
    "A joiner cuts the mortise first, since a tenon is easier to trim than a hole is to shrink. "
    "She marks both from the same face of the timber, saws on the waste side of each line, and "
    "pares the cheeks with a wide chisel. The joint should close under the weight of a hand. If it "
    "needs a mallet it will split the post, and if it falls together no glue will save it. Pegs "
    "of riven oak, driven through holes that do not quite meet, then pull the shoulders tight for "
    "as long as the roof is kept on. Barns that were framed in this way still stand after six "
    "hundred winters, though every board and tile on them has been replaced more than once. The "
    "frames were cut in a yard, numbered, carted to the site in pieces, and raised in a day."
)


@dataclass(frozen=True)
class Subject:
    """A model, and what makes prompts and replies of a useful length for it."""

    build_dir: Path
    folder: Path
    characters_per_token: int
    reply_tokens: int

    def prose(self, tokens, skip=0):
        return PROSE[skip:][: tokens * self.characters_per_token]

    def serve(self, *flags):
        return Server(self.build_dir, self.folder, "--threads", 1, "--context", CONTEXT, *flags)

    def alone(self, request, *flags):
        with self.serve(*LARGE_CACHE, *flags) as server:
            replies = exact_replies(server.post(*request))
        body = request[1]
        assert [len(reply) for reply in replies] == [body["max_tokens"]] * body.get("n", 1)
        return replies


def completion(prompt, **fields):
    exact = {"ignore_eos": True, "return_token_ids": True, "logprobs": 2}
    return "/v1/completions", {"prompt": prompt, **exact, **fields}


def chat(text, **fields):
    exact = {"ignore_eos": True, "return_token_ids": True, "logprobs": True, "top_logprobs": 2}
    messages = [{"role": "user", "content": text}]
    return "/v1/chat/completions", {"messages": messages, **exact, **fields}


def mixed_requests(subject):
    """Prompts that share pages, parts of a page or nothing. Two are the same."""
    lengths = [70, 70, 64, 75, 33, 90, 5, 41]
    sampling = [
        {"temperature": 0},
        {"temperature": 1, "n": 3},
        {"temperature": 0.7, "top_p": 0.9, "frequency_penalty": 0.5},
        {"temperature": 1.2, "top_k": 20, "repetition_penalty": 1.3},
        {"temperature": 1, "min_p": 0.05, "n": 2},
    ]
    return [
        (chat if index < 8 else completion)(
            subject.prose(lengths[index % 8], skip=index if index % 8 > 5 else 0),
            max_tokens=subject.reply_tokens - index,
            stream=index % 3 != 0,
            seed=index,
            **sampling[index % 5],
        )
        for index in range(16)
    ]


def endless(request):
    """So many replies to the same prompt that its client always leaves before their end."""
    route, body = request
    return route, body | {"n": 128, "max_tokens": 120, "stream": True}


def leave_after(connection, events):
    response = connection.getresponse()
    assert response.status == 200
    while events:
        line = response.readline()
        assert line, "the stream ended"
        events -= line.startswith(b"data: ")
    connection.close()


def send_at_once(server, requests):
    """The server is paused meanwhile, or a tiny model would finish each before the next came."""
    server.process.send_signal(signal.SIGSTOP)
    try:
        return [server.send("POST", *request) for request in requests]
    finally:
        server.process.send_signal(signal.SIGCONT)


def wait_for_leavers(server, count):
    wait_until(lambda: Metrics(server).by("status", "tenon_requests_total").get("499") == count)
    wait_until_idle(server)


def check_under_load(subject, flags):
    # After every fourth request comes one with the same prompt, whose client leaves early.
    requests = mixed_requests(subject)
    plan = []
    for index, request in enumerate(requests):
        plan.append((request, None))
        if index % 4 == 1:
            plan.append((endless(request), 15 * index - 15))

    def finish(connection, leave_at):
        return receive(connection) if leave_at is None else leave_after(connection, leave_at)

    with subject.serve(*SMALL_CACHE, *flags) as server, ThreadPoolExecutor(len(plan)) as pool:
        sent, leave_ats = zip(*plan, strict=True)
        responses = list(filter(None, pool.map(finish, send_at_once(server, sent), leave_ats)))
        wait_for_leavers(server, len(plan) - len(requests))
        metrics = Metrics(server)

    assert metrics.total("tenon_preemptions_total") > 0
    assert metrics.total("tenon_cached_tokens_total") > 0
    for request, response in zip(requests, responses, strict=True):
        assert exact_replies(response) == subject.alone(request, *flags), request


@pytest.fixture(scope="module")
def tiny(build_dir, tmp_path_factory):
    folder = write_tiny_model(build_dir, tmp_path_factory.mktemp("tiny") / "model")
    return Subject(build_dir, folder, characters_per_token=1, reply_tokens=120)


@pytest.fixture(params=[(), EVICTION], ids=["whole", "evicting"])
def eviction(request):
    return request.param


@pytest.mark.parametrize("kv_type", KV_TYPES)
def test_sixteen_at_once(tiny, kv_type, eviction):
    check_under_load(tiny, ("--kv-type", kv_type, *eviction))


@pytest.mark.parametrize("model_type", ["lfm3", "granitemoehybrid", *NEWER_STATES])
def test_sixteen_at_once_with_other_kinds_of_state(build_dir, tmp_path, model_type):
    folder = add_byte_tokenizer(make_tiny(tmp_path, model_type, eos_token_id=257))
    (folder / "chat_template.jinja").write_text("<s>{{ messages[0].content }}:")
    check_under_load(Subject(build_dir, folder, characters_per_token=1, reply_tokens=120), ())


@pytest.mark.full
@pytest.mark.parametrize(
    "flags",
    [*(("--kv-type", kv_type) for kv_type in KV_TYPES), ("--kv-type", "q8", *EVICTION)],
    ids=[*KV_TYPES, "q8-evicting"],
)
def test_sixteen_at_once_on_the_real_model(build_dir, real_model, flags):
    check_under_load(Subject(build_dir, real_model, characters_per_token=3, reply_tokens=32), flags)


def test_the_bits_tell_caches_and_prompts_apart(tiny):
    """Otherwise the comparisons above would prove little."""
    prompt = tiny.prose(100)
    request = completion(prompt, max_tokens=4, temperature=0)
    replies = [tiny.alone(request, "--kv-type", kv_type) for kv_type in KV_TYPES]
    replies.append(tiny.alone(request, *EVICTION))
    replies.append(tiny.alone(completion("B" + prompt[1:], max_tokens=4, temperature=0)))
    assert len(set(map(str, replies))) == len(replies)


@pytest.mark.parametrize("shared", [0, 70], ids=["unrelated", "same start"])
def test_an_aborted_request_leaves_no_trace(tiny, eviction, shared):
    """Its replies fill the cache, and so push out the pages of the request before it."""
    request = completion(tiny.prose(110), max_tokens=60, temperature=1, seed=1)
    aborted = endless(completion(tiny.prose(shared) + tiny.prose(40, skip=300), seed=2))
    with tiny.serve(*SMALL_CACHE, *eviction) as server:
        before = exact_replies(server.post(*request))
        leave_after(server.send("POST", *aborted), events=300)
        wait_for_leavers(server, 1)
        after = server.post(*request)
    assert after.json()["usage"]["prompt_tokens_details"]["cached_tokens"] < 96
    assert before == exact_replies(after) == tiny.alone(request, *eviction)


@pytest.mark.parametrize("prompt_tokens", [10, 200], ids=["long replies", "long prompts"])
def test_four_that_fit_only_one_at_a_time_all_finish(tiny, prompt_tokens):
    reply_tokens = CONTEXT - prompt_tokens - 1  # BOS takes one place.
    requests = [
        completion(tiny.prose(prompt_tokens, skip), max_tokens=reply_tokens, seed=skip)
        for skip in range(4)
    ]
    with tiny.serve(*SMALL_CACHE) as server:
        replies = [exact_replies(receive(each)) for each in send_at_once(server, requests)]
    assert replies == [tiny.alone(request) for request in requests]
