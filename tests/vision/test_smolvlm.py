"""SmolVLM-256M, on real weights, against transformers and as its users meet it."""

import io

import anthropic
import numpy as np
import openai
import pytest
from PIL import Image
from support.parity import assert_default_gate, assert_exact_gate
from support.pictures import clutter, data_url, encoded, in_base64, shape, word
from support.seeing import (
    Chat,
    generate_with_transformers,
    load_with_transformers,
    with_longest_edge,
)

pytestmark = pytest.mark.heavy

ONE_TILE = ["--max-image-tokens", 64]  # A thirteenth of the time.
COLOUR = "What colour is the shape? Answer briefly."
SHAPE = "What shape is this? Answer briefly."
TEXT = "What word is written here?"


@pytest.mark.parametrize("size", [(640, 480), (301, 977), (2500, 1111), (512, 512), (3, 2)])
def test_the_pixels_of_its_tiles(pixels, real_vlm, size):
    from transformers import AutoProcessor

    processor = AutoProcessor.from_pretrained(real_vlm).image_processor
    assert type(processor).__name__ == "Idefics3ImageProcessor"
    assert processor.backend == "torchvision"
    data = encoded(clutter(*size), "JPEG")
    values = processor(Image.open(io.BytesIO(data)), return_tensors="np")["pixel_values"][0]
    expected = np.round((values.transpose(0, 2, 3, 1) + 1) * 127.5)
    actual = np.stack(pixels(data, real_vlm))
    assert actual.shape == expected.shape
    print("largest difference:", np.abs(actual - expected).max())
    assert np.abs(actual - expected).max() <= 1


@pytest.mark.parametrize(
    ("edge", "chat"),
    [
        (512, Chat([shape("triangle", "green"), "Describe this image."])),
        pytest.param(2048, Chat([shape("circle", "red"), "Describe it."]), marks=pytest.mark.full),
        pytest.param(
            1024, Chat([word("TENON"), clutter(97, 415), "What differs?"]), marks=pytest.mark.full
        ),
    ],
    ids=["one-tile", "published", "two-images"],
)
def test_logits_and_greedy_text(see, real_vlm, tmp_path, edge, chat):
    folder = with_longest_edge(real_vlm, tmp_path / "model", edge)
    model, processor = load_with_transformers(folder, attention="sdpa")
    inputs = chat.inputs(processor)
    logits, tokens = generate_with_transformers(model, inputs, 16)
    exact = see(folder, chat, 16, kv_type="f32", **{"backends.min_precision": "f32"})
    default = see(folder, chat, 16)
    assert exact["ids"] == inputs["input_ids"][0].tolist()
    assert_exact_gate(exact["logits"], logits)
    assert_default_gate(default["logits"], logits)
    assert exact["tokens"] == default["tokens"] == tokens


@pytest.fixture(scope="module")
def server(serve_for_module, real_vlm):
    return serve_for_module(f"m={real_vlm}", *ONE_TILE, "--threads", 2)


def ask_chat(server, image, question):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none")
    parts = [{"type": "image_url", "image_url": {"url": data_url(image)}}]
    messages = [{"role": "user", "content": [*parts, {"type": "text", "text": question}]}]
    reply = client.chat.completions.create(
        model="m", messages=messages, temperature=0, max_tokens=12
    )
    return reply.choices[0].message.content


def ask_responses(server, image, question):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none")
    parts = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"}]
    given = [{"role": "user", "content": [*parts, {"type": "input_text", "text": question}]}]
    return client.responses.create(
        model="m", input=given, temperature=0, max_output_tokens=12
    ).output_text


def ask_messages(server, image, question):
    client = anthropic.Anthropic(base_url=server.url, api_key="none")
    source = {"type": "base64", "media_type": "image/png", "data": in_base64(image)}
    parts = [{"type": "image", "source": source}, {"type": "text", "text": question}]
    messages = [{"role": "user", "content": parts}]
    greedy = {"temperature": 0}
    reply = client.messages.create(model="m", messages=messages, max_tokens=12, extra_body=greedy)
    return reply.content[0].text


SIGHTS = [
    (shape("circle", "red"), COLOUR, "red"),
    (shape("circle", "red"), SHAPE, "circle"),
    (shape("triangle", "blue"), COLOUR, "blue"),
    (shape("triangle", "blue"), SHAPE, "triangle"),
    (word("HARBOR"), TEXT, "harbor"),
]


@pytest.mark.parametrize("ask", [ask_chat, ask_responses, ask_messages])
def test_each_dialect_names_colours_and_shapes_and_reads(server, ask):
    for image, question, answer in SIGHTS:
        assert answer in ask(server, image, question).lower()
    assert server.status()["models"][0]["totals"]["encoded_images"] == 3


def test_the_command_line(tenon, real_vlm, tmp_path):
    images = [shape("square", "green"), shape("square", "green"), word("MAPLE")]
    questions = [COLOUR, SHAPE, TEXT]
    answers = []
    for image, question in zip(images, questions, strict=True):
        image.save(path := tmp_path / "my photo.jpg")
        flags = ["--image", path, "--temperature", 0, "--max-tokens", 16, *ONE_TILE]
        answers.append(tenon("run", real_vlm, question, *flags).stdout.lower())
    assert "green" in answers[0] and "square" in answers[1] and "maple" in answers[2]
