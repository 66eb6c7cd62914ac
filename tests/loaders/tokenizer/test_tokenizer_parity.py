"""Token ids and decoded text, against `tokenizers` and `sentencepiece`. Nothing may differ."""

import json
import os
import random
import unicodedata
from itertools import compress
from pathlib import Path

import gguf
import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, processors
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from loaders.tokenizer import samples


def assert_same(inputs, ours, theirs):
    wrong = [row for row in zip(inputs, ours, theirs, strict=True) if row[1] != row[2]]
    assert not wrong, f"{len(wrong)} differ, such as {min(wrong, key=lambda r: len(r[0]))!a}"


def compare(drive, model, oracle, count=1500, decode=True, keep=lambda text: True):
    added = oracle.get_added_tokens_decoder()
    names = [token.content for token in added.values()]
    texts = samples.random_texts(1, count, names + [name[:-1] for name in names])
    texts = list(filter(keep, texts))
    ids = [oracle.encode(text, add_special_tokens=False).ids for text in texts]
    answer = drive(model, texts, ids)

    assert answer["size"] == oracle.get_vocab_size()
    assert_same(texts, answer["ids"], ids)
    if decode:
        assert_same(ids, answer["decoded"], [oracle.decode(row) for row in ids])

    wrapped = [oracle.encode(text).ids for text in texts]
    if bos := oracle.encode("").ids[:1]:
        wrapped = [w[1:] if row[:1] == bos else w for w, row in zip(wrapped, ids, strict=True)]
    assert_same(texts, answer["ids_with_special"], wrapped)

    oracle.encode_special_tokens = True
    plain = [oracle.encode(text, add_special_tokens=False).ids for text in texts]
    oracle.encode_special_tokens = False
    assert_same(texts, answer["ids_as_message"], plain)


@pytest.mark.parametrize("lowercase", [True, False])
def test_word_pieces(drive, embedding_model, tmp_path, lowercase):
    oracle = Tokenizer.from_file(str(embedding_model / "tokenizer.json"))
    oracle.no_padding()
    oracle.no_truncation()
    oracle.normalizer = norm.BertNormalizer(lowercase=lowercase)

    def has_only_old_marks(text):
        """`tokenizers` strips accents by the tables of Unicode 8, and so keeps newer ones."""
        marks = (c for c in text if unicodedata.category(c) == "Mn")
        return all(unicodedata.ucd_3_2_0.category(c) == "Mn" for c in marks)

    folder = samples.write_folder(tmp_path, oracle)
    compare(drive, folder, oracle, decode=False, keep=has_only_old_marks)


def test_published_vocabularies(drive):
    folder = os.environ.get("TENON_TEST_VOCAB_DIR")
    if not folder:
        pytest.skip("TENON_TEST_VOCAB_DIR names no folder of .gguf, .gguf.inp and .gguf.out files")
    cases = sorted(Path(folder).glob("*.gguf.inp"))
    assert cases
    separator = b"\n__ggml_vocab_test__\n"
    other_families = ("command-r", "falcon", "mpt")
    for case in cases:
        if case.name.removeprefix("ggml-vocab-").startswith(other_families):
            assert "is not supported" in drive(case.with_suffix(""), fails=True)
            continue
        texts = case.read_bytes().removesuffix(separator).split(separator)
        lines = case.with_suffix(".out").read_text().splitlines()
        ids = [[int(word) for word in line.split()] for line in lines]
        if "qwen" in case.name:  # llama.cpp made the ids, and it leaves out Qwen's NFC.
            kept = [unicodedata.is_normalized("NFC", text.decode()) for text in texts]
            texts, ids = list(compress(texts, kept)), list(compress(ids, kept))
        assert_same(texts, drive(case.with_suffix(""), texts)["ids"], ids)


@pytest.mark.parametrize("container", ["folder", "gguf"])
@pytest.mark.parametrize(("fixture", "name"), [("real_model", "smollm"), ("gpt2_model", "gpt-2")])
def test_real_models(drive, request, tmp_path, fixture, name, container):
    model = request.getfixturevalue(fixture)
    oracle = Tokenizer.from_file(str(model / "tokenizer.json"))
    if container == "gguf":
        model = samples.write_gguf(tmp_path / "v.gguf", samples.byte_level_metadata(oracle, name))
    compare(drive, model, oracle)


@pytest.mark.parametrize("family", samples.PATTERNS)
def test_byte_level_families(drive, tmp_path, family):
    oracle = samples.byte_level(family)
    compare(drive, samples.write_folder(tmp_path, oracle), oracle)
    metadata = samples.byte_level_metadata(oracle, family)
    compare(drive, samples.write_gguf(tmp_path / "v.gguf", metadata), oracle)


