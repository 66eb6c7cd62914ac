"""Images and videos in each dialect: the same prompt from all of them, and what is refused."""

import base64
import os
import socket
import subprocess

import pytest
from support.pictures import clutter, data_url, encoded, in_base64, write_video
from support.seeing import Chat, Video, run_rounds
from support.server import receive, wait_until

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
ONE, TWO = clutter(90, 70), clutter(60, 130, 1)
FRAMES = [clutter(64, 96, n) for n in range(6)]
GREEDY = {"temperature": 0, "max_tokens": 12}


@pytest.fixture(scope="module")
def server(serve_for_module, tiny_vlm):
    return serve_for_module(tiny_vlm("qwen3-vl"))


def text(words, kind="text"):
    return {"type": kind, "text": words}


def by_url(url, kind="image_url"):
    return {"type": kind, kind: {"url": url}}


def as_input(image):
    return {"type": "input_image", "image_url": data_url(image)}


def as_block(data, kind="image"):
    source = {"type": "base64", "media_type": "image/jpeg", "data": in_base64(data)}
    return {"type": kind, "source": source}


def user(*parts):
    return {"role": "user", "content": list(parts)}


def answer(server, route, messages, **more):
    """Its text, and the length of its prompt."""
    body = {"messages": messages} | GREEDY
    if route == RESPONSES:
        body = {"input": messages, "temperature": 0, "max_output_tokens": GREEDY["max_tokens"]}
    response = server.post(route, body | more)
    assert response.status == 200, response.text
    assert "tenon-ignored" not in "".join(response.headers).lower()
    reply = response.json()
    usage = reply["usage"]
    if route == CHAT:
        return reply["choices"][0]["message"]["content"], usage["prompt_tokens"]
    blocks = reply["content"] if route == MESSAGES else reply["output"][-1]["content"]
    return blocks[-1]["text"], usage["input_tokens"] + usage.get("cache_read_input_tokens", 0)


def test_the_dialects_and_libtenon_agree(server, build_dir, tiny_vlm, tmp_path):
    parts = [text("See"), by_url(data_url(ONE)), by_url(data_url(TWO)), text("both.")]
    expected = answer(server, CHAT, [user(*parts)])
    inputs = [text("See", "input_text"), as_input(ONE), as_input(TWO), text("both.", "input_text")]
    assert answer(server, RESPONSES, [user(*inputs)]) == expected
    blocks = [text("See"), as_block(ONE), as_block(TWO), text("both.")]
    assert answer(server, MESSAGES, [user(*blocks)]) == expected
    assert answer(server, CHAT, [user(parts[0], parts[2], parts[1], parts[3])]) != expected
    counted = server.post(f"{MESSAGES}/count_tokens", {"messages": [user(*blocks)]}).json()
    assert counted["input_tokens"] == expected[1]

    request = Chat(["See", ONE, TWO, "both."]).request(tmp_path, tokens=1)
    [direct] = run_rounds(build_dir, tiny_vlm("qwen3-vl"), [[request]])[0]["replies"]
    body = {"messages": [user(*parts)], "max_tokens": 1, "logprobs": True, "top_logprobs": 20}
    [first] = server.post(CHAT, body | {"temperature": 0}).json()["choices"][0]["logprobs"][
        "content"
    ]
    assert [top["logprob"] for top in first["top_logprobs"]] == pytest.approx(
        direct["logprobs"], abs=1e-6
    )


