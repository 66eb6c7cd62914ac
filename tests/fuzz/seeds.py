"""The first inputs of each fuzz target, all made here. target.hpp says how one holds several files.

python -m fuzz.seeds FOLDER    writes them, a folder for each target
"""

import json
import re
import struct
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from support import families, quantizers, schemas
from support.adapters import make_adapter, write_gguf_adapter
from support.gguf_settings import ARCHITECTURES
from support.gguf_writer import write_gguf
from support.importance import write_records
from support.pictures import clutter, encoded
from support.tiny_models import CONFIGS, add_byte_tokenizer, make_tiny
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from core.text.chat import test_language as language

ROOT = Path(__file__).parents[2]
RECORDED = ROOT / "tests/compatibility/1.0"
SOURCES = {
    "image": "loaders/media",
    "adapter": "loaders/adapter",
    "gguf": "loaders/gguf",
    "imatrix": "loaders/convert",
    "jinja": "core/text/jinja",
    "manifests": "loaders/config loaders/hub loaders/pin",
    "reply": "core/text/grammar",
    "requests": "host/server",
    "safetensors": "loaders/model loaders/quantized loaders/safetensors",
    "schema": "core/text/grammar",
    "tokenizer": "loaders/tokenizer",
}
TEXT = "Hello <s>wörld,  it's 12345\r\n\n日本語 🌍 ab abc<end> [CLS] e\u0301"
NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}, "s": {"type": "string"}}}
FUNCTION = {"name": "add", "description": "Adds.", "parameters": NUMBER, "strict": True}


def joined(*parts):
    texts = (part if isinstance(part, str | bytes) else json.dumps(part) for part in parts)
    return b"\n====\n".join(text.encode() if isinstance(text, str) else text for text in texts)


def gguf_header(path):
    """With any frequencies, which a loader reads."""
    file = gguf.GGUFReader(path)
    read = [t.data_offset + t.n_bytes for t in file.tensors if t.name == "rope_freqs.weight"]
    return path.read_bytes()[: max([file.data_offset, *read])]


def headers(folder, config="config.json", weights="model.safetensors", whole=False):
    data = (folder / weights).read_bytes()
    end = 8 + struct.unpack_from("<Q", data)[0]
    # Tables of integers come first, and zeros in their place would be refused.
    tables = [each for each in json.loads(data[8:end]).values() if each.get("dtype") == "I64"]
    kept = len(data) if whole else max((each["data_offsets"][1] for each in tables), default=0)
    return joined((folder / config).read_bytes(), data[8:end], *[data[end:][:kept]] * bool(kept))


