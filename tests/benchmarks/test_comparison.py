"""The parts of the speed comparison that need no clock and no peer."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.chart import MET, MISSED, svg
from benchmarks.report import Ceilings, Ratio, Results, Row, markdown
from benchmarks.rounds import run_rounds
from benchmarks.shaped_gguf import write_shaped_gguf
from benchmarks.shapes import MIXES, SHAPES, Cost, DeltaNet, Latent, Mamba, cost, tensors

SMALL = replace(SHAPES["qwen3-0.6b"], layers=2, hidden=256, ffn=512, heads=2, kv_heads=1)
SMALL = replace(SMALL, vocabulary=300)
HYBRID = replace(SMALL, architecture="qwen35", layers=4, head_dim=256, delta=DeltaNet(2, 128))
CONVOLVING = replace(SMALL, architecture="lfm2", pattern="ca")
MAMBA = replace(
    SMALL, architecture="nemotron_h", layers=3, pattern="M*-", mamba=Mamba(8, 64, 16, 2)
)
EXPERTS = replace(SMALL, architecture="qwen3moe", ffn=256, tied=False, experts=16, experts_used=2)
LATENT = replace(EXPERTS, architecture="deepseek2", tied=True, latent=Latent(256, 64, 288, 2))
OTHERS = (HYBRID, CONVOLVING, MAMBA, LATENT)


def logits_of(tenon, file, ids):
    tenon("logits", file, "--ids", ",".join(map(str, ids)), "--out", file.with_suffix(".npy"))
    return np.load(file.with_suffix(".npy"))


@pytest.mark.parametrize(
    ("shape", "mix"),
    [*((SMALL, mix) for mix in MIXES), *((each, "Q4_K_M") for each in OTHERS)],
)
def test_a_shaped_file_reads_back_and_runs(tenon, tmp_path, shape, mix):
    import gguf

    file = tmp_path / "shaped.gguf"
    write_shaped_gguf(shape, MIXES[mix], file)

    stored = gguf.GGUFReader(file).tensors
    expected = [(tensor.name, tensor.size) for tensor in tensors(shape, MIXES[mix])]
    assert [(tensor.name, tensor.n_bytes) for tensor in stored] == expected
    for matrix in (t for t in stored if t.n_elements > 10_000):
        assert 0.014 < gguf.dequantize(matrix.data, matrix.tensor_type).std() < 0.028
    assert 0.1 < logits_of(tenon, file, [1, 2, 3]).std() < 10


def test_tokens_stay_unlike_through_the_layers_so_that_they_choose_unlike_experts(tenon, tmp_path):
    file = tmp_path / "shaped.gguf"
    write_shaped_gguf(replace(EXPERTS, layers=12, heads=32), MIXES["Q4_K_M"], file)
    likeness = np.corrcoef(logits_of(tenon, file, range(32)))
    assert likeness[np.triu_indices(32, 1)].mean() < 0.1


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


def row(case="4b", part="decode", target=1.2, **samples):
    return Row(case, part, "model", part, target, samples, Cost(2, 5), Ceilings(100, 1000))


def test_the_ratio_is_to_the_faster_peer_and_taken_within_rounds():
    one = row(Tenon=[10, 40, 30], slow=[5, 5, 5], fast=[10, 10, 20], resting=[1, 1])
    assert one.ratio == Ratio(median=1.5, low=1, high=4)
    table = markdown(Results("cpu", 2, rows=[one, replace(one, target=2)]))
    assert "| 30.0 | 5.0 | 10.0 | (1.0) | **1.50** (1.00 to 4.00) | 1.2 | 60% read |" in table
    assert "| 2, missed |" in table


@pytest.mark.parametrize(("every_round", "fewest"), [(False, 2), (True, 5)])
def test_only_a_peer_that_is_far_behind_another_sits_out(every_round, fewest):
    speeds = {
        "Tenon": {"prefill": 1, "decode": 99},
        "one": {"prefill": 7, "decode": 9},
        "other": {"prefill": 10, "decode": 10},
        "unable": {},
    }
    entrants = {
        name: lambda parts, rates=rates: {part: rates[part] for part in parts if part in rates}
        for name, rates in speeds.items()
    }
    samples = run_rounds(entrants, ["prefill", "decode"], 5, every_round=every_round)
    assert samples["prefill"] == {"Tenon": [1] * 5, "one": [7] * fewest, "other": [10] * 5}
    assert samples["decode"] == {"Tenon": [99] * 5, "one": [9] * 5, "other": [10] * 5}


def test_saved_rows_merge_in_the_order_of_the_table(tmp_path):
    results = Results("cpu", 2)
    results.put(row("BF16", Tenon=[1], peer=[2]))
    results.put(row(Tenon=[1], peer=[2]))
    results.save(tmp_path / "results.json")

    results = Results.load(tmp_path / "results.json")
    results.put(row(Tenon=[3], peer=[2]))
    assert results.rows == [row(Tenon=[3], peer=[2]), row("BF16", Tenon=[1], peer=[2])]
    met, missed, *_ = ElementTree.fromstring(svg(results)).findall("{*}circle")
    assert (met.get("fill"), missed.get("fill")) == (MET, MISSED)
    assert float(met.get("cx")) > float(missed.get("cx"))
