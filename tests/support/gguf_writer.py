"""Turns a Hugging Face folder into GGUF, with the `gguf` package's names, encoders and writer."""

import json
import zlib
from pathlib import Path

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType

_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "ministral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "gpt2": gguf.MODEL_ARCH.GPT2,
}

# Where a block's f16 scales begin, and ratios between them that centre its weights on zero.
_K_SCALES = {Type.Q4_K: (0, [1, 7.5]), Type.Q5_K: (0, [1, 15.5]), Type.Q6_K: (208, [1])}


def _random_k_blocks(matrix, kind):
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    rng = np.random.default_rng(zlib.crc32(matrix.tobytes()))
    blocks = rng.integers(256, size=(matrix.size // block_weights, block_bytes), dtype=np.uint8)
    offset, ratios = _K_SCALES[kind]
    scales = blocks[:, offset : offset + 2 * len(ratios)].view(np.float16)
    scales[:] = ratios
    gain = matrix.std() / gguf.dequantize(blocks, kind).std()
    scales[:] = gain * rng.uniform(0.7, 1.3, (len(blocks), 1)) * ratios
    return blocks.reshape(len(matrix), -1)


def encode(matrix, encoding):
    """The package cannot make K-quants, so those are seeded noise with the matrix's spread."""
    kind = Type[encoding]
    return _random_k_blocks(matrix, kind) if kind in _K_SCALES else gguf.quantize(matrix, kind)


def as_stored(matrix, encoding):
    """The values that a matrix has once it is encoded."""
    return gguf.dequantize(encode(matrix, encoding), Type[encoding])


def _add_shape(writer, config):
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    if config.model_type == "gpt2":
        writer.add_feed_forward_length(config.n_inner or 4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
        return
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if head_dim := getattr(config, "head_dim", None):
        writer.add_key_length(head_dim)
        writer.add_value_length(head_dim)
    if window := getattr(config, "sliding_window", None):
        writer.add_sliding_window(window)
        if types := getattr(config, "layer_types", None):
            writer.add_sliding_window_pattern([kind == "sliding_attention" for kind in types])
    _add_rope(writer, config)


def _add_rope(writer, config):
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    rope = config.rope_parameters
    kind = rope["rope_type"]
    writer.add_rope_freq_base(rope["rope_theta"])
    if kind == "default":
        return
    frequencies, attention_factor = ROPE_INIT_FUNCTIONS[kind](config)
    if kind == "llama3":
        plain = rope["rope_theta"] ** -(np.arange(len(frequencies)) / len(frequencies))
        writer.add_tensor("rope_freqs.weight", (plain / frequencies.numpy()).astype(np.float32))
        return
    writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
    writer.add_rope_scaling_factor(rope["factor"])
    if kind == "yarn":
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
        if "attention_factor" in rope or "mscale" in rope:
            writer.add_rope_scaling_yarn_attn_factor(attention_factor)
        if "beta_fast" in rope:
            writer.add_rope_scaling_yarn_beta_fast(rope["beta_fast"])
        if "beta_slow" in rope:
            writer.add_rope_scaling_yarn_beta_slow(rope["beta_slow"])
        if "truncate" in rope:
            writer.add_bool(f"{writer.arch}.rope.scaling.yarn_truncate", rope["truncate"])


def _add_tokenizer(writer, folder, pre_tokenizer):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    definition = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    types = [gguf.TokenType.NORMAL] * len(tokenizer)
    for added in definition["added_tokens"]:
        special = added["special"]
        types[added["id"]] = gguf.TokenType.CONTROL if special else gguf.TokenType.USER_DEFINED
    merges = definition["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(len(tokenizer))))
    writer.add_token_types(types)
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)


def with_adjacent_pairs(values, head_dim):
    """Reorders each head's rows from (0, 1, 2, 3, 4, 5) to (0, 3, 1, 4, 2, 5)."""
    order = np.arange(len(values)).reshape(-1, 2, head_dim // 2).transpose(0, 2, 1)
    return values[order.ravel()]


def _tensors(folder, config):
    from safetensors.torch import load_file

    architecture = _ARCHITECTURES[config.model_type]
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for file in sorted(folder.glob("*.safetensors")):
        for stored, tensor in load_file(file).items():
            if stored.endswith(".attn.bias"):
                continue
            name = names.get_name(stored, try_suffixes=(".weight", ".bias"))
            values = tensor.float().numpy()
            if architecture == gguf.MODEL_ARCH.GPT2 and name.startswith("blk."):
                values = values.T
            if architecture == gguf.MODEL_ARCH.LLAMA and (".attn_q." in name or ".attn_k." in name):
                values = with_adjacent_pairs(values, config.head_dim)
            yield name, np.ascontiguousarray(values)


def write_gguf(folder, path, encoding="F32", *, tensors_per_shard=0, pre_tokenizer=None):
    """Converts `folder`, and returns the path of the file or of its first shard.

    `encoding` is for the matrices: a type's name, or a function from a tensor's GGUF name to one.
    With `pre_tokenizer` ("smollm", "gpt-2"), the folder's byte-level BPE tokenizer and its chat
    template are written too.
    """
    from transformers import AutoConfig

    folder, path = Path(folder), Path(path)
    config = AutoConfig.from_pretrained(folder)
    architecture = gguf.MODEL_ARCH_NAMES[_ARCHITECTURES[config.model_type]]
    writer = gguf.GGUFWriter(None, architecture, split_max_tensors=tensors_per_shard)
    _add_shape(writer, config)
    if pre_tokenizer:
        _add_tokenizer(writer, folder, pre_tokenizer)
    for name, values in _tensors(folder, config):
        if values.ndim == 1 or name == "position_embd.weight":
            writer.add_tensor(name, values)
        else:
            chosen = encoding(name) if callable(encoding) else encoding
            writer.add_tensor(name, encode(values, chosen), raw_dtype=Type[chosen])
    writer.write_header_to_file(path)
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)[0]
