"""When the encoder loads, where it comes from, and what happens if it is wrong."""

import json
import shutil

import numpy as np
import pytest
from support.parity import assert_rounded_gate
from support.pictures import clutter, data_url, write_video
from support.seeing import Chat
from support.tiny_models import edited_copy

GREEDY = ["--temperature", 0, "--max-tokens", 8]


@pytest.fixture
def photo(tmp_path):
    clutter(80, 60).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


@pytest.fixture
def gguf(tenon, tiny_vlm, tmp_path):
    def write(name, type="F32"):
        (tmp_path / name).mkdir()
        tenon("quantize", tiny_vlm(name), tmp_path / name / "tiny.gguf", "--type", type)
        return tmp_path / name / "tiny.gguf", tmp_path / name / "mmproj-tiny.gguf"

    return write


def chat_with(server, *parts):
    content = [*parts, {"type": "text", "text": "Hi"}]
    body = {"messages": [{"role": "user", "content": content}], "max_tokens": 1}
    return server.post("/v1/chat/completions", body)


IMAGE = {"type": "image_url", "image_url": {"url": data_url(clutter(80, 60))}}


def test_text_pays_nothing_for_the_encoder(serve, tiny_vlm):
    def memory(server):
        return server.status()["models"][0]["loaded"]["encoder_bytes"]

    lazy, eager = (serve(tiny_vlm("gemma3"), "--vision", m) for m in ("lazy", "preload"))
    assert chat_with(lazy).status == 200
    assert 0 == memory(lazy) < memory(eager)
    assert chat_with(lazy, IMAGE).status == 200
    assert memory(lazy) == memory(eager)


@pytest.fixture
def poisoned(tiny_vlm, tmp_path):
    """Only running its encoder shows that it is broken."""

    def poison(tensors):
        [name] = [name for name in tensors if name.endswith("post_layernorm.bias")]
        return tensors | {name: np.full_like(tensors[name], np.nan)}

    return edited_copy(tiny_vlm("gemma3"), tmp_path / "poisoned", edit_tensors=poison)


def test_a_broken_encoder_fails_its_load(tenon, serve, poisoned):
    result = tenon("run", poisoned, "Hi", "--vision", "preload", expect=1)
    assert "vision encoder" in result.stderr and "not finite" in result.stderr
    server = serve(poisoned)
    refused = chat_with(server, IMAGE)
    assert refused.status >= 400 and "vision encoder" in refused.text
    assert chat_with(server).status == 200


def test_an_mmproj_file_is_found_or_named(tenon, tiny_vlm, gguf, photo, tmp_path):
    def ask(model, *flags, expect=0):
        return tenon("run", model, "Hi", "--image", photo, *GREEDY, *flags, expect=expect)

    model, mmproj = gguf("qwen3-vl")
    expected = ask(tiny_vlm("qwen3-vl")).stdout
    assert ask(model).stdout == expected
    moved = shutil.move(mmproj, tmp_path / "eyes.gguf")
    assert "--mmproj" in ask(model, expect=2).stderr
    assert ask(model, "--mmproj", moved).stdout == expected
    assert "mmproj-tiny.gguf" in ask(model, "--mmproj", gguf("gemma3")[1], expect=2).stderr
    assert "not a model" in tenon("run", moved, "Hi", expect=1).stderr


def test_a_quantized_encoder(see, tiny_vlm, gguf):
    chat = Chat([clutter(80, 60), "Hi"])
    model, _ = gguf("idefics3", "Q8_0")
    assert_rounded_gate(see(model, chat)["logits"], see(tiny_vlm("idefics3"), chat)["logits"])


def test_a_pin_covers_the_encoder(tenon, gguf, photo, tmp_path):
    model, mmproj = gguf("gemma3")
    tenon("pin", model, "--out", tmp_path / "pin")
    run = ["run", model, "Hi", "--image", photo, *GREEDY, "--require-pin", tmp_path / "pin"]
    tenon(*run)
    mmproj.write_bytes(mmproj.read_bytes()[:-40] + b"\1" * 40)
    assert "mmproj-tiny.gguf" in tenon(*run, expect=1).stderr


def test_a_folder_without_its_processor_still_chats(tenon, tiny_vlm, photo, tmp_path):
    folder = shutil.copytree(tiny_vlm("gemma3"), tmp_path / "model")
    (folder / "processor_config.json").unlink()
    tenon("run", folder, "Hi", *GREEDY)
    result = tenon("run", folder, "Hi", "--image", photo, expect=2)
    assert "photo.png is an image" in result.stderr and "preprocessor_config.json" in result.stderr


def test_a_processor_that_is_not_supported_is_named(tenon, tiny_vlm, photo, tmp_path):
    path = shutil.copytree(tiny_vlm("gemma3"), tmp_path / "model") / "processor_config.json"
    settings = json.loads(path.read_text())
    settings["image_processor"]["do_pan_and_scan"] = True
    path.write_text(json.dumps(settings))
    assert "pan and scan" in tenon("run", path.parent, "Hi", "--image", photo, expect=2).stderr


def test_the_command_line_keeps_the_order_of_its_files(tenon, tiny_vlm, photo, tmp_path):
    def ask(*flags, **options):
        return tenon("run", tiny_vlm("qwen3-vl"), "Hi", *GREEDY, *flags, **options)

    video = write_video(tmp_path / "clip.mov", [clutter(64, 64, n) for n in range(4)], 2)
    orders = [("--image", photo, "--video", video), ("--video", video, "--image", photo), ()]
    assert len({ask(*flags).stdout for flags in orders}) == 3
    assert "missing.png" in ask("--image", tmp_path / "missing.png", expect=1).stderr
    assert "clip.mov is a video file" in ask("--image", video, expect=2).stderr
    assert "--raw" in ask("--image", photo, "--raw", expect=2).stderr


def test_the_command_line_says_why_an_image_does_not_fit(tenon, tiny_vlm, photo):
    model = tiny_vlm("qwen3-vl")
    crowded = tenon("run", model, "Hi", "--image", photo, "--context", 64, expect=2)
    assert "lower --max-image-tokens" in crowded.stderr
    assert "give a PROMPT" in tenon("run", model, "--image", "-", expect=2).stderr


def test_inspect_and_estimate_know_of_the_encoder(tenon, gguf):
    def report(command):
        return json.loads(tenon(command, model, "--json").stdout)

    model, mmproj = gguf("gemma3")
    assert report("inspect")["vision_encoder"] == str(mmproj)
    assert report("estimate")["encoder_bytes"] >= mmproj.stat().st_size // 2
    mmproj.unlink()
    assert "no vision encoder" in report("inspect")["vision_error"]
    assert report("estimate")["encoder_bytes"] == 0
