"""However the same model is stored or spelled, it gives the same logits."""

import json
import os
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from support.gguf_settings import ARCHITECTURES, add_settings
from support.gguf_tensors import tensors_of
from support.gguf_writer import as_stored, write_gguf
from support.parity import (
    assert_exact_gate,
    assert_rounded_gate,
    assert_same_bits,
    model_logits,
    transformers_logits,
)
from support.tiny_models import CONFIGS, edited_copy, make_tiny, random_ids, randomize

IDS = random_ids(70)
WIDE = {"hidden_size": 256, "intermediate_size": 512}  # Rows that K-quants can hold.


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    "model_type", ["qwen2", "gpt2", "gpt_oss", "qwen3_5_moe_text", "nemotron_h"]
)
def test_half_precision_shards(logits, tmp_path, model_type, dtype, backend):
    folder = make_tiny(tmp_path, model_type, dtype=dtype, shard_bytes=60_000)
    assert len(list(folder.glob("*.safetensors"))) > 2
    actual = logits(folder, IDS, "f32", backend=backend, kv_type="f32")
    assert_exact_gate(actual, transformers_logits(folder, IDS))


@pytest.mark.parametrize(
    "encoding",
    [
        *("F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q5_1"),
        *("Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS", "IQ2_XS"),
    ],
)
def test_gguf_encodings(logits, tmp_path, encoding):
    """Against transformers on the weights that the `gguf` package decodes."""
    folder = make_tiny(tmp_path / "hf", "qwen3", **WIDE)
    file = write_gguf(folder, tmp_path / "model.gguf", encoding)
    expected = transformers_logits(folder, IDS, lambda matrix: as_stored(matrix, encoding))
    assert_exact_gate(logits(file, IDS, backend="reference", kv_type="f32"), expected)


def test_each_tensor_has_its_own_encoding(logits, tmp_path):
    def mixed(name):
        return "IQ4_XS" if "attn" in name else "Q5_0" if "down" in name else "Q4_K"

    def quantize(tensors):
        return {k: as_stored(v, mixed(k)) if v.ndim == 2 else v for k, v in tensors.items()}

    folder = make_tiny(tmp_path / "hf", "qwen3", **WIDE)
    file = write_gguf(folder, tmp_path / "model-Q4_K.gguf", mixed)
    decoded = edited_copy(folder, tmp_path / "decoded", edit_tensors=quantize)
    actual = logits(file, IDS, backend="reference", kv_type="f32")
    assert_exact_gate(actual, transformers_logits(decoded, IDS))


@pytest.mark.full
@pytest.mark.parametrize("encoding", ["Q2_0", "F8_E4M3"])
def test_encodings_that_only_llama_cpps_own_package_knows(
    logits, llama_cpp_source, tmp_path, encoding
):
    folder = make_tiny(tmp_path / "hf", "qwen3", **WIDE)
    script = Path(__file__).parents[1] / "support/encode_with_llama_cpp.py"
    paths = os.pathsep.join([str(llama_cpp_source / "gguf-py"), str(script.parents[1])])
    command = [sys.executable, "-P", script, folder, encoding, tmp_path]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": paths})
    expected = transformers_logits(tmp_path / "decoded", IDS)
    file = tmp_path / "model.gguf"
    assert_exact_gate(logits(file, IDS, backend="reference", kv_type="f32"), expected)
    assert_rounded_gate(logits(file, IDS, backend="cpu"), expected)


def test_experts_whose_matrices_differ_in_encoding(logits, tmp_path):
    def mixed(name):
        kinds = {"gate_exps": "Q4_0", "gate_proj": "Q4_0", "up_exps": "Q8_0", "up_proj": "Q8_0"}
        return next((kind for part, kind in kinds.items() if part in name), "F32")

    def quantize(tensors):
        return {k: as_stored(v, mixed(k)) if ".experts." in k else v for k, v in tensors.items()}

    folder = make_tiny(tmp_path / "hf", "qwen3_moe", mlp_only_layers=[])
    file = write_gguf(folder, tmp_path / "model.gguf", mixed)
    expected = transformers_logits(edited_copy(folder, tmp_path / "d", edit_tensors=quantize), IDS)
    assert_exact_gate(logits(file, IDS, backend="reference", kv_type="f32"), expected)
    assert_rounded_gate(logits(file, IDS, backend="cpu"), expected)


