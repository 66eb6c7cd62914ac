"""Kimi's folders, whose tokenizer is a file of tiktoken's ranks."""

import base64
import json
import sys

import pytest
from transformers.convert_slow_tokenizer import bytes_to_unicode

from loaders.tokenizer import samples

BYTE_OF = {character: byte for byte, character in bytes_to_unicode().items()}
SIZE = 4000
TEXTS = samples.random_texts(3, 1500)


@pytest.fixture(scope="module")
def ranks():
    vocabulary = samples.byte_level().get_vocab()
    tokens = sorted(vocabulary, key=vocabulary.get)
    return {bytes(map(BYTE_OF.get, token)): rank for rank, token in enumerate(tokens)}


def write_folder(folder, ranks, tokenizer_class="TikTokenTokenizer"):
    lines = [f"{base64.b64encode(token).decode()} {rank}\n" for token, rank in ranks.items()]
    (folder / "tiktoken.model").write_text("".join(lines))
    added = {SIZE: {"content": "[BOS]"}, SIZE + 2: {"content": "<|im_end|>", "special": True}}
    settings = {"tokenizer_class": tokenizer_class, "added_tokens_decoder": added}
    (folder / "tokenizer_config.json").write_text(
        json.dumps(settings | {"eos_token": "<|im_end|>"})
    )
    return folder


@pytest.mark.full
def test_ids_equal_tiktokens(drive, tmp_path, ranks, monkeypatch):
    monkeypatch.syspath_prepend(f"{sys.prefix}/clients")
    import tiktoken

    pattern = "|".join(samples.PATTERNS["kimi-k2"])
    oracle = tiktoken.Encoding("kimi", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    answer = drive(write_folder(tmp_path, ranks), TEXTS)
    assert answer["ids_with_special"] == [oracle.encode(text) for text in TEXTS]


def test_texts_come_back_and_added_tokens_count(drive, tmp_path, ranks):
    folder = write_folder(tmp_path, ranks)
    answer = drive(folder, ["the<|im_end|>", *TEXTS])
    assert answer["ids"][0] == [ranks[b"the"], len(ranks) + 2]
    assert answer["end_tokens"] == [len(ranks) + 2]
    assert drive(folder, [], answer["ids"][1:])["decoded"] == TEXTS


def test_a_missing_rank_is_named(drive, tmp_path, ranks):
    folder = write_folder(tmp_path, {token: rank for token, rank in ranks.items() if rank != 300})
    assert "line 301" in drive(folder, fails=True)


def test_a_file_that_is_cut_off_is_named(drive, tmp_path, ranks):
    folder = write_folder(tmp_path, dict(list(ranks.items())[:900]))
    assert "cut off after 900 of 4000" in drive(folder, fails=True)


def test_another_class_has_an_unknown_pattern(drive, tmp_path, ranks):
    assert "only as tiktoken.model" in drive(write_folder(tmp_path, ranks, "Other"), fails=True)
