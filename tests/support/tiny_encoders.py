"""Tiny seeded embedding models and rerankers, written by transformers and sentence-transformers."""

import json

from support.tiny_models import CONFIGS, VOCABULARY, add_byte_tokenizer, make_tiny, randomize

OPENING, CLOSING, PADDING = 256, 257, 258

_BERT = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 330,
    "layer_norm_eps": 1e-3,
}
_MODERNBERT = _BERT | {
    "num_hidden_layers": 4,
    "norm_eps": 1e-3,
    "local_attention": 18,
    "global_rope_theta": 5e4,
    "local_rope_theta": 300.0,
    "pad_token_id": PADDING,
    **dict.fromkeys(["bos_token_id", "cls_token_id"], OPENING),
    **dict.fromkeys(["eos_token_id", "sep_token_id"], CLOSING),
}

# The model type and the settings of each case.
ENCODERS = {
    "bert": ("bert", _BERT),
    "roberta": ("roberta", _BERT | {"type_vocab_size": 1, "pad_token_id": 3}),
    "xlm-roberta": ("xlm-roberta", _BERT | {"type_vocab_size": 1}),
    "mpnet": ("mpnet", _BERT),
    "nomic": ("nomic_bert", _BERT | {"rope_parameters": {"rope_theta": 700.0}}),
    "modernbert": ("modernbert", _MODERNBERT),
    "modernbert-biased": (
        "modernbert",
        _MODERNBERT
        | dict.fromkeys(["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"], True)
        | {"global_attn_every_n_layers": 2, "hidden_activation": "silu"}
        | {"classifier_pooling": "mean", "classifier_activation": "silu"},
    ),
    "embeddinggemma": (
        "gemma3_text",
        CONFIGS["gemma3_text"] | {"use_bidirectional_attention": True},
    ),
}

RERANK_TEMPLATE = (
    "<s>Judge.{% for message in messages %}[{{ message.role }}] {{ message.content }}<end>"
    "{% endfor %}<s>Answer:"
)


def _add_pair_tokenizer(folder, has_types):
    from tokenizers import Tokenizer, processors

    tokenizer = Tokenizer.from_file(str(add_byte_tokenizer(folder) / "tokenizer.json"))
    description = json.loads(tokenizer.to_str())
    closing = "[SEP]" if has_types else "</s>"
    description["added_tokens"][1]["content"] = closing
    tokenizer = Tokenizer.from_str(json.dumps(description))
    kind = processors.BertProcessing if has_types else processors.RobertaProcessing
    tokenizer.post_processor = kind((closing, CLOSING), ("<s>", OPENING))
    tokenizer.save(str(folder / "tokenizer.json"))
    inputs = ["input_ids", "attention_mask", *(["token_type_ids"] if has_types else [])]
    settings = {"tokenizer_class": "TokenizersBackend", "pad_token": "<pad>"}
    settings |= {"model_input_names": inputs, "model_max_length": 320}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def make_encoder(folder, name, *, reranks=False, **settings):
    """A bare encoder, or with `reranks`, a sequence classifier of one label."""
    from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

    model_type, own = ENCODERS[name]
    config = {"model_type": model_type} | own | ({"num_labels": 1} if reranks else {}) | settings
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    kind = AutoModelForSequenceClassification if reranks else AutoModel
    model = kind.from_config(AutoConfig.from_pretrained(folder))
    randomize(model)
    model.save_pretrained(folder)
    # As it was spelled, since transformers writes its own way.
    config["architectures"] = [type(model).__name__]
    (folder / "config.json").write_text(json.dumps(config))
    _add_pair_tokenizer(folder, has_types=model_type in ("bert", "nomic_bert"))
    return folder


def make_embedder(folder, name, *dense, pooling="mean", normalizes=False, **settings):
    """Each of `dense` is the width and the activation of a Dense module."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    bare = make_encoder(folder.with_name(f"{folder.name}-bare"), name, **settings)
    steps = [modules.Transformer(str(bare)), modules.Pooling(64, pooling)]
    for width, activation in dense:
        inputs = steps[-1].get_embedding_dimension()
        steps.append(modules.Dense(inputs, width, activation is not None, activation))
        randomize(steps[-1], len(steps))
    steps += [modules.Normalize()] * normalizes
    SentenceTransformer(modules=steps, device="cpu").save(str(folder), create_model_card=False)
    return folder


def make_judge(folder, false_token=40, **settings):
    """A Qwen3 that reranks by its logits, in the files of Qwen3-Reranker."""
    from sentence_transformers import CrossEncoder
    from sentence_transformers.cross_encoder.modules import LogitScore, Transformer

    bare = add_byte_tokenizer(
        make_tiny(folder.with_name(f"{folder.name}-bare"), "qwen3", **settings)
    )
    (bare / "chat_template.jinja").write_text(RERANK_TEMPLATE)
    options = {"pad_token": "<pad>", "model_max_length": 320}
    steps = [
        Transformer(str(bare), transformer_task="text-generation", processor_kwargs=options),
        LogitScore(true_token_id=7, false_token_id=false_token),
    ]
    prompts = {"query": "Find the answer", "code": "Find the function"}
    model = CrossEncoder(modules=steps, prompts=prompts, default_prompt_name="query", device="cpu")
    model.save(str(folder), create_model_card=False)
    return folder
