"""The flags, keys, variables, routes and files of 1.0 still work."""

import json
import math
import re
import struct
from pathlib import Path

import gguf
import pytest
from support.server import Server
from support.tiny_model_folder import write_tiny_model
from support.tiny_models import add_byte_tokenizer, make_tiny

FROZEN = Path(__file__).parent / "1.0"
NAMES = json.loads((FROZEN / "names.json").read_text())


@pytest.mark.parametrize("command", NAMES["flags"])
def test_flags(tenon, command):
    offered = re.findall(r"--[a-z][a-z-]*", tenon(*command.split(), "--help").stdout)
    assert set(NAMES["flags"][command].split()) <= set(offered)


def test_config_keys(tenon, tmp_path):
    config = tmp_path / "tenon.toml"
    config.write_text((FROZEN / "settings.toml").read_text())
    # Every key is read before the pin file that one of them names is missed.
    refusal = tenon("explain", tmp_path, "--config", config, expect=1).stderr
    assert "model.pin does not exist" in refusal


def test_variables(tenon, tmp_path):
    """Each is read: a value that is wrong for it is refused by its name."""
    for name in NAMES["variables"].split():
        assert name in tenon("explain", tmp_path, env={name: "=:?\t"}, expect=2).stderr


def test_variables_that_take_any_text_are_known_to_the_library(build_dir):
    library = (build_dir / "lib/libtenon.so").read_bytes()
    assert all(f"{name}\0".encode() in library for name in NAMES["free variables"].split())


def test_routes_and_metrics(build_dir, tmp_path):
    with Server(build_dir, write_tiny_model(build_dir, tmp_path / "tiny")) as server:
        for route in NAMES["routes"]:
            method, path = route.split()
            status = server.request(method, path, [] if method == "POST" else None).status
            assert status in ((400, 422) if method == "POST" else (200,)), route
        assert server.post("/v1/completions", {"prompt": "a", "max_tokens": 3}).status == 200
        offered = re.findall(r"^# TYPE (\w+)", server.get("/metrics").text, re.M)
    assert set(NAMES["metrics"].split()) <= set(offered)


def write_pinned(folder):
    """The smallest Llama, of zeros, with the same bytes on every machine."""
    names = [f"self_attn.{name}_proj" for name in "qkvo"]
    names += [f"mlp.{name}_proj" for name in ("gate", "up", "down")]
    shapes = {f"layers.0.{name}": [32, 32] for name in names} | {"embed_tokens": [32, 32]}
    shapes |= {f"layers.0.{name}_layernorm": [32] for name in ("input", "post_attention")}
    table, end = {}, 0
    for name, shape in (shapes | {"norm": [32]}).items():
        start, end = end, end + 4 * math.prod(shape)
        table[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
    header = json.dumps(table).encode()
    config = dict.fromkeys(["vocab_size", "hidden_size", "intermediate_size"], 32)
    config |= {"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 1}
    folder.mkdir()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(end))
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    return folder


def later(name, tmp_path):
    path = tmp_path / name
    path.write_text((FROZEN / name).read_text().replace('/1"', '/2"'))
    return path


def test_a_pin_file(tenon, tmp_path):
    model = write_pinned(tmp_path / "model")
    tenon("pin", model, "--check", FROZEN / "model.pin")
    refusal = tenon("pin", model, "--check", later("model.pin", tmp_path), expect=1).stderr
    assert "tenon-pin/2" in refusal and "update Tenon" in refusal


def test_a_routing_profile(tenon, build_dir, tmp_path):
    def explain(profile, expect):
        config = tmp_path / "tenon.toml"
        config.write_text(
            f'plugins.paths = ["{build_dir}/tests/discrete"]\n'
            f'backends.split = {{backends = ["discrete", "reference"], profile = "{profile}"}}'
        )
        return tenon("explain", model, "--config", config, expect=expect)

    model = make_tiny(tmp_path / "model", "mixtral")
    assert "joined_experts" in explain(FROZEN / "routing.json", 0).stdout
    assert "update Tenon" in explain(later("routing.json", tmp_path), 1).stderr


def test_the_tokenizer_keys_of_a_gguf_file(tenon, tmp_path):
    file = tmp_path / "model.gguf"
    tenon("quantize", add_byte_tokenizer(make_tiny(tmp_path / "model", "llama")), "--out", file)
    tenon("tokenize", file, "--file", "-")
    gguf.GGUFReader(file, "r+").fields["tenon.tokenizer.version"].parts[-1][0] = 2
    assert "update Tenon" in tenon("tokenize", file, "--file", "-", expect=1).stderr
