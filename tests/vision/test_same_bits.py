"""A chat with images has one answer, however it was computed."""

import json

import pytest
from support.parity import assert_same_bits
from support.pictures import clutter
from support.seeing import Chat, Video, run_rounds

FAMILIES = ["qwen3-vl", "qwen3.5", "gemma3", "gemma4-large", "mistral3", "idefics3"]
SMALL = {"max_image_tokens": 64}
FIRST, SECOND = clutter(233, 101), clutter(233, 101, 1)
CHAT = Chat(["See ", FIRST, clutter(97, 215, 2), "and compare."], ["Done."], [SECOND, "And this?"])
OTHERS = [Chat([SECOND, "x" * 9]), Chat(["Only text. " * 7]), Chat(["y" * 30, FIRST, FIRST, "z"])]
REPLY_TOKENS = 120


def answer_of(reply):
    """Logprobs are printed with all their bits."""
    return reply["tokens"], reply["logprobs"]


@pytest.fixture(scope="module")
def cpu_plugins(tenon):
    """Those that this CPU runs."""
    plugins = json.loads(tenon("plugin", "list", "--json").stdout)
    return [plugin["name"] for plugin in plugins if plugin["group"] == "cpu" and plugin["usable"]]


@pytest.mark.parametrize("name", FAMILIES)
def test_any_chunks_threads_and_cpu_plugin(see, tiny_vlm, cpu_plugins, name):
    expected = see(tiny_vlm(name), CHAT, threads=1, **SMALL)["logits"]
    settings = [{"step_rows": rows, "threads": 1 + rows % 3} for rows in (1, 7, 50, 129)]
    for setting in settings + [{"backends.prefer": plugin} for plugin in cpu_plugins]:
        actual = see(tiny_vlm(name), CHAT, **setting, **SMALL)["logits"]
        assert_same_bits(actual, expected, str(setting))


@pytest.mark.parametrize("name", FAMILIES)
def test_alone_batched_cached_and_preempted(build_dir, tiny_vlm, tmp_path, name):
    requests = [chat.request(tmp_path, tokens=REPLY_TOKENS) for chat in [CHAT, *OTHERS]]

    def run(rounds, **settings):
        return run_rounds(build_dir, tiny_vlm(name), rounds, **SMALL, **settings)

    alone = [run([[request]])[0]["replies"][0] for request in requests]
    expected = [answer_of(reply) for reply in alone]
    batched, cached = run([requests, requests], step_rows=37)
    assert [answer_of(reply) for reply in batched["replies"]] == expected
    assert [answer_of(reply) for reply in cached["replies"]] == expected
    assert cached["replies"][0]["cached_tokens"] > 0
    assert batched["encoded_images"] == cached["encoded_images"] == 3

    room = (len(alone[0]["ids"]) + REPLY_TOKENS + 63) // 64 * 64
    [crowded] = run([requests[::-1] + requests], context=room, cache_tokens=room)
    assert crowded["preemptions"] > 0
    assert [answer_of(reply) for reply in crowded["replies"]] == expected[::-1] + expected


@pytest.mark.parametrize("name", ["qwen3-vl", "gemma3"])
def test_two_images_of_one_size_share_no_pages(build_dir, tiny_vlm, tmp_path, name):
    nearly = FIRST.copy()
    nearly.paste("black", (200, 80, 233, 101))
    first, other, again = (
        Chat([image, question * 40]).request(tmp_path)
        for image, question in [(FIRST, "a"), (nearly, "a"), (FIRST, "b")]
    )
    rounds = run_rounds(build_dir, tiny_vlm(name), [[first], [other], [again]])
    one, two, three = (round["replies"][0] for round in rounds)
    assert one["ids"] == two["ids"] and answer_of(one) != answer_of(two)
    assert two["cached_tokens"] == 0 and three["cached_tokens"] > 0
    assert [round["encoded_images"] for round in rounds] == [1, 2, 2]


def test_a_video_in_chunks(see, tiny_vlm):
    chat = Chat([Video([clutter(70, 64, n) for n in range(9)], 3), FIRST, "What happens?"])
    whole, chunked = (see(tiny_vlm("qwen3-vl"), chat, step_rows=n)["logits"] for n in (512, 3))
    assert_same_bits(chunked, whole, "chunks of 3")
