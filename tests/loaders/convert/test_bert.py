"""BERT as GGUF: an encoder, with word pieces and no logits."""

import json
import shutil
import subprocess
import sys

import gguf
import pytest
from support.parity import cosines
from support.tiny_models import randomize
from tokenizers import Tokenizer, normalizers

TEXTS = ["The quick brown fox.", "Crème brûlée: 東京タワー! ## unaffable 🌍", "a"]


@pytest.fixture
def vectors(serve):
    def run(model):
        reply = serve(model).post("/v1/embeddings", {"input": TEXTS})
        return [item["embedding"] for item in reply.json()["data"]]

    return run


@pytest.fixture
def tiny(embedding_model, tmp_path):
    """It names no pooling, and so is not normalized. Its rows divide by 256."""
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}
    model = BertModel(BertConfig(vocab_size=30528, num_hidden_layers=2, **sizes))
    randomize(model, 0)
    model.save_pretrained(tmp_path / "tiny")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(embedding_model / name, tmp_path / "tiny" / name)
    return tmp_path / "tiny"


def with_normalizer(folder, **options):
    oracle = Tokenizer.from_file(str(folder / "tokenizer.json"))
    oracle.no_padding()
    oracle.add_tokens(["▁foo", "covid19", "##zzq"])
    oracle.normalizer = normalizers.BertNormalizer(**options)
    oracle.save(str(folder / "tokenizer.json"))
    # BERT's own class would override the normalizer.
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "TokenizersBackend"}')
    return oracle


@pytest.mark.parametrize("name", ["tiny", "embedding_model"])
def test_f32_gives_the_bits_of_the_folder(quantize, vectors, request, name):
    folder = request.getfixturevalue(name)
    assert vectors(quantize(folder, "F32")) == vectors(folder)


@pytest.mark.parametrize("strip_accents", [True, False])
@pytest.mark.parametrize("lowercase", [True, False])
def test_word_pieces_survive(tenon, quantize, tiny, lowercase, strip_accents):
    oracle = with_normalizer(tiny, lowercase=lowercase, strip_accents=strip_accents)
    text = " ".join([*TEXTS, "café [MASK] food ▁foo COVID19 a##zzq", "a" * 101])
    (tiny / "text").write_bytes(text.encode())
    result = tenon("tokenize", quantize(tiny, "F16"), "--file", tiny / "text")
    assert json.loads(result.stdout) == oracle.encode(text).ids


def test_too_long_a_context_names_the_positions(tenon, quantize, tiny):
    result = tenon("explain", quantize(tiny, "F16"), "--context", 600, expect=2)
    assert "position_embd" in result.stderr


@pytest.mark.parametrize(
    ("key", "value"), [("bert.attention.causal", True), ("tokenizer.ggml.token_type_count", 0)]
)
def test_a_setting_that_cannot_work_is_named(tenon, quantize, tiny, key, value):
    file = quantize(tiny, "F16")
    gguf.GGUFReader(file, "r+").fields[key].parts[-1][0] = value
    assert key in tenon("explain", file, expect=1).stderr


@pytest.mark.parametrize(
    ("role", "token"), [("bos", "[CLS]"), ("unknown", "[UNK]"), ("seperator", "[SEP]")]
)
def test_a_special_token_goes_by_its_id_or_its_name(tenon, quantize, tiny, role, token):
    file = quantize(tiny, "F16")
    expected = tenon("tokenize", file, "--file", "-", stdin="a 🌍").stdout

    def hide(word):
        file.write_bytes(file.read_bytes().replace(word.encode(), word.swapcase().encode(), 1))

    hide(f"{role}_token_id")
    assert tenon("tokenize", file, "--file", "-", stdin="a 🌍").stdout == expected
    hide(token)
    assert token in tenon("tokenize", file, "--file", "-", stdin="a", expect=1).stderr


def test_an_older_file_gives_the_id_of_cls(tenon, quantize, tiny):
    file = quantize(tiny, "F16")
    gguf.GGUFReader(file, "r+").fields["tokenizer.ggml.bos_token_id"].parts[-1][0] = 103
    file.write_bytes(file.read_bytes().replace(b"bos_token_id", b"cls_token_id", 1))
    assert json.loads(tenon("tokenize", file, "--file", "-", stdin="a").stdout)[0] == 103


def test_other_rules_are_refused(tenon, tiny, tmp_path):
    with_normalizer(tiny, clean_text=False)
    result = tenon("quantize", tiny, "--out", tmp_path / "out.gguf", expect=1)
    assert "splitting words" in result.stderr


@pytest.mark.full
@pytest.mark.parametrize(("mix", "least"), [("F32", 0.999), ("Q8_0", 0.999), ("Q4_K_M", 0.99)])
@pytest.mark.parametrize("name", ["tiny", "embedding_model"])
def test_llama_cpp_runs_it(quantize, vectors, request, name, mix, least):
    from llama_cpp import Llama

    file = quantize(request.getfixturevalue(name), mix)
    peer = Llama(str(file), embedding=True, verbose=False)
    assert cosines(peer.embed(TEXTS), vectors(file)).min() >= least


@pytest.mark.full
def test_the_file_of_llama_cpps_converter(vectors, llama_cpp_source, embedding_model, tmp_path):
    file = tmp_path / "theirs.gguf"
    converter = [sys.executable, llama_cpp_source / "convert_hf_to_gguf.py"]
    subprocess.run([*converter, embedding_model, "--outtype", "f32", "--outfile", file], check=True)
    assert vectors(file) == vectors(embedding_model)