@pytest.mark.parametrize("encoding", ["MXFP4", "Q8_0"])
def test_gguf_experts_in_blocks(logits, tmp_path, tiny, encoding):
    def quantize(tensors):
        def stored(stack):  # gpt-oss has one row per input.
            rows = np.ascontiguousarray(stack.swapaxes(1, 2))
            return np.ascontiguousarray(as_stored(rows, encoding).swapaxes(1, 2))

        return {k: stored(v) if v.ndim == 3 else v for k, v in tensors.items()}

    file = write_gguf(
        tiny("gpt_oss"), tmp_path / "m.gguf", lambda name: encoding if "_exps" in name else "F32"
    )
    decoded = edited_copy(tiny("gpt_oss"), tmp_path / "decoded", edit_tensors=quantize)
    actual = logits(file, IDS, backend="reference", kv_type="f32")
    assert_exact_gate(actual, transformers_logits(decoded, IDS))


def write_scaled(folder, path, scaled):
    """As in NVFP4 files, matrices whose names hold `scaled` leave a factor to a second tensor."""
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(folder)
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[ARCHITECTURES[config.model_type]])
    add_settings(writer, config)
    for index, (name, values) in enumerate(tensors_of(folder, config)):
        if values.ndim > 1 and scaled in name:
            count = values.shape[0] if values.ndim == 3 else 1  # One for each expert.
            factor = 1e-3 * np.arange(index + 1, index + 1 + count, dtype=np.float32)
            writer.add_tensor(name.replace(".weight", ".scale"), factor)
            writer.add_tensor(name.replace(".weight", ".input_scale"), 3 * factor)
            values = values / (factor[:, None, None] if values.ndim == 3 else factor)
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_gguf_matrices_with_a_scale(logits, tiny, tmp_path):
    file = write_scaled(tiny("qwen2"), tmp_path / "dense.gguf", "blk.")
    assert_exact_gate(logits(file, IDS, kv_type="f32"), transformers_logits(tiny("qwen2"), IDS))
    file = write_scaled(tiny("olmoe"), tmp_path / "experts.gguf", "_exps")
    assert_exact_gate(logits(file, IDS, kv_type="f32"), transformers_logits(tiny("olmoe"), IDS))


def test_mapped_files_give_the_bits_of_packed_ones(logits, tiny, tmp_path):
    kinds = ["Q3_K", "Q4_K", "IQ4_XS", "IQ2_XS", "MXFP4", "Q5_1", "F16"]
    wide = make_tiny(tmp_path / "wide", "qwen3", **WIDE)
    models = [
        write_gguf(
            wide, tmp_path / "mix.gguf", lambda name: kinds[sum(name.encode()) % len(kinds)]
        ),
        write_gguf(tiny("qwen3_moe"), tmp_path / "experts.gguf", "Q8_0"),
        make_tiny(tmp_path / "joined", "phi3", dtype="bfloat16", shard_bytes=60_000),
    ]
    for model in models:
        packed = logits(model, IDS)
        for chunk in (1, 70):
            assert_same_bits(logits(model, IDS, weights="mapped", chunk=chunk), packed, model.name)


@pytest.mark.parametrize(("model_type", "warns"), [("llama", False), ("gpt2", True)])
def test_a_model_that_cannot_be_mapped_says_so(tenon, tiny, tmp_path, model_type, warns):
    flags = ["--ids", "1", "--out", tmp_path / "out.npy", "--weights", "mapped"]
    assert ("will be packed" in tenon("logits", tiny(model_type), *flags).stderr) == warns


def test_split_gguf_opens_from_any_shard(logits, tiny, tmp_path):
    whole = logits(write_gguf(tiny("llama"), tmp_path / "whole.gguf", "Q8_0"), IDS)
    write_gguf(tiny("llama"), tmp_path / "split.gguf", "Q8_0", tensors_per_shard=8)
    shards = list(tmp_path.glob("split-*.gguf"))
    assert len(shards) == 3
    for shard in shards:
        assert_same_bits(logits(shard, IDS), whole, shard.name)


def test_unsupported_types_are_named_together(tenon, tmp_path):
    mix = {"blk.0.ffn_up.weight": "TQ1_0", "blk.1.ffn_down.weight": "TQ2_0"}
    folder = make_tiny(tmp_path / "hf", "llama", **WIDE)
    file = write_gguf(folder, tmp_path / "m-Q4_0.gguf", lambda name: mix.get(name, "Q4_0"))
    result = tenon("logits", file, "--ids", "1", "--out", tmp_path / "out.npy", expect=1)
    assert "TQ1_0 (blk.0.ffn_up.weight), TQ2_0 (blk.1.ffn_down.weight)" in result.stderr


