"""Files with the keys and names that Ollama has published, made by respelling our own."""

import gguf
import numpy as np
import pytest
from parity.cases import CASES
from support.gguf_writer import write_gguf
from support.parity import assert_exact_gate, assert_same_bits, transformers_logits
from support.pooling import served_vectors
from support.retrieval import TEXTS
from support.tiny_encoders import make_embedder
from support.tiny_models import add_a_merge, add_byte_tokenizer, make_tiny, random_ids

IDS = random_ids(60)
ENCODER = {"v.blk.0.attn_q.weight": np.ones((4, 4), np.float32)}


def respelled(file, architecture=None, names=(), keys=(), more=()):
    """`names` replaces parts of tensors' names. `keys` sets keys, or with None removes them; one
    that begins with a dot is under the architecture."""
    reader, out = gguf.GGUFReader(file), file.with_name("blob")
    own = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(out, architecture or own)
    for key, field in reader.fields.items():
        short = key.removeprefix(own)
        if not key.startswith(("GGUF.", "general.architecture")) and short not in keys:
            kinds = field.types[0], field.types[-1]
            writer.add_key_value(writer.arch * (short != key) + short, field.contents(), *kinds)
    for key, value in dict(keys).items():
        if value is not None:
            kind = gguf.GGUFValueType.get_type(value)
            writer.add_key_value(writer.arch * key.startswith(".") + key, value, kind)
    for tensor in reader.tensors:
        name = tensor.name
        for old, new in dict(names).items():
            name = name.replace(old, new)
        writer.add_tensor(name, tensor.data, raw_dtype=tensor.tensor_type)
    for name, values in dict(more).items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return out


SPELLINGS = {
    "llama": {"keys": {".attention.head_dim": 32, ".rope.dimension_count": 16}},
    "gpt-oss": {
        "architecture": "gptoss",
        "names": {"attn_output": "attn_out", "post_attention": "ffn", "sinks.weight": "sinks"},
        "keys": {".rope.scaling.type": None, ".expert_feed_forward_length": None},
    },
    "ministral3": {
        "keys": {".attention.temperature_scale": None, ".rope.scaling_beta": 0.1}
        | {".rope.scaling.mscale": 1.0, ".rope.scaling.beta_fast": 0.0, ".spatial_merge_size": 2},
        "more": ENCODER,
    },
    "glm4.7-flash": {
        "architecture": "glm4moelite",
        "keys": {".attention.key_length": 48, ".attention.key_length_mla": 80}
        | {".attention.value_length": 48, ".attention.value_length_mla": 64},
    },
    "lfm2": {"names": {"token_embd_norm": "output_norm"}, "keys": {".feed_forward_length": 12288}},
    "nemotron-h-latent": {
        "architecture": "nemotron_h_omni",
        "names": {"latent_down": "latent_in", "latent_up": "latent_out"},
        "keys": {".moe_latent_size": None},
        "more": ENCODER,
    },
    "qwen3.5": {
        "names": {"ssm_dt.bias": "ssm_dt"},
        "keys": {".attention.head_count_kv": [0, 2, 0], ".full_attention_interval": None}
        | {".ssm.v_head_reordered": True, ".rope.dimension_sections": [2, 1, 1]},
        "more": ENCODER | {"mtp.fc.weight": np.ones((4, 4), np.float32)},
    },
    "gemma4-moe": {
        "names": {"ffn_down_exps.scale": "ffn_gate_inp.per_expert_scale"},
        "more": ENCODER,
    },
}


def converted(tenon, folder):
    tenon("quantize", folder, "--type", "F32", "--out", folder.with_suffix(".gguf"))
    return folder.with_suffix(".gguf")


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_decoder(tenon, logits, tmp_path, name):
    model_type, _, settings = CASES[name]
    file = converted(tenon, make_tiny(tmp_path / "m", model_type, **settings))
    blob = respelled(file, **SPELLINGS[name])
    assert_same_bits(logits(blob, IDS), logits(file, IDS), "as Ollama has it")
    tenon("quantize", blob, "--type", "Q8_0", "--out", tmp_path / "again.gguf")
    assert np.isfinite(logits(tmp_path / "again.gguf", IDS)).all()


@pytest.mark.parametrize("bases", [{"global": 3e5, "local": 2e3}, {}])
def test_gemma3_as_ollama_writes_it(logits, tmp_path, bases):
    """Its files spell the RoPE bases in their own way or not at all, and hold the image encoder."""

    def respell(writer):
        for key in ("freq_base", "freq_base_swa"):
            del writer.kv_data[0][f"gemma3.rope.{key}"]
        for layers, base in bases.items():
            writer.add_float32(f"gemma3.rope.{layers}.freq_base", base)
        writer.add_uint32("gemma3.vision.block_count", 1)
        writer.add_uint32("gemma3.mm.tokens_per_image", 256)
        for name in ("v.blk.0.attn_q.weight", "mm.mm_input_projection.weight"):
            writer.add_tensor(name, np.ones((4, 4), np.float32))

    names = {"global": "rope_theta", "local": "rope_local_base_freq"}
    folder = make_tiny(tmp_path / "hf", "gemma3_text", **{names[k]: v for k, v in bases.items()})
    file = write_gguf(folder, tmp_path / "model.gguf", edit_writer=respell)
    ids = random_ids(200)
    assert_exact_gate(logits(file, ids, kv_type="f32"), transformers_logits(folder, ids))


def test_gemma3_gets_a_template_and_its_listed_end_tokens(tenon, serve, tmp_path):
    file = converted(
        tenon, add_a_merge(add_byte_tokenizer(make_tiny(tmp_path / "m", "gemma3_text")))
    )
    keys = {".rope.local.freq_base": 1e4, "tokenizer.ggml.eos_token_ids": [257, 40]}
    blob = respelled(file, keys=keys | {"tenon.tokenizer.end_token_ids": None})
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi."}]
    request = {"messages": messages, "logit_bias": {"40": 100}, "max_tokens": 5}
    reply = serve(blob).post("/v1/chat/completions", request).json()
    prompt = "<start_of_turn>user\nBe kind.\n\nHi.<end_of_turn>\n<start_of_turn>model\n"
    assert reply["usage"]["prompt_tokens"] == 1 + len(prompt)
    assert reply["choices"][0]["finish_reason"] == "stop"


def test_embedding_gemma(tenon, serve, tmp_path):
    dense = [(96, None), (64, None)]
    file = converted(tenon, add_a_merge(make_embedder(tmp_path / "m", "embeddinggemma", *dense)))
    names = {"dense_2": "dense.0", "dense_3": "dense.1", "output_norm": "norm"}
    blob = respelled(file, "gemma3", names, {".attention.causal": None})
    assert served_vectors(serve(blob), TEXTS) == served_vectors(serve(file), TEXTS)


def test_the_first_layout_of_gpt_oss_is_refused(tenon, tiny, tmp_path):
    file = write_gguf(tiny("gpt_oss"), tmp_path / "m.gguf")
    blob = respelled(file, "gptoss", {"ffn_up_exps": "ffn_gate_up_exps"})
    assert "pull the model again" in tenon("explain", blob, expect=1).stderr
