"""What is read from a model's files beside the tokenizer, and what is refused."""

import json

import pytest

from loaders.tokenizer import samples


@pytest.fixture
def tokenizer():
    return samples.byte_level("qwen2")


@pytest.fixture
def load_folder(drive, tmp_path, tokenizer):
    return lambda *texts, **files: drive(samples.write_folder(tmp_path, tokenizer, **files), texts)


@pytest.fixture
def load_gguf(drive, tmp_path, tokenizer):
    def load(changes, *texts, **options):
        metadata = samples.byte_level_metadata(tokenizer, "qwen2") | changes
        return drive(samples.write_gguf(tmp_path / "v.gguf", metadata), texts, **options)

    return load


@pytest.mark.full
@pytest.mark.parametrize("fixture", ["real_model", "gpt2_model"])
def test_real_models_match_transformers(drive, request, fixture):
    from transformers import AutoTokenizer

    folder = request.getfixturevalue(fixture)
    oracle = AutoTokenizer.from_pretrained(folder)
    assets = drive(folder, ["Hello there"])
    assert assets["ids_with_special"] == [oracle.encode("Hello there")]
    assert (assets["bos"], assets["eos"]) == (oracle.bos_token_id, oracle.eos_token_id)
    assert assets["end_tokens"] == [oracle.eos_token_id]
    assert assets["chat_template"] == (oracle.chat_template or "")
    assert assets["special_tokens"].items() <= oracle.special_tokens_map.items()
    assert assets["special_tokens"].keys() >= {"bos_token", "eos_token"}
    assert assets["warnings"] == []


def test_end_tokens_are_the_union_of_all_files(load_folder, tokenizer):
    assets = load_folder(
        config={"eos_token_id": 7, "text_config": {"eos_token_id": [5, 7, -1]}},
        generation_config={"eos_token_id": [9, 3]},
        tokenizer_config={"eos_token": {"content": "</s>"}, "bos_token": None},
    )
    assert assets["end_tokens"] == [3, 5, 7, 9, tokenizer.token_to_id("</s>")]
    assert assets["special_tokens"] == {"eos_token": "</s>"}
    assert assets["bos"] is None


def test_settings_add_and_promote_special_tokens(load_folder, tokenizer):
    size, think = tokenizer.get_vocab_size(), tokenizer.token_to_id("<think>")
    assets = load_folder(
        "<late><think>",
        tokenizer_config={
            "added_tokens_decoder": {str(size): {"content": "<late>", "special": True}},
            "additional_special_tokens": ["<think>"],
            "pad_token": "<absent>",
        },
        special_tokens_map={"eos_token": "<late>"},
    )
    assert assets["ids"] == [[size, think]]
    assert not {size, think} & set(assets["ids_as_message"][0])
    assert assets["eos"] == size
    assert "'<absent>' is not in tokenizer.json" in assets["warnings"][0]


def test_sampling_defaults(load_folder):
    assert set(load_folder()["sampling"].values()) == {None}
    stated = {"temperature": 0.5, "top_p": 0.75, "min_p": 0.125, "repetition_penalty": 1.25}
    stated["top_k"] = 20
    assert load_folder(generation_config=stated)["sampling"] == stated
    greedy = load_folder(generation_config=stated | {"do_sample": False, "top_k": -1})
    assert greedy["sampling"] == stated | {"temperature": 0, "top_k": 0}


def test_a_bad_sampling_default_is_blamed_on_the_model(drive, tmp_path, tokenizer):
    folder = samples.write_folder(tmp_path, tokenizer, generation_config={"temperature": -1})
    assert f"{tmp_path}: in its generation config, temperature" in drive(folder, fails=True)


def test_template_sources_in_rising_precedence(load_folder, tmp_path):
    assert load_folder()["chat_template"] == ""
    assert load_folder(chat_template={"chat_template": "json"})["chat_template"] == "json"
    assert load_folder(tokenizer_config={"chat_template": "text"})["chat_template"] == "text"
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "list"}]
    assert load_folder(tokenizer_config={"chat_template": named})["chat_template"] == "list"
    assert "'default'" in load_folder(tokenizer_config={"chat_template": named[:1]})["warnings"][0]
    (tmp_path / "chat_template.jinja").write_text("jinja\n")
    assert load_folder()["chat_template"] == "jinja\n"


def test_the_tool_use_template(load_folder, load_gguf, tmp_path):
    def templates(assets):
        return assets["chat_template"], assets["tool_use_template"]

    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "list"}]
    assert templates(load_folder(tokenizer_config={"chat_template": named[:1]})) == ("tools",) * 2
    assert templates(load_folder(tokenizer_config={"chat_template": named})) == ("list", "tools")
    (tmp_path / "chat_template.jinja").write_text("jinja")
    assert templates(load_folder()) == ("jinja", "")
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates/tool_use.jinja").write_text("file")
    assert templates(load_folder()) == ("jinja", "file")
    keys = {"tokenizer.chat_template": "a", "tokenizer.chat_template.tool_use": "b"}
    assert templates(load_gguf(keys)) == ("a", "b")