@pytest.mark.parametrize("byte_fallback", [True, False])
@pytest.mark.parametrize("family", ["llama2", "mistral"])
def test_sentencepiece_by_merges(drive, tmp_path, family, byte_fallback):
    oracle = samples.sentencepiece_style(family, byte_fallback)
    compare(drive, samples.write_folder(tmp_path, oracle), oracle)


@pytest.mark.parametrize(("fallback", "prefix"), [(True, True), (True, False), (False, True)])
def test_sentencepiece_by_scores(drive, tmp_path, fallback, prefix):
    oracle = samples.train_sentencepiece(fallback, prefix)
    metadata = samples.sentencepiece_metadata(oracle) | {"add_space_prefix": prefix}
    texts = samples.random_texts(2, 1500, ["<s>", "</s>", "<unk>"])
    ids = oracle.encode(texts)
    answer = drive(samples.write_gguf(tmp_path / "v.gguf", metadata), texts, ids)
    # To sentencepiece, the name of a control token is always plain text.
    assert_same(texts, answer["ids_as_message"], ids)
    if fallback:
        assert_same(ids, answer["decoded"], oracle.decode(ids))


def test_olmo(drive, tmp_path):
    oracle = samples.byte_level()
    oracle.normalizer = norm.NFC()
    oracle.pre_tokenizer = pre.ByteLevel(add_prefix_space=False)
    metadata = samples.byte_level_metadata(oracle, "olmo")
    compare(drive, samples.write_gguf(tmp_path / "v.gguf", metadata), oracle, 400)


def test_gemma4(drive, tmp_path):
    """The oracle is put together by transformers. GGUF does not call the marks control tokens."""
    from transformers import GemmaTokenizer

    trained = json.loads(samples.sentencepiece_style("mistral").to_str())["model"]
    merges = [tuple(pair) for pair in trained["merges"]]
    names = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": None, "mask_token": None}
    tokenizer = GemmaTokenizer(trained["vocab"], merges, add_bos_token=True, **names)
    oracle = tokenizer.backend_tokenizer
    oracle.add_special_tokens(["<turn|>", "<|channel>", "<channel|>"])
    compare(drive, samples.write_folder(tmp_path, oracle), oracle, 400)

    metadata = samples.byte_level_metadata(oracle, None) | {"model": "gemma4"}
    metadata["token_type"][-2:] = [int(gguf.TokenType.USER_DEFINED)] * 2
    file = samples.write_gguf(tmp_path / "v.gguf", metadata)
    compare(drive, file, oracle, 400)
    assert drive(file)["end_tokens"] == [oracle.token_to_id(name) for name in ("</s>", "<turn|>")]


def test_phi3_marks_swallow_the_space_after_them(drive, tmp_path):
    oracle = samples.sentencepiece_style("llama2")
    oracle.add_special_tokens([AddedToken("<|user|>", rstrip=True, normalized=False)])
    metadata = samples.sentencepiece_metadata(samples.train_sentencepiece())
    for key, value in {"tokens": "<|user|>", "scores": 0.0, "token_type": 3}.items():
        metadata[key].append(value)
    texts = ["<|user|>\nthe world", "<s> the"]
    answer = drive(samples.write_gguf(tmp_path / "v.gguf", metadata, architecture="phi3"), texts)
    assert answer["ids"] == [oracle.encode(text, add_special_tokens=False).ids for text in texts]


def test_control_tokens_in_gguf_sentencepiece_are_as_in_llama2_json(drive, tmp_path):
    metadata = samples.sentencepiece_metadata(samples.train_sentencepiece())
    oracle = samples.sentencepiece_style("llama2")
    texts = ["Hello</s><s>the world", "a <s> the", "</s>", ""]
    answer = drive(samples.write_gguf(tmp_path / "v.gguf", metadata), texts)
    assert answer["ids_with_special"] == [oracle.encode(text).ids for text in texts]


def test_merges_as_strings_or_pairs(drive, tmp_path):
    oracle = samples.byte_level("qwen2")
    description = json.loads(oracle.to_str())
    assert isinstance(description["model"]["merges"][0], list)
    description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]
    compare(drive, samples.write_folder(tmp_path, description), oracle, 200)


NORMALIZERS = {
    "nfd": norm.NFD(),
    "nfkc": norm.NFKC(),
    "nfkd": norm.NFKD(),
    "lowercase": norm.Lowercase(),
    "strip": norm.Strip(),
    "replace": norm.Sequence([norm.Strip(left=False), norm.Replace(Regex(r"\s{2,}"), " ")]),
}


@pytest.mark.parametrize("name", NORMALIZERS)
def test_normalizers(drive, tmp_path, name):
    oracle = samples.byte_level("llama-bpe")
    oracle.normalizer = NORMALIZERS[name]
    compare(drive, samples.write_folder(tmp_path, oracle), oracle, 400)


