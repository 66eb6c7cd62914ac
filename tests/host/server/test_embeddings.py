"""/v1/embeddings against sentence-transformers."""

import json
import shutil

import numpy as np
import openai
import pytest
from support.gguf_writer import write_gguf
from support.parity import cosines
from support.protocol import CHAT, chat, error_of
from support.tiny_models import add_byte_tokenizer, make_tiny, random_ids

EMBEDDINGS = "/v1/embeddings"
TEXTS = [
    "The quick brown fox jumps over the lazy dog.",
    "Crème brûlée, naïve café: 東京タワー! 🌍",
    "a",
    "",
    "def add(a, b):\n\treturn a + b  # unaffable",
    "Rivers carry silt to the sea, and build deltas there. " * 18,
    "Rivers carry silt to the sea. " * 36 + "Volcanoes build islands of basalt. " * 30,
]


def embed(server, texts, **fields):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)
    reply = client.embeddings.create(model="m", input=texts, **fields)
    assert [item.index for item in reply.data] == list(range(len(reply.data)))
    return [item.embedding for item in reply.data]


def expect_as_theirs(server, folder):
    from sentence_transformers import SentenceTransformer

    theirs = SentenceTransformer(str(folder), device="cpu").encode(TEXTS)
    ours = embed(server, TEXTS)
    print(f"the lowest cosine is {cosines(ours, theirs).min():.7f}")
    assert cosines(ours, theirs).min() >= 0.999
    assert np.linalg.norm(ours, axis=1) == pytest.approx(np.linalg.norm(theirs, axis=1), rel=1e-2)


