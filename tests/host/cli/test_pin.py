import hashlib
import json
import shutil

import pytest
from support.adapters import make_adapter
from support.gguf_writer import write_gguf
from support.server import Server


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


@pytest.fixture
def pinned(tenon, chat_model, tmp_path):
    """The flags that load a model and an adapter, which are pinned."""
    shutil.copytree(chat_model, tmp_path / "model")
    flags = [tmp_path / "model", "--lora", make_adapter(chat_model, tmp_path / "adapter")]
    tenon("pin", *flags, "--out", tmp_path / "model.pin")
    return [*flags, "--require-pin", tmp_path / "model.pin"]


def test_the_manifest_has_each_hash_and_tensor(pinned, tmp_path):
    model, adapter = json.loads((tmp_path / "model.pin").read_text())["parts"]
    assert model["sha256"] == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in pinned[0].iterdir()
    }
    assert model["tensors"]["model.embed_tokens.weight"] == "F32 [259, 64]"
    assert set(adapter["sha256"]) == {"adapter_config.json", "adapter_model.safetensors"}


def test_one_changed_byte_fails_the_load_before_any_plugin_is_tried(tenon, pinned, tmp_path):
    def run(expect, *flags):
        return tenon("run", *pinned, "hi", "--max-tokens", 1, *flags, expect=expect).stderr

    for path in [*(tmp_path / "model").iterdir(), *(tmp_path / "adapter").glob("adapter_*")]:
        flip(path, -2)
        assert path.name in run(1, "--backend", "nonesuch")
        flip(path, -2)
    run(0)
    tenon("logits", *pinned, "--ids", 1, "--out", pinned[-1], expect=2)
    assert "nonesuch" in run(1, "--backend", "nonesuch")
    (tmp_path / "adapter" / "decision_config.json").write_text("{}")
    assert "decision_config.json is not pinned" in run(1)
    flip(tmp_path / "model" / "model.safetensors", -1)
    for command in (["quantize"], ["imatrix", "--file", "-"]):
        flags = [*command, pinned[0], "--out", tmp_path / "out"]
        result = tenon(*flags, env={"TENON_REQUIRE_PIN": str(pinned[-1])}, expect=1)
        assert "is not the model" in result.stderr


def test_a_server_verifies_every_model_before_it_starts(tenon, build_dir, pinned, tmp_path):
    first = write_gguf(pinned[0], tmp_path / "split.gguf", tensors_per_shard=15)
    flags = [pinned[0], first, *pinned[1:]]
    assert "is not the model" in tenon("serve", *flags, "--port", 0, expect=1).stderr
    tenon("pin", first, "--out", tmp_path / "split.pin")
    flags += ["--require-pin", tmp_path / "split.pin"]
    with Server(build_dir, *flags) as server:
        # A change after the start is found when that model is loaded.
        flip(first.with_name(first.name.replace("00001", "00002")), -1)
        response = server.post("/v1/completions", {"model": "split", "prompt": [1]})
        assert response.status >= 400 and "shard 2" in response.text
    assert "shard 2" in tenon("serve", *flags, "--port", 0, expect=1).stderr


def test_check(tenon, pinned, tmp_path):
    moved, manifest = pinned[0].rename(tmp_path / "moved"), tmp_path / "model.pin"
    assert "pins it" in tenon("pin", moved, *pinned[1:3], "--check", manifest).stdout
    assert "the others too" in tenon("pin", moved, "--check", manifest, expect=2).stderr
    assert "--out" in tenon("pin", moved, expect=2).stderr
    text = manifest.read_text()
    for edited, cause in [
        (text.replace("[259, 64]", "[260, 64]"), "the tensor"),
        (text.replace("tenon-pin/1", "tenon-pin/2"), "tenon-pin/1"),
        (text.replace('"sha256"', '"md5"'), "parts[0].sha256 is missing"),
        (text.replace('"kind": "model"', '"kind": "adapter"'), "not pinned"),
        (text[:100], "model.pin"),
    ]:
        manifest.write_text(edited)
        assert cause in tenon("pin", moved, "--check", manifest, expect=1).stderr


