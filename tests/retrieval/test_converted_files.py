"""Embedding models and rerankers in the files that llama.cpp's own converter writes."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from support.converter import convert_tiny
from support.parity import cosines
from support.pooling import served_vectors
from support.retrieval import DOCUMENTS, EXACT, QUERY, TEXTS, served_scores, their_vectors
from support.tiny_encoders import make_embedder
from support.tiny_models import add_byte_tokenizer, make_tiny, random_ids

pytestmark = pytest.mark.full


@pytest.mark.parametrize("repo", ["FacebookAI/xlm-roberta-base", "answerdotai/ModernBERT-base"])
def test_a_published_encoder_with_its_tokenizer(serve, download, llama_cpp_source, tmp_path, repo):
    from transformers import AutoModel

    # The converter takes no head of pretraining.
    folder, file = tmp_path / "m", tmp_path / "m.gguf"
    AutoModel.from_pretrained(download(repo)).save_pretrained(folder)
    for each in download(repo).glob("*token*.json"):
        shutil.copy(each, folder)
    converter = llama_cpp_source / "convert_hf_to_gguf.py"
    command = [sys.executable, converter, folder, "--outtype", "f32", "--outfile", file]
    subprocess.run(command, check=True)
    texts = TEXTS[:-1]  # The converter keeps no length to cut at.
    assert cosines(served_vectors(serve(file), texts), their_vectors(folder, texts)).min() >= 0.999


@pytest.mark.parametrize("name", ["modernbert", "embeddinggemma"])
def test_a_tiny_embedder(serve, llama_cpp_source, tmp_path, name):
    dense = [(96, None), (64, None)] if name == "embeddinggemma" else []
    folder = make_embedder(tmp_path / "m", name, *dense, normalizes=True)
    flags = ["--sentence-transformers-dense-modules"] if dense else []
    convert_tiny(llama_cpp_source, {tmp_path / "m.gguf": [folder, *flags]})
    ids = [[256, *random_ids(200), 257]]
    converted = served_vectors(serve(tmp_path / "m.gguf", *EXACT), ids)
    assert np.allclose(converted, served_vectors(serve(folder, *EXACT), ids), atol=1e-5)


def test_qwen3_reranker(serve, llama_cpp_source, tmp_path):
    from gguf import GGUFReader
    from transformers import AutoModelForCausalLM, AutoTokenizer

    settings = {"max_position_embeddings": 512, "architectures": ["Qwen3ForCausalLM"]}
    folder = add_byte_tokenizer(make_tiny(tmp_path / "m", "qwen3", **settings))
    (folder / "README.md").write_text("# Qwen3-Reranker")
    (folder / "chat_template.jinja").write_text("unused")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    words = tokenizer["model"]["vocab"]
    words["yes"], words["no"] = words.pop("~"), words.pop("^")
    tokenizer["model"]["merges"] = [["n", "o"]]  # The converter would write no empty list.
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    convert_tiny(llama_cpp_source, {tmp_path / "m.gguf": [folder]})

    pattern = GGUFReader(tmp_path / "m.gguf").fields["tokenizer.chat_template.rerank"].contents()
    model, tokenize = (
        kind.from_pretrained(folder) for kind in (AutoModelForCausalLM, AutoTokenizer)
    )
    expected = []
    for document in DOCUMENTS[:3]:
        text = pattern.format(query=QUERY, document=document)
        ids = tokenize(text, add_special_tokens=False, return_tensors="pt")
        logits = model(ids.input_ids).logits[0, -1].detach()
        expected.append(torch.sigmoid(logits[words["yes"]] - logits[words["no"]]).item())
    scores = served_scores(serve(tmp_path / "m.gguf", *EXACT), QUERY, DOCUMENTS[:3])
    assert scores == pytest.approx(expected, abs=1e-4)