def with_pooling(folder, mode, normalizes=True):
    kinds = {"": "Transformer", "1_Pooling": "Pooling"} | ({"2": "Normalize"} if normalizes else {})
    modules = [
        {
            "idx": index,
            "name": str(index),
            "path": path,
            "type": f"sentence_transformers.models.{kind}",
        }
        for index, (path, kind) in enumerate(kinds.items())
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir(exist_ok=True)
    width = json.loads((folder / "config.json").read_text())["hidden_size"]
    settings = {"word_embedding_dimension": width, "pooling_mode_mean_tokens": False}
    (folder / "1_Pooling/config.json").write_text(
        json.dumps(settings | {f"pooling_mode_{mode}": True})
    )
    return folder


@pytest.fixture(scope="module")
def bert(serve_for_module, embedding_model):
    return serve_for_module(f"m={embedding_model}")


def test_bert(bert, embedding_model):
    expect_as_theirs(bert, embedding_model)


def test_bert_pooled_by_its_first_token(serve, embedding_model, tmp_path):
    folder = with_pooling(shutil.copytree(embedding_model, tmp_path / "m"), "cls_token", False)
    expect_as_theirs(serve(folder), folder)


@pytest.mark.parametrize("mode", ["lasttoken", "mean_tokens"])
def test_a_qwen3_embedder(serve, real_model, tmp_path, mode):
    """As Qwen3-Embedding is published: without a head, and with an end token after each text."""
    from safetensors.numpy import load_file, save_file
    from tokenizers import Tokenizer, processors

    folder = with_pooling(make_tiny(tmp_path / "m", "qwen3", vocab_size=49152), mode)
    tensors = load_file(folder / "model.safetensors")
    body = {name[6:]: value for name, value in tensors.items() if name.startswith("model.")}
    save_file(body, folder / "model.safetensors", metadata={"format": "pt"})
    tokenizer = Tokenizer.from_file(str(real_model / "tokenizer.json"))
    end = "<|endoftext|>"
    tokenizer.post_processor = processors.TemplateProcessing(f"$A {end}", special_tokens=[(end, 0)])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": end}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    expect_as_theirs(serve(folder), folder)


def test_a_gguf_file_names_its_own_pooling(serve, tmp_path):
    folder = make_tiny(tmp_path / "m", "qwen3")
    path = write_gguf(
        folder, tmp_path / "m.gguf", edit_writer=lambda w: w.add_uint32("qwen3.pooling_type", 3)
    )
    ids = [random_ids(70)]
    assert embed(serve(path), ids) == embed(serve(with_pooling(folder, "lasttoken")), ids)


def test_quantizing_keeps_vectors_unnormalized(serve, tenon, tmp_path):
    folder = with_pooling(make_tiny(tmp_path / "m", "qwen3"), "lasttoken", False)
    tenon("quantize", folder, "--type", "F32", "--out", tmp_path / "m.gguf")
    ids = [random_ids(70)]
    assert embed(serve(tmp_path / "m.gguf"), ids) == embed(serve(folder), ids)


def test_a_vector_has_the_same_bits_alone_and_in_any_batch(bert):
    together = embed(bert, TEXTS * 20)
    assert together[: len(TEXTS)] == [embed(bert, text)[0] for text in TEXTS]
    assert together[-len(TEXTS) :] == together[: len(TEXTS)]


def test_formats_and_dimensions(bert):
    [whole] = embed(bert, TEXTS[0], encoding_format="float")
    assert np.array_equal(np.float32(whole), np.float32(embed(bert, TEXTS[0])[0]))
    [short] = embed(bert, TEXTS[0], dimensions=64)
    assert short == pytest.approx(whole[:64] / np.linalg.norm(whole[:64]), abs=1e-6)


def test_a_text_that_starts_with_the_opening_token_keeps_it(bert):
    counts = [
        bert.post(EMBEDDINGS, {"input": text}).json()["usage"]["prompt_tokens"]
        for text in ("word", "[CLS] word")
    ]
    assert counts == [3, 4]


def test_bad_requests(bert, serve, scripted, tenon, embedding_model):
    long = bert.post(EMBEDDINGS, {"input": ["a", "word " * 600], "truncate": False})
    assert "input[1] has 602 tokens" in error_of(long, 400, "context_length_exceeded", "input")
    unknown = bert.post(EMBEDDINGS, {"input": "a", "prompt_name": "query"})
    assert "no prompt named 'query'" in error_of(unknown, 400, "invalid_value", "prompt_name")
    error_of(
        bert.post(EMBEDDINGS, {"input": "a", "dimensions": 385}), 400, "invalid_value", "dimensions"
    )
    error_of(bert.post(EMBEDDINGS, {"input": []}), 400, "invalid_value", "input")
    assert "/v1/embeddings" in error_of(bert.post(CHAT, chat()), 400, "invalid_value", "model")
    wrong = serve(scripted()).post(EMBEDDINGS, {"input": "a"})
    assert "not an embedding model" in error_of(wrong, 400, "invalid_value", "model")
    assert "embedding model" in tenon("run", embedding_model, "hi", expect=1).stderr


def test_pooling_that_is_missing_is_named(tenon, tmp_path):
    folder = with_pooling(make_tiny(tmp_path / "m", "qwen3"), "max_tokens")
    assert "pooling_mode_max_tokens" in tenon("explain", folder, expect=1).stderr


def test_the_reply_names_each_input_that_was_cut(bert):
    reply = bert.post(EMBEDDINGS, {"input": ["word " * 254, "word " * 398, "a"]}).json()
    assert reply["truncated"] == [{"index": 1, "cut_tokens": 144}]
    assert reply["usage"]["prompt_tokens"] == 256 + 256 + 3
    assert reply["data"][0]["embedding"] == reply["data"][1]["embedding"]
    assert "truncated" not in bert.post(EMBEDDINGS, {"input": "a"}).json()


def test_a_context_below_the_models_limit_cuts_nothing(serve, embedding_model):
    reply = serve(embedding_model, "--context", 64).post(EMBEDDINGS, {"input": "word " * 98})
    assert "input[0] has 100 tokens" in error_of(reply, 400, "context_length_exceeded", "input")


def test_ids_must_be_the_models_own(bert, embedding_model):
    from transformers import AutoTokenizer

    own = AutoTokenizer.from_pretrained(embedding_model)(TEXTS)["input_ids"]
    assert embed(bert, own) == embed(bert, TEXTS)
    # "Hello world" as LangChain sends it, in cl100k_base, and the model's own ids less an end.
    for foreign in ([9906, 1917], own[0][1:], own[0][:-1], [101, 99_999, 102]):
        reply = bert.post(EMBEDDINGS, {"input": [own[0], foreign]})
        message = error_of(reply, 400, "invalid_value", "input")
        assert "input[1]" in message and "check_embedding_ctx_length=False" in message


def edit(folder, changes):
    for name, settings in changes.items():
        path = folder / f"{name}.json"
        path.parent.mkdir(exist_ok=True)
        old = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(old | settings))
    return folder