@pytest.mark.parametrize(
    "name",
    ["added_tokens.json", "sentence_bert_config.json", "additional_chat_templates/tool_use.jinja"],
)
def test_a_file_that_the_pins_release_did_not_read(tenon, pinned, name):
    folder, manifest = pinned[0], pinned[-1]
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("{}")
    run = ["run", *pinned, "hi", "--max-tokens", 1]
    assert f"{name} is not pinned" in tenon(*run, expect=1).stderr

    as_of_1_0 = json.loads(manifest.read_text())
    del as_of_1_0["companions"]
    manifest.write_text(json.dumps(as_of_1_0))
    for command in (run, ["pin", *pinned[:3], "--check", manifest]):
        warning = tenon(*command).stderr
        assert name in warning and f"tenon pin {folder} --out {manifest}" in warning
    # What 1.0 did read stays a mismatch.
    (folder / "chat_template.json").write_text("{}")
    assert "chat_template.json is not pinned" in tenon(*run, expect=1).stderr


def add_optional_weights(pinned):
    """An adapter in the model's own folder is such a one."""
    for path in pinned[2].glob("adapter_*"):
        shutil.copy(path, pinned[0])
    return pinned[0] / "adapter_model.safetensors"


def test_optional_weights_that_a_pin_lacks_stay_unloaded(tenon, pinned):
    folder, manifest = pinned[0], pinned[-1]
    run = ["run", folder, *pinned[-2:], "hi", "--max-tokens", 4, "--temperature", 0]
    expected = tenon(*run).stdout
    weights = add_optional_weights(pinned)
    assert "is not the adapter" in tenon(*run, "--lora", folder, expect=1).stderr

    weights.write_bytes(b"Opening this would fail.")
    result = tenon(*run)
    assert result.stdout == expected
    assert f"{weights.name}, which will not be loaded" in result.stderr
    assert result.stderr.count(f"tenon pin {folder} --out {manifest}") == 1


def test_optional_weights_that_a_pin_has_are_checked(tenon, pinned, tmp_path):
    weights, again = add_optional_weights(pinned), tmp_path / "again.pin"
    tenon("pin", pinned[0], "--out", again)
    run = ["run", pinned[0], "hi", "--max-tokens", 1]
    assert "pin again" not in tenon(*run, *pinned[-2:], "--require-pin", again).stderr
    flip(weights, -1)
    assert weights.name in tenon(*run, "--require-pin", again, expect=1).stderr
    weights.unlink()
    assert f"{weights.name} is missing" in tenon(*run, "--require-pin", again, expect=1).stderr


@pytest.mark.parametrize("name", ["model.safetensors", "adapter_model.safetensors"])
def test_a_models_own_weights_must_be_pinned_whatever_their_name(tenon, pinned, name):
    folder, manifest = pinned[0], pinned[-1]
    edited = json.loads(manifest.read_text())
    model = edited["parts"][0]
    del edited["companions"], model["sha256"]["model.safetensors"]
    if name != "model.safetensors":
        (folder / "model.safetensors").rename(folder / name)
        index = folder / "model.safetensors.index.json"
        index.write_text(json.dumps({"weight_map": dict.fromkeys(model["tensors"], name)}))
        model["sha256"][index.name] = hashlib.sha256(index.read_bytes()).hexdigest()
    manifest.write_text(json.dumps(edited))
    assert f"the file {name} is not pinned" in tenon("run", *pinned, "hi", expect=1).stderr


def test_a_server_warns_once(build_dir, pinned):
    add_optional_weights(pinned)
    with Server(build_dir, *pinned) as server:
        request = {"model": "model", "prompt": [1], "max_tokens": 1}
        assert server.post("/v1/completions", request).status == 200
        assert server.log().count("To pin again") == 1