def model_seeds(work):
    folders = {name: make_tiny(work / name, name) for name in CONFIGS}
    for name, folder in folders.items():
        yield "safetensors", headers(folder)
        if name in ARCHITECTURES:
            yield "gguf", gguf_header(write_gguf(folder, work / f"{name}.gguf", "Q8_0"))
    int4 = {"num_bits": 4, "strategy": "group", "group_size": 32}
    sizes = {"vocab_size": 8, "intermediate_size": 64, "num_hidden_layers": 1, "head_dim": 16}
    small = make_tiny(work / "small", "llama", **sizes)
    packers = [quantizers.Awq(), quantizers.Gptq(act_order=True), quantizers.Fp8((32, 32))]
    for index, packer in enumerate([*packers, quantizers.Compressed("pack-quantized", int4)]):
        packed, _ = quantizers.quantize_model(small, work / f"packed{index}", packer)
        yield "safetensors", headers(packed, whole=True)
    yield "safetensors", struct.pack("<Q", 2) + b"{}"

    base = add_byte_tokenizer(folders["llama"])
    yield "gguf", gguf_header(write_gguf(base, work / "text.gguf", pre_tokenizer="gpt-2"))

    # The shapes of tiny_model_folder.hpp, which the target adapts.
    sizes = {"num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 96}
    base = make_tiny(work / "base", "llama", **sizes)
    for index, options in enumerate([{}, {"rank_pattern": {"q_.*": 2}, "use_rslora": True}]):
        peft = make_adapter(base, work / f"peft{index}", **options)
        yield "adapter", headers(peft, "adapter_config.json", "adapter_model.safetensors")
        yield "adapter", gguf_header(write_gguf_adapter(base, peft, work / f"lora{index}.gguf"))


def _gguf_with(path, architecture, fields, tensors=()):
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in fields.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, values in tensors:
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path.read_bytes()


def encoder_seeds(work):
    """BERT, with its word pieces."""
    settings = {"block_count": 1, "context_length": 16, "embedding_length": 32, "pooling_type": 1}
    settings |= {"feed_forward_length": 32, "attention.head_count": 2, "attention.causal": False}
    settings |= {"attention.layer_norm_epsilon": 1e-6}
    pieces = ["[UNK]", "[CLS]", "[SEP]", "▁a", "▁", "b", "▁e", "12"]
    text = {"model": "bert", "tokens": pieces, "token_type": [3, 3, 3, 1, 1, 1, 4, 1]}
    text |= {"token_type_count": 2, "bos_token_id": 1, "normalizer.lowercase": True}
    fields = {f"bert.{key}": value for key, value in settings.items()}
    fields |= {f"tokenizer.ggml.{key}": value for key, value in text.items()}

    shapes = {"token_embd": (8, 32), "position_embd": (16, 32), "token_types": (2, 32)}
    shapes = {f"{name}.weight": shape for name, shape in shapes.items()}
    matrices = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"]
    norms = ["token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm"]
    for name in [*(f"blk.0.{name}" for name in matrices), *norms]:
        shapes |= {f"{name}.weight": 32 if name in norms else (32, 32), f"{name}.bias": 32}
    tensors = [(name, np.zeros(shape, np.float32)) for name, shape in shapes.items()]
    _gguf_with(work / "bert.gguf", "bert", fields, tensors)
    yield "gguf", gguf_header(work / "bert.gguf")


def imatrix_seeds(work):
    sums = np.arange(16, dtype=np.float32).reshape(2, 8)
    yield "imatrix", write_records(work / "old", {"a": sums, "b": sums[0]}, "text").read_bytes()
    fields = {"general.type": "imatrix", "imatrix.datasets": ["text"]}
    fields |= {"imatrix.chunk_count": 2, "imatrix.chunk_size": 8}
    tensors = [("a.in_sum2", sums), ("a.counts", np.ones((2, 1), np.float32))]
    yield "imatrix", _gguf_with(work / "new", "llama", fields, tensors)


def image_seeds(_):
    picture = clutter(19, 11)
    exif = picture.getexif()
    exif[0x0112] = 6  # On its side.
    for format in ("JPEG", "PNG", "WEBP"):
        yield "image", encoded(picture, format, exif=exif)
    yield "image", encoded(picture.convert("CMYK"), "JPEG", progressive=True)
    yield "image", encoded(picture.quantize(5), "PNG", transparency=1)
    yield "image", encoded(picture.convert("RGBA"), "WEBP", lossless=True)


def tokenizer_seeds(work):
    pieces = ["<unk>", "<s>", "[CLS]", "▁", "Ġ", "a", "b", "c", "ab", "abc", "##b", "<0x0A>"]
    vocabulary = {piece: id for id, piece in enumerate(pieces)}
    merges = [("a", "b"), ("ab", "c")]
    split = pre_tokenizers.Split(Regex(r"\p{L}+|\s+(?!\S)"), "isolated")
    rewrites = [normalizers.Strip(), normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    for model, normalizer, pre_tokenizer, decoder in [
        (
            models.BPE(vocabulary, merges),
            normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()]),
            pre_tokenizers.Sequence([split, pre_tokenizers.Digits(), pre_tokenizers.ByteLevel()]),
            decoders.ByteLevel(),
        ),
        (
            models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True, fuse_unk=True),
            normalizers.Sequence(rewrites),
            pre_tokenizers.Metaspace(),
            decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()]),
        ),
        (
            models.WordPiece(vocabulary, unk_token="<unk>"),
            normalizers.BertNormalizer(),
            pre_tokenizers.BertPreTokenizer(),
            decoders.WordPiece(),
        ),
    ]:
        tokenizer = Tokenizer(model)
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
        tokenizer.decoder = decoder
        tokenizer.add_special_tokens(["<s>", "<end>"])
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])
        config = {"bos_token": "<s>", "eos_token": {"content": "<end>"}, "chat_template": "a"}
        yield "tokenizer", joined(tokenizer.to_str(), config, TEXT)

    fields = {"model": "llama", "tokens": pieces, "scores": [-1.0 * id for id in range(12)]}
    fields |= {"token_type": [2, 3, 4, *[1] * 8, 6], "bos_token_id": 1, "eos_token_id": 2}
    fields = {f"tokenizer.ggml.{key}": value for key, value in fields.items()}
    yield "gguf", _gguf_with(work / "pieces.gguf", "llama", fields)


def jinja_seeds(_):
    variables = language.VARIABLES | {"messages": language.MESSAGES, "wide": {}}
    sources = ["{{ " + line + " }}" for line in language.EXPRESSIONS]
    sources += [*language.STATEMENTS, *(source for source, _ in language.MISTAKES)]
    for source in [*sources, families.LISTED_CALLS]:
        yield "jinja", joined(source, variables)


def reply_seeds(_):
    for seed in range(60):
        yield "schema", joined(schemas.random_schema(seed), '{"name": [1.5e3, "é\\n", null]}"]}')
    tools = [{"type": "function", "function": FUNCTION}, {"name": "now"}]
    calls = [("add", {"n": 12, "s": 'é"\n'}), ("now", {})]
    # In the order of call_syntaxes().
    names = ["gpt_oss", "gemma4", "qwen3_5", "qwen3", "mistral_listed", "mistral_named", "llama3"]
    for syntax, name in enumerate(names):
        family = families.FAMILIES[name]
        thought = family.reasoning.format("Hm.") if name == "gpt_oss" else "<think>Hm.</think>"
        for flags, text in [(0, family.calls(calls)), (16, family.answer.format('{"a": 1}'))]:
            yield "reply", bytes([syntax, flags]) + joined(tools, f"{thought}{text}</s>")