BEHAVIORS = ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]
SPLITS = {
    **{name: pre.Split(Regex(r"\s|\p{N}"), name) for name in BEHAVIORS},
    **{f"{name} inverted": pre.Split(Regex(r"\p{L}"), name, invert=True) for name in BEHAVIORS},
    "literal": pre.Split(".", "isolated"),
    "empty matches": pre.Split(Regex(r"\p{L}*"), "isolated"),
    "anchors and escapes": pre.Split(Regex(r"^.|\S$|[\v\u00e9\x{65E5}]|\d"), "removed"),
    "script": pre.Split(Regex(r"\p{Han}+"), "removed"),
    "digits": pre.Digits(individual_digits=False),
    "punctuation": pre.Punctuation("contiguous"),
}


@pytest.mark.parametrize("name", SPLITS)
def test_pre_tokenizers(drive, tmp_path, name):
    oracle = samples.byte_level()
    oracle.pre_tokenizer = pre.Sequence([SPLITS[name], oracle.pre_tokenizer])
    compare(drive, samples.write_folder(tmp_path, oracle), oracle, 300)


def test_prefix_space_and_closing_token(drive, tmp_path):
    oracle = samples.byte_level("qwen2")
    oracle.pre_tokenizer = pre.Sequence([pre.Digits(True), pre.ByteLevel(add_prefix_space=True)])
    special_tokens = [(name, oracle.token_to_id(name)) for name in ("<s>", "</s>")]
    oracle.post_processor = processors.TemplateProcessing("<s> $A </s>", None, special_tokens)
    compare(drive, samples.write_folder(tmp_path, oracle), oracle, 300)


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
def test_metaspace(drive, tmp_path, scheme):
    oracle = samples.sentencepiece_style("mistral")
    oracle.pre_tokenizer = pre.Metaspace(prepend_scheme=scheme, split=True)
    oracle.decoder = decoders.Metaspace(prepend_scheme=scheme)
    folder = samples.write_folder(tmp_path, oracle)
    compare(drive, folder, oracle, 300, decode=False)  # That decoder leaves byte tokens as text.
    ids = oracle.encode("the and the").ids
    assert drive(folder, replies=[ids])["decoded"] == [oracle.decode(ids)]


@pytest.mark.parametrize("family", ["qwen2", "llama2", "mistral"])
def test_added_token_options(drive, tmp_path, family):
    build = samples.byte_level if family == "qwen2" else samples.sentencepiece_style
    oracle = build(family)
    oracle.add_tokens(
        [
            AddedToken("[L]", lstrip=True, normalized=False),
            AddedToken("[R]", rstrip=True, normalized=False),
            AddedToken("[R]x", normalized=False),
            AddedToken("word", single_word=True, normalized=False),
            AddedToken("ke\u0301y pad", normalized=True),
        ]
    )
    oracle.add_special_tokens([AddedToken("[N]", normalized=True, lstrip=True, rstrip=True)])
    compare(drive, samples.write_folder(tmp_path, oracle), oracle, decode=False)
    ids = oracle.encode("a ke\u0301y pad [L] word").ids
    assert drive(tmp_path, replies=[ids])["decoded"] == [oracle.decode(ids)]


def test_invalid_utf8_reads_as_python_repairs_it(drive, tmp_path):
    rng = random.Random(3)
    pool = b"a \x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe2\xed\xf0\xf4\xf5\xff"
    texts = [bytes(rng.choices(pool, k=rng.randrange(10))) for _ in range(2000)]
    oracle = samples.byte_level("qwen2")
    replies = [rng.choices(range(oracle.get_vocab_size()), k=8) for _ in range(2000)]
    answer = drive(samples.write_folder(tmp_path, oracle), texts, replies)
    repaired = [oracle.encode(text.decode(errors="replace")).ids for text in texts]
    assert_same(texts, answer["ids"], repaired)
    assert_same(replies, answer["decoded"], [oracle.decode(ids) for ids in replies])


@pytest.mark.parametrize("family", ["qwen2", "gpt-4o", "llama2"])
def test_long_runs_of_one_class(drive, tmp_path, family):
    build = samples.sentencepiece_style if family == "llama2" else samples.byte_level
    oracle = build(family)
    units = ["a", "A", "7", " ", "\n", " \n", ".", "<", "語", "\u0307\u0323"]
    texts = [unit * 20_000 + "x" for unit in units]
    ids = [oracle.encode(text, add_special_tokens=False).ids for text in texts]
    assert_same(units, drive(samples.write_folder(tmp_path, oracle), texts)["ids"], ids)
