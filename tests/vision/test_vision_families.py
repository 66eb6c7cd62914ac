"""Each family sees as it does in transformers, from a folder and from GGUF."""

import functools
import json

import pytest
from support.converter import convert_tiny
from support.parity import assert_default_gate, assert_exact_gate
from support.pictures import clutter
from support.seeing import Chat, Video, generate_with_transformers, load_with_transformers
from support.tiny_models import edited_copy
from support.tiny_vlms import VLMS, WITH_VIDEO

REPLY_TOKENS = 6
CHATS = {
    # Larger than the encoder takes, smaller than one token, and two that touch.
    "images": Chat(
        [clutter(333, 201), clutter(97, 415, 1), "Compare them."],
        ["They differ."],
        [clutter(13, 7, 2), "And this?"],
    ),
    "video": Chat([Video([clutter(107, 75, n) for n in range(37)], 10), "What happens?"]),
}
CASES = [(name, "images") for name in VLMS] + [(name, "video") for name in WITH_VIDEO]
cases = pytest.mark.parametrize(("name", "chat"), CASES)


@pytest.fixture(scope="module")
def matches(see, tiny_vlm):
    @functools.cache
    def expect(name, chat):
        model, processor = load_with_transformers(tiny_vlm(name))
        assert type(processor.image_processor).__name__ == VLMS[name].image_processor
        assert processor.image_processor.backend == "torchvision"
        inputs = CHATS[chat].inputs(processor)
        return inputs["input_ids"][0].tolist(), *generate_with_transformers(
            model, inputs, REPLY_TOKENS
        )

    def check(model, name, chat, kv_type="f32"):
        ids, logits, tokens = expect(name, chat)
        ours = see(model, CHATS[chat], REPLY_TOKENS, kv_type=kv_type)
        assert len(ours["ids"]) == len(ids)
        if chat == "images":  # A video's placeholders are those of an image.
            assert ours["ids"] == ids
        if kv_type == "f16":
            return assert_default_gate(ours["logits"], logits)
        assert_exact_gate(ours["logits"], logits)
        assert ours["tokens"] == tokens

    return check


@cases
def test_a_folder(matches, tiny_vlm, name, chat):
    matches(tiny_vlm(name), name, chat)


@pytest.mark.parametrize("name", VLMS)
def test_default_settings(matches, tiny_vlm, name):
    matches(tiny_vlm(name), name, "images", kv_type="f16")


@cases
def test_the_files_that_quantize_writes(matches, tenon, tiny_vlm, tmp_path, name, chat):
    result = tenon("quantize", tiny_vlm(name), tmp_path / "tiny.gguf", "--type", "F32")
    assert "mmproj-tiny.gguf, its vision encoder" in result.stderr
    matches(tmp_path / "tiny.gguf", name, chat)


def test_gemma4_gives_an_image_the_embeddings_of_its_padding_token(see, tenon, tiny_vlm, tmp_path):
    text = json.loads((tiny_vlm("gemma4-small") / "config.json").read_text())["text_config"]
    folder = edited_copy(
        tiny_vlm("gemma4-small"), tmp_path / "hf", text_config=text | {"pad_token_id": 77}
    )
    tenon("quantize", folder, tmp_path / "tiny.gguf", "--type", "F32")
    chat = Chat([clutter(50, 40), "And?"])
    model, processor = load_with_transformers(folder)
    expected, _ = generate_with_transformers(model, chat.inputs(processor), 1)
    for path in (folder, tmp_path / "tiny.gguf"):
        assert_exact_gate(see(path, chat, kv_type="f32")["logits"], expected)


# transformers has since changed how it saves these.
AS_PUBLISHED = {
    "gemma3": lambda tensors: {
        k.replace("vision_tower.", "vision_tower.vision_model."): v for k, v in tensors.items()
    },
    "qwen3-vl-moe": lambda tensors: {
        k: v.transpose(0, 2, 1).copy() if ".experts." in k else v for k, v in tensors.items()
    },
}


@pytest.mark.parametrize("name", AS_PUBLISHED)
def test_a_folder_as_it_was_published(matches, tiny_vlm, tmp_path, name):
    folder = edited_copy(tiny_vlm(name), tmp_path / name, edit_tensors=AS_PUBLISHED[name])
    matches(folder, name, "images")


@pytest.fixture(scope="module")
def converted(llama_cpp_source, tiny_vlm, tmp_path_factory):
    root = tmp_path_factory.mktemp("converted")
    files = {}
    for name in VLMS:
        folder = edited_copy(tiny_vlm(name), root / name, edit_tensors=AS_PUBLISHED.get(name))
        has_no_draft_layer = ["--no-mtp"] if name.startswith("qwen3.5") else []
        files[folder / "tiny.gguf"] = [folder, *has_no_draft_layer]
        files[folder / "mmproj-tiny.gguf"] = [folder, "--mmproj"]
    convert_tiny(llama_cpp_source, files)
    return root


@pytest.mark.full
@cases
def test_the_files_that_llama_cpp_writes(matches, converted, name, chat):
    matches(converted / name / "tiny.gguf", name, chat)
