"""Tiny checkpoints as embedding models."""

import json

from support.tiny_models import add_byte_tokenizer

TEXTS = ["The quick brown fox jumps over the lazy dog, and then over the fence.", "a"]


def add_mean_pooling(folder):
    """Adds the files of sentence-transformers, and a tokenizer."""
    kinds = {"Transformer": "", "Pooling": "1_Pooling"}
    modules = [{"type": f"sentence_transformers.models.{k}", "path": v} for k, v in kinds.items()]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text('{"pooling_mode_mean_tokens": true}')
    return add_byte_tokenizer(folder)


def transformers_means(folder, texts=TEXTS):
    """For each text, the mean of its last hidden rows."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    model = AutoModel.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        rows = [model(torch.tensor([tokenizer(text).input_ids]))[0][0] for text in texts]
    return [row.mean(0).numpy() for row in rows]


def served_vectors(server, texts=TEXTS):
    reply = server.post("/v1/embeddings", {"input": texts}).json()
    return [item["embedding"] for item in reply["data"]]
