"""The parts of the speed comparison that need no clock and no peer."""

import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.report import Ceilings, Ratio, markdown, summarize
from benchmarks.shaped_gguf import write_shaped_gguf
from benchmarks.shapes import MIXES, SHAPES, Cost, cost, tensors

SMALL = replace(SHAPES["qwen3-0.6b"], layers=2, hidden=256, ffn=512, heads=2, kv_heads=1)
SMALL = replace(SMALL, vocabulary=300)


@pytest.mark.parametrize("mix", MIXES)
def test_a_shaped_file_reads_back_and_runs(tenon, tmp_path, mix):
    import gguf

    file = tmp_path / "shaped.gguf"
    write_shaped_gguf(SMALL, MIXES[mix], file)

    stored = gguf.GGUFReader(file).tensors
    expected = [(tensor.name, tensor.size) for tensor in tensors(SMALL, MIXES[mix])]
    assert [(tensor.name, tensor.n_bytes) for tensor in stored] == expected
    assert all(np.isfinite(gguf.dequantize(t.data, t.tensor_type)).all() for t in stored)
    output = tenon("bench", file, "--prompt", 4, "--generate", 3, "--repeat", 1, "--json").stdout
    assert json.loads(output)["decode_tokens_per_s"] > 0


@pytest.mark.parametrize(
    ("name", "billions"), [("qwen3-0.6b", 0.6), ("qwen3-4b", 4.0), ("qwen3-30b-a3b", 3.0)]
)
def test_a_decode_step_multiplies_each_active_weight_once(name, billions):
    step = cost(SHAPES[name], MIXES["Q4_K_M"], rows=1, sequences=1, position=0)
    assert step.multiply_adds == pytest.approx(billions * 1e9, rel=0.02)


def test_sequences_share_the_weights_but_not_the_cache():
    mix = MIXES["Q8_0"]
    weights = sum(t.size for t in tensors(SMALL, mix) if t.name != "output_norm.weight")
    cache = 100 * SMALL.layers * 2 * SMALL.head_dim * 2
    assert cost(SMALL, mix, rows=4, sequences=4, position=100).bytes_read == weights / 4 + cache


def test_ratios_are_taken_within_rounds():
    rates = {"Tenon": [10.0, 40.0, 30.0], "peer": [10.0, 10.0, 20.0]}
    ours, theirs = summarize("file", "decode", rates, Cost(2, 5), Ceilings(100, 1000))
    assert (ours.tokens_per_s, ours.share_of_read, ours.share_of_multiply_add) == (30, 0.6, 0.15)
    assert theirs.tenon_ratio == Ratio(median=1.5, low=1, high=4)
    assert "| peer | 10.0 | 1.50 (1.00 to 4.00) | 20% | 5% |" in markdown([ours, theirs])