def test_gguf_assets_from_every_shard(drive, tmp_path, tokenizer):
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    metadata = samples.byte_level_metadata(tokenizer, "qwen2") | {
        "eos_token_id": tokenizer.token_to_id("</s>"),
        "eot_token_id": 4,
        "eom_token_id": 5,
        "tokenizer.chat_template": "{{ messages }}",
        "general.sampling.temp": 0.5,
        "general.sampling.top_p": 0.75,
        "general.sampling.min_p": 0.125,
        "general.sampling.penalty_repeat": 1.25,
        "general.sampling.top_k": 20,
    }
    samples.write_gguf(tmp_path / "v.gguf", metadata, shards=2)
    for shard in (1, 2):
        assets = drive(tmp_path / f"v-0000{shard}-of-00002.gguf")
        assert assets["end_tokens"] == [4, 5, *map(tokenizer.token_to_id, ["</s>", "<|im_end|>"])]
        assert assets["chat_template"] == "{{ messages }}"
        assert assets["special_tokens"] == {"bos_token": "<s>", "eos_token": "</s>"}
        assert assets["sampling"] == {
            "temperature": 0.5,
            "top_p": 0.75,
            "min_p": 0.125,
            "repetition_penalty": 1.25,
            "top_k": 20,
        }


def test_gguf_end_of_message_ends_no_gpt_oss_reply(load_gguf, tokenizer):
    tokenizer.add_special_tokens(["<|end|>"])
    assert load_gguf({})["end_tokens"] == [tokenizer.token_to_id("<|end|>")]
    tokenizer.add_special_tokens(["<|return|>", "<|call|>"])
    assert load_gguf({})["end_tokens"] == [*map(tokenizer.token_to_id, ["<|return|>", "<|call|>"])]


def test_gguf_bos_and_eos_settings(load_gguf, tokenizer):
    bos, eos, a = map(tokenizer.token_to_id, ["<s>", "</s>", "a"])
    both = {"add_bos_token": True, "add_eos_token": True, "eos_token_id": eos}
    assert load_gguf(both, "a", "<s>a")["ids_with_special"] == [[bos, a, eos]] * 2
    assert load_gguf(both | {"token_type": None}, "</s>")["ids"] == [[eos]]
    assert load_gguf({"pre": "llama-bpe", "add_bos_token": False}, "a")["ids_with_special"] == [[a]]
    assert "not a token" in load_gguf({"eos_token_id": 10**6})["warnings"][0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pre": "novel"}, "the pre-tokenizer 'novel' is not supported"),
        ({"pre": None}, "does not name its pre-tokenizer"),
        ({"model": "rwkv"}, "the tokenizer model 'rwkv' is not supported"),
        ({"model": None}, "holds no tokenizer"),
        ({"merges": None}, "tokenizer.ggml.merges"),
        ({"merges": ["ab"]}, "the merge 'ab' is not a pair"),
        ({"merges": ["a nowhere"]}, "needs 'nowhere', which is not a token"),
        ({"token_type": [1]}, "but 1 token types"),
        ({"tokens": ["a"], "token_type": [9]}, "token 0 has the unknown type 9"),
        ({"model": "llama", "scores": [0.0]}, "but 1 scores"),
    ],
)
def test_bad_gguf(load_gguf, changes, message):
    error = load_gguf(changes, fails=True)
    assert message in error
    assert "v.gguf" in error


def split_on(pattern):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("model.type", "WordLevel", "model.type is 'WordLevel', which is not supported"),
        ("model.dropout", 0.1, "model.dropout"),
        ("model.end_of_word_suffix", "</w>", "model.end_of_word_suffix is '</w>'"),
        ("model.vocab", [], "model.vocab is [], but must be an object"),
        ("model.vocab.a", 2**30, "model.vocab.a has the impossible id"),
        ("model.vocab.a", 2**64 - 1, f"model.vocab.a is {2**64 - 1}, but must be an integer from"),
        ("model.vocab.a", 0, "has the same id as"),
        ("model.merges.3", ["a"], "model.merges[3] is not a pair"),
        ("added_tokens.0.id", -1, "the added token '<s>' has the id -1"),
        ("added_tokens.0", {"id": 1}, "added_tokens[0].content is missing"),
        ("normalizer", {"type": "Nmt"}, "normalizer.type is 'Nmt'"),
        ("pre_tokenizer.pretokenizers.0", {"type": "Novel"}, "pretokenizers[0].type is 'Novel'"),
        ("pre_tokenizer.pretokenizers.0", split_on("("), "'(' does not compile"),
        ("pre_tokenizer.pretokenizers.0", split_on("[a&&b]"), "uses '&&'"),
        ("pre_tokenizer.pretokenizers.0", split_on(r"\h"), r"uses '\h'"),
        (
            "post_processor",
            {"type": "NovelProcessing"},
            "post_processor.type is 'NovelProcessing'",
        ),
        ("decoder", {"type": "WordPiece"}, "decoder.type is 'WordPiece'"),
    ],
)
def test_bad_tokenizer_json(drive, tmp_path, tokenizer, place, value, message):
    parent = description = json.loads(tokenizer.to_str())
    *parents, last = [int(key) if key.isdigit() else key for key in place.split(".")]
    for key in parents:
        parent = parent[key]
    parent[last] = value
    error = drive(samples.write_folder(tmp_path, description), fails=True)
    assert message in error
    assert "tokenizer.json" in error


def test_bad_folders(drive, tmp_path, tokenizer):
    assert "has no tokenizer.json" in drive(tmp_path, fails=True)
    (tmp_path / "tokenizer.model").touch()
    assert "only as tokenizer.model" in drive(tmp_path, fails=True)
    samples.write_folder(tmp_path, tokenizer, generation_config={"eos_token_id": [1, "2"]})
    error = drive(tmp_path, fails=True)
    assert 'generation_config.json: eos_token_id[1] is "2", but must be an integer' in error
