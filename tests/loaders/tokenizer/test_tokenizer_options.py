"""The settings beside a vocabulary that change its ids, against transformers and `tokenizers`."""

import json
import string

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from loaders.tokenizer import samples

TEXTS = [
    "Hello World",
    " the HTTPServer",
    "Crème brûlée 東京",
    "a</s>the <late> <LATE>  <think> and",
    "camelCase'S 2024//\n/",
]


def word_pieces(lowercase):
    letters = string.ascii_letters + "èûé東京"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    tokenizer = Tokenizer(models.WordPiece({piece: id for id, piece in enumerate(pieces)}))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(pieces[:5])
    return tokenizer


@pytest.fixture
def compare(drive, tmp_path):
    """Requires the ids of transformers, and returns them with the rest of the assets."""

    def run(tokenizer, model_type, options, **files):
        from transformers import AutoTokenizer

        config = {"model_type": model_type}
        samples.write_folder(tmp_path, tokenizer, config=config, tokenizer_config=options, **files)
        assets = drive(tmp_path, TEXTS)
        oracle = AutoTokenizer.from_pretrained(tmp_path)
        assert assets["ids_with_special"] == [oracle.encode(text) for text in TEXTS]
        return assets

    return run


@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_lower_case": True},
        {"do_lower_case": False, "tokenizer_class": "BertTokenizer"},
        {"do_lower_case": True, "strip_accents": False, "tokenizer_class": "BertTokenizerFast"},
        {"do_lower_case": False, "strip_accents": True, "tokenize_chinese_chars": False},
        {"do_lower_case": True, "tokenizer_class": "PreTrainedTokenizerFast"},
    ],
)
def test_berts_options(compare, lowercase, options):
    compare(word_pieces(lowercase), "bert", options)


@pytest.mark.parametrize("model_type", ["llama", "mistral", "mistral3", "phi3"])
@pytest.mark.parametrize("options", [{}, {"legacy": True}, {"add_prefix_space": False}])
def test_llamas_options(compare, model_type, options):
    tokenizer = samples.sentencepiece_style("llama2")
    compare(tokenizer, model_type, options | {"tokenizer_class": "LlamaTokenizer"})


@pytest.mark.parametrize("adds_space", [False, True])
def test_gpt2s_prefix_space(compare, adds_space):
    tokenizer = samples.byte_level()
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=not adds_space)
    compare(tokenizer, "gpt2", {"add_prefix_space": adds_space})


def test_fix_mistral_regex(compare):
    tokenizer = samples.byte_level("llama-bpe")
    description = json.loads(tokenizer.to_str())
    # transformers mends only a vocabulary of Tekken's size.
    description["added_tokens"] = []
    description["post_processor"] = None
    vocabulary = description["model"]["vocab"]
    vocabulary |= {f"unused{id}": id for id in range(len(vocabulary), 100_001)}
    fixed = compare(description, "mistral", {"fix_mistral_regex": True})
    assert fixed["ids"] != compare(description, "mistral", {})["ids"]


@pytest.mark.parametrize("special", [{}, {"additional_special_tokens": ["<late>"]}])
def test_a_token_only_in_added_tokens_json(compare, special):
    tokenizer = samples.byte_level("qwen2")
    tokenizer.normalizer = normalizers.Lowercase()
    size = tokenizer.get_vocab_size()
    options = {"tokenizer_class": "PreTrainedTokenizerFast"} | special
    assets = compare(tokenizer, "llama", options, added_tokens={"<late>": size})
    assert assets["ids"][3].count(size) == (1 if special else 2)


def test_added_tokens_json_may_not_take_an_id(drive, tmp_path):
    samples.write_folder(tmp_path, samples.byte_level("qwen2"), added_tokens={"<late>": 5})
    assert "added_tokens.json: <late> has the id of" in drive(tmp_path, fails=True)


def test_the_config_overrides_flags_and_names_roles(compare):
    tokenizer = samples.byte_level("qwen2")
    think = tokenizer.token_to_id("<think>")
    entry = {"content": "<think>", "lstrip": True, "rstrip": True, "normalized": False}
    options = {"tokenizer_class": "PreTrainedTokenizerFast", "image_token": "</s>"}
    assets = compare(tokenizer, "llama", options | {"added_tokens_decoder": {think: entry}})
    assert assets["special_tokens"] == {"image_token": "</s>"}


def test_split_special_tokens_is_refused(drive, tmp_path):
    options = {"split_special_tokens": True}
    samples.write_folder(tmp_path, samples.byte_level("qwen2"), tokenizer_config=options)
    assert "split_special_tokens is true" in drive(tmp_path, fails=True)


@pytest.fixture
def ids_in_gguf(drive, tmp_path):
    def run(metadata, texts=TEXTS):
        return drive(samples.write_gguf(tmp_path / "v.gguf", metadata), texts)["ids_with_special"]

    return run


def test_gemma_4_gets_bos_whatever_its_file_says(ids_in_gguf):
    tokenizer = samples.sentencepiece_style("mistral")
    merges = [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]
    metadata = samples.sentencepiece_metadata(samples.train_sentencepiece())
    metadata |= {"model": "gemma4", "merges": merges, "bos_token_id": 1, "add_bos_token": False}
    assert ids_in_gguf(metadata, ["a", "<s>a"]) == [[1, tokenizer.token_to_id("a")]] * 2


def test_gguf_normalizers(ids_in_gguf):
    tokenizer = samples.byte_level("gpt-4o")
    metadata = samples.byte_level_metadata(tokenizer, "gpt-4o")
    metadata |= {f"tokenizer.ggml.normalizer.{key}": True for key in ("lowercase", "nfc")}
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), normalizers.NFC()])
    texts = [*TEXTS, "E\u0301"]
    assert ids_in_gguf(metadata, texts) == [tokenizer.encode(text).ids for text in texts]


def test_gguf_prepend_scheme(ids_in_gguf):
    metadata = samples.sentencepiece_metadata(samples.train_sentencepiece())
    metadata["tokenizer.ggml.metaspace.prepend_scheme"] = "first"
    tokenizer = samples.sentencepiece_style("mistral")
    assert ids_in_gguf(metadata) == [tokenizer.encode(text).ids for text in TEXTS]


def test_gguf_scores_that_a_converter_lost(ids_in_gguf):
    trained = samples.train_sentencepiece()
    metadata = samples.sentencepiece_metadata(trained) | {"scores": [-1000.0] * len(trained)}
    texts = [text for text in samples.random_texts(1, 300) if "▁" not in text]
    assert ids_in_gguf(metadata, texts) == trained.encode(texts, add_bos=True)