def request_seeds(_):
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"n": 1}'}}
    hi = {"role": "user", "content": [{"type": "text", "text": "hi"}]}
    chat = {
        "messages": [
            {"role": "developer", "content": "Be brief.", "name": "a"},
            hi,
            {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call, call]},
            {"role": "tool", "tool_call_id": "1", "content": "2"},
            {"role": "system", "content": "\ud83d"},
        ],
        "tools": [{"type": "function", "function": FUNCTION}],
        "tool_choice": {"type": "function", "function": {"name": "add"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": NUMBER}},
        "chat_template_kwargs": {"enable_thinking": False},
        "stream_options": {"include_usage": True},
    }
    sampling = {"temperature": 0.5, "top_p": 0.9, "stream": True}
    openai = sampling | {"seed": 1, "n": 2, "stop": ["a"], "logit_bias": {"1": 2}, "max_tokens": 9}
    response = {
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "hi"}]},
            {
                "type": "reasoning",
                "summary": [],
                "content": [{"type": "reasoning_text", "text": ""}],
            },
            {"type": "function_call", "call_id": "1", "name": "add", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": "2"},
        ],
        "tools": [{"type": "namespace", "name": "a", "tools": [{"type": "function", **FUNCTION}]}],
        "text": {"format": {"type": "json_object"}},
        "reasoning": {"effort": "low"},
    }
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "tenon:SG0u"},
        {"type": "tool_use", "id": "1", "name": "add", "input": {"n": 1}},
    ]
    result = {"type": "tool_result", "tool_use_id": "1", "content": hi["content"], "is_error": True}
    message = {
        "system": hi["content"],
        "messages": [
            hi,
            {"role": "assistant", "content": blocks},
            {"role": "user", "content": [result]},
        ],
        "tools": [{"name": "add", "input_schema": NUMBER}],
        "tool_choice": {"type": "any"},
        "thinking": {"type": "enabled", "budget_tokens": 1024},
    }
    questions = {
        "a": {"type": "choice", "instructions": "Which?", "criteria": {"x": "X", "y": "Y"}},
        "b": {"type": "score", "instructions": "How?", "criteria": ["low", "high"]},
        "c": {"type": "noul", "instructions": "So?", "criteria": {"true": "t", "false": "f"}},
    }
    # In the order of request_targets.cpp.
    bodies = [
        chat | openai | {"logprobs": True, "top_logprobs": 2},
        openai | {"prompt": [[1, 2], [3]], "echo": True, "logprobs": 1},
        response | sampling,
        {"input": ["a", "b"], "dimensions": 4, "encoding_format": "base64"},
        message | sampling | {"max_tokens": 2000, "stop_sequences": ["a"]},
        message,
        {"state": {"k": [1, "é"]}, "questions": questions},
    ]
    for route, body in enumerate(bodies):
        yield "requests", bytes([route]) + json.dumps(body).encode()


def manifest_seeds(_):
    for name in ("frozen.toml", "settings.toml", "model.pin", "routing.json"):
        yield "manifests", (RECORDED / name).read_bytes()
    blob = {"oid": "a" * 40, "size": 3}
    lfs = {"lfs": {"oid": "b" * 64, "size": 9}}
    saved = {"size": 3, "blob_id": "a" * 40, "lfs_sha256": "b" * 64}
    for value in [
        "owner/repo@main:Q4_K_M",
        {"sha": "c" * 40, "weight_map": {"a": "model-1.safetensors"}},
        [{"type": "file", "path": "a/b.json"} | blob, {"type": "file", "path": "c"} | blob | lfs],
        {"format_version": 1, "files": {"a/b": saved}},
    ]:
        yield "manifests", joined(value)


def words_in(sources):
    """The short strings of a parser's source, among which are the keys and values that it knows."""
    files = (path for source in sources.split() for path in (ROOT / source).rglob("*.cpp"))
    words = (word for path in files for word in re.findall(r'"([\w$.-]{1,40})"', path.read_text()))
    return "\n".join(sorted(set(words)))


def write_seeds(folder):
    makers = [model_seeds, encoder_seeds, imatrix_seeds, image_seeds, tokenizer_seeds]
    with tempfile.TemporaryDirectory() as work:
        for make in [*makers, jinja_seeds, reply_seeds, request_seeds, manifest_seeds]:
            for index, (target, content) in enumerate(make(Path(work))):
                (folder / target).mkdir(parents=True, exist_ok=True)
                (folder / target / f"{make.__name__}-{index}").write_bytes(content)
    for target, sources in SOURCES.items():
        (folder / f"{target}.words").write_text(words_in(sources))
    return folder


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