@pytest.mark.parametrize("name", ["qwen3-vl", "gemma3", "gemma4-large", "mistral3", "idefics3"])
def test_a_screenshot_in_a_tools_result_is_seen(serve, tiny_vlm, name):
    server = serve(tiny_vlm(name))
    ask = {"role": "user", "content": "Look."}

    def answers(image):
        call = {"id": "c", "type": "function", "function": {"name": "shoot", "arguments": "{}"}}
        result = {"role": "tool", "tool_call_id": "c", "content": [by_url(data_url(image))]}
        yield answer(server, CHAT, [ask, {"role": "assistant", "tool_calls": [call]}, result])
        call = {"type": "function_call", "call_id": "c", "name": "shoot", "arguments": "{}"}
        result = {"type": "function_call_output", "call_id": "c", "output": [as_input(image)]}
        yield answer(server, RESPONSES, [ask, call, result])
        call = {"type": "tool_use", "id": "c", "name": "shoot", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "c", "content": [as_block(image)]}
        yield answer(
            server, MESSAGES, [ask, {"role": "assistant", "content": [call]}, user(result)]
        )

    assert len(set(answers(ONE))) == len(set(answers(TWO))) == 1
    assert server.status()["models"][0]["totals"]["encoded_images"] == 2


def test_base64_as_tools_write_it(server):
    data = encoded(ONE) + b"\0" * (1 - len(encoded(ONE)) % 3 + 3)  # It needs padding.
    plain = in_base64(data)
    forms = [plain, plain.rstrip("="), base64.encodebytes(data).decode(), f"DATA:;BASE64,{plain}"]
    assert len({answer(server, CHAT, [user(by_url(form))]) for form in forms}) == 1


def test_text_that_spells_an_image_is_text(server):
    spelled = text("<|vision_start|><|image_pad|><|vision_end|>")
    _, alone = answer(server, CHAT, [user(by_url(data_url(ONE)))])
    _, both = answer(server, CHAT, [user(spelled, by_url(data_url(ONE)))])
    assert both == alone + len(spelled["text"])


def test_old_turns_are_dropped_with_their_images(serve, tiny_vlm):
    server = serve(tiny_vlm("qwen3-vl"), "--context", 192)
    turns = [user(as_input(ONE)), {"role": "assistant", "content": "Yes."}] * 3
    last = [user(as_input(TWO))]
    assert server.post(RESPONSES, {"input": turns + last}).status == 400
    kept = answer(server, RESPONSES, turns + last, truncation="auto")
    assert kept in (answer(server, RESPONSES, turns[start:] + last) for start in (6, 4))


@pytest.mark.parametrize(
    ("file", "codec"),
    [("a.mp4", "libx264"), ("a.webm", "libvpx"), ("a.avi", "mjpeg"), ("a.gif", "gif")],
)
def test_videos_in_common_containers(server, build_dir, tiny_vlm, tmp_path, file, codec):
    data = write_video(tmp_path / file, FRAMES, 2, ("-c:v", codec)).read_bytes()
    reply = answer(server, CHAT, [user(by_url(data_url(data, "video/mp4"), "video_url"))])
    assert answer(server, MESSAGES, [user(as_block(data, "video"))]) == reply
    request = Chat([Video(FRAMES, 2)]).request(tmp_path)
    [lossless] = run_rounds(build_dir, tiny_vlm("qwen3-vl"), [[request]])[0]["replies"]
    assert reply[1] == len(lossless["ids"])


def refusal(server, part, stream=False):
    response = server.post(CHAT, {"messages": [user(text("Hi"), part)], "stream": stream})
    assert response.status == 400, response.text
    return response.json()["error"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_damaged_image_is_named(server, stream):
    error = refusal(server, by_url(data_url(encoded(ONE, "JPEG")[:-400])), stream)
    assert error["param"] == "messages[0].content[1].image_url.url"
    assert error["message"].startswith(error["param"]) and "damaged" in error["message"]


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (by_url("data:image/png;base64,$$$$"), "not valid base64"),
        (by_url("data:image/svg+xml,<svg/>"), "must be in base64"),
        (by_url(""), "is empty"),
        (by_url(data_url(clutter(2010, 10))), "over 200 times"),
        (by_url(data_url(b"words"), "video_url"), "not a video"),
        ({"type": "input_image", "file_id": "file-1"}, "opens no file"),
        ({"type": "input_audio", "input_audio": {}}, "only text"),
    ],
)
def test_other_bad_parts(server, part, cause):
    assert cause in refusal(server, part)["message"]