def test_rope_spellings_agree_at_long_positions(logits, tmp_path):
    ids = random_ids(1500)
    yarn = {"factor": 8.0, "original_max_position_embeddings": 256}
    parameters = yarn | {"rope_type": "yarn", "rope_theta": 5e4}
    window = {"use_sliding_window": True, "sliding_window": 900, "max_window_layers": 1}
    first = make_tiny(tmp_path / "first", "qwen3", rope_parameters=parameters, **window)
    expected = logits(first, ids, kv_type="f32")
    assert_exact_gate(expected, transformers_logits(first, ids))

    spellings = {
        "old": {
            "rope_parameters": None,
            "rope_theta": 5e4,
            "rope_scaling": yarn | {"type": "yarn"},
        },
        "per-type": {
            "rope_parameters": {"full_attention": parameters, "sliding_attention": parameters}
        },
    }
    for name, settings in spellings.items():
        folder = edited_copy(first, tmp_path / name, **settings)
        assert_same_bits(logits(folder, ids, kv_type="f32"), expected, name)


def test_language_model_prefix_with_spare_tensors(logits, tiny, tmp_path):
    def wrap(tensors):
        spare = {"model.visual.patch_embed.proj.weight": np.ones((4, 3, 2, 2), np.float32)}
        return spare | {k.replace("model.", "model.language_model."): v for k, v in tensors.items()}

    folder = edited_copy(tiny("qwen3"), tmp_path / "wrapped", edit_tensors=wrap)
    config = folder / "config.json"
    config.write_text(
        json.dumps({"model_type": "x", "text_config": json.loads(config.read_text())})
    )
    assert_same_bits(logits(folder, IDS), logits(tiny("qwen3"), IDS), "wrapped")


def test_llava_as_transformers_saves_it(logits, tmp_path):
    from transformers import LlavaConfig, LlavaForConditionalGeneration

    vision = {"model_type": "clip_vision_model", "hidden_size": 8, "intermediate_size": 8}
    vision |= {"num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 4, "patch_size": 2}
    config = LlavaConfig(
        text_config=CONFIGS["llama"] | {"model_type": "llama"}, vision_config=vision
    )
    model = LlavaForConditionalGeneration(config)
    randomize(model)
    model.save_pretrained(tmp_path)
    assert_exact_gate(logits(tmp_path, IDS, kv_type="f32"), model_logits(model, IDS))


_VISION = {"hidden_size": 16, "intermediate_size": 16}
_LAYER = {"num_hidden_layers": 1, "num_attention_heads": 1}
WRAPPERS = {
    "qwen3_5": {"vision_config": _VISION | {"depth": 1, "num_heads": 1, "out_hidden_size": 64}},
    "qwen3_5_moe": {"vision_config": _VISION | {"depth": 1, "num_heads": 1, "out_hidden_size": 64}},
    "gemma3": {"vision_config": _VISION | _LAYER | {"image_size": 16, "patch_size": 1}},
    "gemma4": {
        "vision_config": _VISION | _LAYER | {"num_key_value_heads": 1, "head_dim": 16},
        "audio_config": {"hidden_size": 32, "output_proj_dims": 16} | _LAYER,
    },
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_multimodal_model_as_transformers_saves_it(logits, tmp_path, wrapper):
    from transformers import AutoConfig, AutoModelForImageTextToText

    text = dict(CONFIGS[f"{wrapper}_text"])
    config = AutoConfig.for_model(wrapper, text_config=text, **WRAPPERS[wrapper])
    model = AutoModelForImageTextToText.from_config(config, attn_implementation="eager")
    randomize(model.model.language_model)
    model.save_pretrained(tmp_path / "saved")
    draft = {"mtp.layers.0.mlp.up_proj.weight": np.ones((2, 2), np.float32)}
    folder = edited_copy(tmp_path / "saved", tmp_path / "all", edit_tensors=lambda t: t | draft)
    assert_exact_gate(logits(folder, IDS, kv_type="f32"), model_logits(model, IDS))


def test_tied_config_with_another_head(tenon, tiny, tmp_path):
    folder = edited_copy(tiny("llama"), tmp_path / "tied", tie_word_embeddings=True)
    out = tmp_path / "out.npy"
    ids = ",".join(map(str, IDS))
    result = tenon("logits", folder, "--ids", ids, "--out", out, "--kv-type", "f32")
    assert "tie_word_embeddings" in result.stderr
    assert_exact_gate(np.load(out), transformers_logits(folder, IDS))
