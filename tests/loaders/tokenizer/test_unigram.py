"""Unigram models and SentencePiece's character map, against `tokenizers`. Nothing may differ."""

import base64
import json
from pathlib import Path

import gguf
import pytest
from huggingface_hub import hf_hub_download
from loaders.tokenizer.test_tokenizer_parity import assert_same
from tokenizers import Tokenizer, decoders, models
from tokenizers import pre_tokenizers as pre

from loaders.tokenizer import samples


@pytest.fixture(scope="module")
def xlm_roberta():
    return Path(hf_hub_download("FacebookAI/xlm-roberta-base", "tokenizer.json"))


def as_gguf(description, path, as_ollama=False):
    pieces, scores = zip(*description["model"]["vocab"], strict=True)
    kinds = [gguf.TokenType.NORMAL] * len(pieces)
    for token in description["added_tokens"]:
        kinds[token["id"]] = gguf.TokenType.CONTROL
    kinds[description["model"]["unk_id"]] = gguf.TokenType.UNKNOWN
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_tokenizer_model("t5")
    writer.add_token_list(pieces)
    writer.add_token_scores(scores)
    writer.add_token_types(kinds)
    writer.add_add_space_prefix(True)
    writer.add_remove_extra_whitespaces(True)
    letters = description["normalizer"]["precompiled_charsmap"]
    writer.add_precompiled_charsmap(list(letters) if as_ollama else base64.b64decode(letters))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("container", ["folder", "gguf", "ollama"])
def test_xlm_roberta_on_random_unicode(drive, xlm_roberta, tmp_path, container):
    oracle = Tokenizer.from_file(str(xlm_roberta))
    if container != "folder":
        description = json.loads(xlm_roberta.read_text())
        model = as_gguf(description, tmp_path / "m.gguf", container == "ollama")
    else:
        model = samples.write_folder(tmp_path, json.loads(xlm_roberta.read_text()))
    texts = samples.random_texts(1, 20_000, ["<s>", "</s>", "<mask>", "<unk>"])
    ids = [each.ids for each in oracle.encode_batch(texts, add_special_tokens=False)]
    answer = drive(model, texts, ids)
    assert_same(texts, answer["ids"], ids)
    assert_same(ids, answer["decoded"], oracle.decode_batch(ids))


def test_normalization_makes_no_control_token(drive, xlm_roberta, tmp_path):
    oracle, texts = Tokenizer.from_file(str(xlm_roberta)), ["<mask\x1c>"]
    mask = oracle.token_to_id("<mask>")
    assert mask in oracle.encode(texts[0]).ids
    model = samples.write_folder(tmp_path, json.loads(xlm_roberta.read_text()))
    assert mask not in drive(model, texts, [])["ids"][0]


def small_unigram():
    pieces = ["<unk>", "<s>", "▁", "a", "aa", "aaa", "b", "ab", "<", "s", ">", "éa"]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.5) for piece in pieces], unk_id=0))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens(["<unk>", "<s>"])
    return tokenizer


def test_ties_and_runs_of_unknown_characters(drive, tmp_path):
    oracle = small_unigram()
    texts = ["a" * n + tail for n in range(9) for tail in ("", "b", "xyz", "x y", "ééa", " <s>a")]
    ids = [oracle.encode(text).ids for text in texts]
    assert_same(texts, drive(samples.write_folder(tmp_path, oracle), texts)["ids"], ids)


def test_a_message_cannot_spell_a_control_token(drive, tmp_path):
    answer = drive(samples.write_folder(tmp_path, small_unigram()), ["<s>"])
    assert (answer["ids"], answer["ids_as_message"]) == ([[1]], [[2, 8, 9, 10]])


@pytest.mark.parametrize(
    ("charsmap", "cause"),
    [
        ("!!!!", "not base64"),
        ("", "whole trie"),
        ("EAAAAAAAAAA=", "whole trie"),
        ("BAAAAAAAAAD/", "UTF-8"),
    ],
)
def test_a_broken_character_map_is_named(drive, tmp_path, charsmap, cause):
    description = json.loads(small_unigram().to_str())
    description["normalizer"] = {"type": "Precompiled", "precompiled_charsmap": charsmap}
    assert cause in drive(samples.write_folder(tmp_path, description), fails=True)