@pytest.fixture
def small_bert(embedding_model, tmp_path):
    """One random layer, whose vectors depend strongly on the ids, with a cased tokenizer."""
    import torch
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    config = BertConfig(num_hidden_layers=1, initializer_range=0.1, **sizes)
    folder = tmp_path / "m"
    BertModel(config).save_pretrained(folder)
    shutil.copyfile(embedding_model / "tokenizer.json", folder / "tokenizer.json")
    edit(folder, {"tokenizer_config": {"do_lower_case": False}})
    return with_pooling(folder, "mean_tokens")


MODULE, MODEL = "sentence_bert_config", "config_sentence_transformers"
PROMPTS = {"prompts": {"query": "Find what answers: ", "d": "doc "}, "default_prompt_name": "query"}
FIRST = {"pooling_mode_mean_tokens": False, "pooling_mode_cls_token": True}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {MODULE: {"do_lower_case": True, "max_seq_length": 12}},
        {"tokenizer_config": {"do_lower_case": True, "tokenize_chinese_chars": False}},
        {"tokenizer_config": {"model_max_length": 9, "truncation_side": "left"}},
        {MODEL: PROMPTS | {"truncate_dim": 24}, MODULE: {"max_seq_length": 12}},
        {MODEL: PROMPTS, "1_Pooling/config": {"include_prompt": False}},
        {MODEL: PROMPTS, "1_Pooling/config": {"include_prompt": False} | FIRST},
    ],
)
def test_each_setting_is_honoured_and_survives_quantizing(serve, tenon, small_bert, changes):
    folder = edit(small_bert, changes)
    tenon("quantize", folder, "--type", "F32", "--out", folder.parent / "m.gguf")
    server = serve(folder)
    expect_as_theirs(server, folder)
    assert embed(serve(folder.parent / "m.gguf"), TEXTS) == embed(server, TEXTS)


def test_a_decoder_is_lowered_and_cut_before_its_end_token(serve, tenon, tmp_path):
    from tokenizers import Tokenizer, processors

    folder = add_byte_tokenizer(with_pooling(make_tiny(tmp_path / "m", "llama"), "lasttoken"))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.post_processor = processors.TemplateProcessing("$A <end>", None, [("<end>", 257)])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"do_lower_case": True, "max_seq_length": 30}
    edit(folder, {MODULE: settings, MODEL: PROMPTS, "tokenizer_config": {"pad_token": "<pad>"}})
    tenon("quantize", folder, "--type", "F32", "--out", tmp_path / "m.gguf")
    expect_as_theirs(serve(folder), folder)
    expect_as_theirs(serve(tmp_path / "m.gguf"), folder)


def test_a_model_as_sentence_transformers_saves_it(serve, small_bert, tmp_path):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(edit(small_bert, {MODEL: PROMPTS})), device="cpu")
    model.max_seq_length = 20
    model.save(str(tmp_path / "saved"), create_model_card=False)
    server = serve(f"m={tmp_path / 'saved'}")
    expect_as_theirs(server, tmp_path / "saved")
    for name, choice in [("d", {"prompt_name": "d"}), ("", {"prompt": ""})]:
        ours = embed(server, TEXTS, extra_body={"prompt_name": name})
        assert cosines(ours, model.encode(TEXTS, **choice)).min() >= 0.999


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({MODULE: {"modality_config": {"message": {"method": "forward"}}}}, "config.message"),
        ({MODULE: {"transformer_task": "fill-mask"}}, "transformer_task"),
        ({MODULE: {"config_args": {"is_decoder": True}}}, "config_args.is_decoder"),
        ({MODULE: {"max_seq_length": 0}}, "max_seq_length"),
        ({MODEL: {"default_prompt_name": "absent"}}, "default_prompt_name"),
        ({MODEL: {"model_type": "SparseEncoder"}}, "model_type"),
        ({"2/config": {"module_input_name": "token_embeddings"}}, "module_input_name"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named(tenon, small_bert, changes, key):
    assert key in tenon("explain", edit(small_bert, changes), expect=1).stderr
    assert key in json.loads(tenon("inspect", small_bert, "--json").stdout)["load_error"]
    assert tenon("tokenize", small_bert, "--file", "-", stdin="a").stdout == "[101, 1037, 102]\n"
