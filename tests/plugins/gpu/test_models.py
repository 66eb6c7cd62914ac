"""Whole tiny models on emulated GPUs alone, against the reference plugin."""

import numpy as np
import pytest
from parity.cases import CASES
from support.parity import assert_exact_gate, assert_same_bits
from support.pooling import served_vectors
from support.retrieval import EXACT, TEXTS
from support.tiny_encoders import make_embedder
from support.tiny_models import make_tiny, random_ids

# Between them, they have each op that Llama and Qwen3.5 lack.
DECODERS = ["lfm2-moe", "lfm3", "granite4-hybrid-moe", "nemotron-h-latent", "glm4-moe"]
DECODERS += ["deepseek-v3"]


@pytest.mark.parametrize("plugin", ["cuda", pytest.param("hip", marks=pytest.mark.full)])
@pytest.mark.parametrize("name", DECODERS)
def test_a_decoder(tenon, emulated, tmp_path, name, plugin):
    model_type, _, settings = CASES[name]
    folder, out = make_tiny(tmp_path / "m", model_type, **settings), tmp_path / "logits.npy"

    def logits(backend, *flags):
        words = ["--ids", ",".join(map(str, random_ids(50))), "--out", out, "--context", 64]
        env = emulated(plugin, memory_mib=400)
        tenon("logits", folder, *words, "--backend", backend, *EXACT, *flags, env=env)
        return np.load(out)

    on_gpu = logits(plugin)
    assert_exact_gate(on_gpu, logits("reference"))
    assert_same_bits(logits(plugin, "--chunk", 7), on_gpu, "chunks of 7")


@pytest.mark.parametrize("name", ["glm5", "deepseek-v4", "qwen3.8-flash-next", "inkling2"])
def test_what_a_gpu_refuses_runs_on_the_cpu(tenon, emulated, tmp_path, name):
    model_type, _, settings = CASES[name]
    folder, out = make_tiny(tmp_path / "m", model_type, **settings), tmp_path / "logits.npy"
    env = emulated("cuda", memory_mib=400)

    def logits(backend):
        words = ["--ids", ",".join(map(str, random_ids(60))), "--out", out, "--context", 64]
        tenon("logits", folder, *words, "--backend", backend, *EXACT, env=env)
        return np.load(out)

    plan = tenon("explain", folder, "--backend", "cuda,cpu", "--context", 64, env=env).stdout
    assert "no kernel for" in plan
    assert_exact_gate(logits("cuda,cpu"), logits("reference"))


@pytest.mark.parametrize("name", ["mpnet", "modernbert"])
def test_an_encoder(serve, emulated, tmp_path, name):
    folder = make_embedder(tmp_path / "m", name, pooling="cls")

    def vectors(backend):
        server = serve(folder, *EXACT, "--backend", backend, env=emulated("cuda", memory_mib=400))
        return np.array(served_vectors(server, TEXTS[:2]), np.float32)

    assert_exact_gate(vectors("cuda"), vectors("reference"))