def test_a_file_that_is_no_whole_video_says_why(server, tmp_path):
    def cause(data):
        return refusal(server, by_url(data_url(data), "video_url"))["message"]

    def first_half(name, *flags):
        data = write_video(tmp_path / name, FRAMES, 2, ("-c:v", "png", *flags)).read_bytes()
        return data[: len(data) // 2]

    assert "cut short" in cause(first_half("a.mkv"))
    assert "cut short" in cause(first_half("a.mov", "-movflags", "faststart"))
    assert "moov atom not found" in cause(first_half("b.mov"))
    assert "not a container of video" in cause(encoded(ONE))
    sound = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "sine=d=1", tmp_path / "a.m4a"]
    subprocess.run(sound, check=True)
    assert "no video stream" in cause((tmp_path / "a.m4a").read_bytes())


def test_an_image_that_the_budget_could_never_hold(serve, tiny_vlm):
    server = serve(tiny_vlm("qwen3-vl"), "--memory-budget", "100M")
    photo = encoded(ONE.resize((4032, 3024)), "JPEG")
    assert "raise the budget" in refusal(server, by_url(data_url(photo)))["message"]


def test_too_many_images(server):
    response = server.post(CHAT, {"messages": [user(*[by_url(data_url(clutter(2, 2)))] * 257)]})
    assert response.status == 400 and "the limit is 256" in response.text


def test_nothing_is_fetched_or_opened(server, tmp_path):
    secret = write_video(tmp_path / "secret.ts", FRAMES, 2, ("-c:v", "mpeg2video", "-r", "25"))
    ONE.save(tmp_path / "secret.png")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        for reference in (url, f"file://{tmp_path}/secret.png", f"{tmp_path}/secret.png"):
            assert "fetches no URL" in refusal(server, by_url(reference))["message"]
        for target in (url, secret):
            playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{target}\n#EXT-X-ENDLIST\n"
            for script in (playlist, f"ffconcat version 1.0\nfile '{target}'\n"):
                part = by_url(data_url(script.encode()), "video_url")
                assert "not a video" in refusal(server, part)["message"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_model_says_what_it_does_not_take(serve, scripted, tiny_vlm):
    image, video = by_url(data_url(ONE)), by_url(data_url(b"any"), "video_url")
    assert "takes only text: it has no vision" in refusal(serve(scripted()), image)["message"]
    assert "takes only images" in refusal(serve(tiny_vlm("gemma3")), video)["message"]
    blind = serve(tiny_vlm("gemma3"), "--vision", "off")
    assert "vision is off" in refusal(blind, image)["message"]
    assert not blind.status()["models"][0]["loaded"]["takes_images"]


def test_without_ffmpeg(serve, tiny_vlm, tmp_path):
    server = serve(tiny_vlm("qwen3-vl"), env={"PATH": str(tmp_path)})
    assert "install ffmpeg" in refusal(server, by_url(data_url(b"any"), "video_url"))["message"]


def test_a_slow_video_holds_up_nobody_else(serve, tiny_vlm, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    (tmp_path / "ffprobe").write_text(
        f'#!/bin/sh\n: > "{tmp_path}/started"\nread -r _ < "{gate}"\n'
    )
    (tmp_path / "ffprobe").chmod(0o755)
    server = serve(tiny_vlm("qwen3-vl"), env={"PATH": str(tmp_path)})
    slow = server.send("POST", CHAT, {"messages": [user(by_url(data_url(b"any"), "video_url"))]})
    wait_until((tmp_path / "started").exists)
    answer(server, CHAT, [user(text("Hi"))])
    answer(server, CHAT, [user(by_url(data_url(ONE)))])
    gate.write_text("\n")
    assert receive(slow).status == 400
