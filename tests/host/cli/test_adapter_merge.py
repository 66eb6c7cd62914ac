"""Merges, against NumPy on the deltas that peft computes."""

import json
import warnings

import numpy as np
import pytest
from support.adapters import make_adapter, peft_logits
from support.parity import assert_exact_gate
from support.tiny_models import make_tiny, random_ids

TOLERANCE = 1e-5  # Of a delta's largest entry.


def deltas(base, adapter):
    import peft
    from transformers import AutoModelForCausalLM

    with warnings.catch_warnings(action="error", category=UserWarning):  # As of missing keys.
        model = peft.PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), adapter)
    return {
        name: module.get_delta_weight("default").detach().numpy().astype(np.float64)
        for name, module in model.named_modules()
        if isinstance(module, peft.tuners.lora.LoraLayer)
    }


@pytest.fixture(scope="module")
def adapters(bare_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapters")
    kinds = [{}, {"r": 3, "use_rslora": True}, {"rank_pattern": {"q_proj": 2}, "dtype": "bfloat16"}]
    return [make_adapter(bare_model, folder / str(n), seed=n, **k) for n, k in enumerate(kinds)]


@pytest.fixture
def merge(tenon, bare_model, tmp_path):
    """The report, and for each matrix the merged delta and those that it came from."""

    def run(adapters, *flags):
        out = tmp_path / "merged"
        result = tenon("adapter", "merge", *adapters, "--out", out, "--json", *flags)
        merged, *inputs = (deltas(bare_model, each) for each in (out, *adapters))
        assert merged.keys() == inputs[0].keys()
        pairs = [(merged[name], np.stack([each[name] for each in inputs])) for name in merged]
        return json.loads(result.stdout), pairs

    return run


def assert_close(actual, expected):
    assert np.abs(actual - expected).max() <= TOLERANCE * np.abs(expected).max()


def ties(inputs, weights, density):
    sizes = np.abs(inputs).reshape(len(inputs), -1)
    least = np.sort(sizes)[:, -int(density * sizes.shape[1])]
    kept = inputs * (np.abs(inputs) >= least[:, None, None])
    agrees = np.sign(kept) == np.where(kept.sum(axis=0) >= 0, 1, -1)
    return np.tensordot(weights, kept * agrees, 1) / np.maximum(agrees.sum(axis=0), 1)


def test_linear(tenon, merge, adapters, bare_model, tmp_path):
    report, pairs = merge(adapters, "--coefficients", "0.5,-1,2")
    assert report["rank"] == 11 and report["error"] == 0
    for merged, inputs in pairs:
        assert_close(merged, np.tensordot([0.5, -1, 2], inputs, 1))
    ids, out = random_ids(20), tmp_path / "logits.npy"
    flags = ["--ids", ",".join(map(str, ids)), "--kv-type", "f32", "--out", out]
    tenon("logits", bare_model, "--lora", tmp_path / "merged", *flags)
    assert_exact_gate(np.load(out), peft_logits(bare_model, tmp_path / "merged", ids))


@pytest.mark.parametrize("second", [0, 1])
def test_slerp(merge, adapters, tmp_path, second):
    (tmp_path / "empty").mkdir()
    (tmp_path / "merged").symlink_to("empty")
    _, pairs = merge([adapters[0], adapters[second]], "--method", "slerp", "--position", 0.25)
    for merged, (a, b) in pairs:
        angle = np.arccos(min((a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b), 1 - 1e-12))
        assert_close(merged, (np.sin(0.75 * angle) * a + np.sin(0.25 * angle) * b) / np.sin(angle))


def test_ties_at_full_rank(merge, adapters):
    flags = ["--method", "ties", "--density", 0.25, "--coefficients", "1,2,0.5", "--rank", 64]
    report, pairs = merge(adapters, *flags)
    assert report["worst_error"] < 1e-6
    for merged, inputs in pairs:
        assert_close(merged, ties(inputs, [1, 2, 0.5], 0.25))


@pytest.mark.parametrize("method", ["linear", "ties"])
def test_a_lower_rank_is_the_best_and_its_error_is_reported(merge, adapters, method):
    report, pairs = merge(adapters, "--method", method, "--rank", 5)
    exact = [x.mean(axis=0) if method == "linear" else ties(x, [1, 1, 1], 0.5) for _, x in pairs]
    lost = np.array([((m - e) ** 2).sum() for (m, _), e in zip(pairs, exact, strict=True)])
    whole = np.array([(each**2).sum() for each in exact])
    assert lost == pytest.approx([(np.linalg.svd(each)[1][5:] ** 2).sum() for each in exact], 1e-3)
    assert report["error"] == pytest.approx((lost.sum() / whole.sum()) ** 0.5, 1e-4)
    assert report["worst_error"] == pytest.approx((lost / whole).max() ** 0.5, 1e-4)


def test_refusals(tenon, adapters, bare_model, tmp_path):
    def refusal(*arguments, out=tmp_path / "out"):
        return tenon("adapter", "merge", *arguments, "--out", out, expect=2).stderr

    first = adapters[0]
    fewer = make_adapter(bare_model, tmp_path / "fewer", target_modules=["q_proj"])
    other = make_adapter(make_tiny(tmp_path / "base", "llama", head_dim=16), tmp_path / "other")
    assert "same targets" in refusal(first, fewer)
    assert "not for one model" in refusal(first, other)
    assert "exactly two" in refusal(*adapters, "--method", "slerp")
    assert "at least two" in refusal(first)
    assert "3 adapters, but 2 --coefficients" in refusal(*adapters, "--coefficients", "1,2")
    assert "only for --method ties" in refusal(*adapters, "--density", 0.5)
    assert "above 0" in refusal(*adapters, "--method", "ties", "--density", 0)
    assert "exists already" in refusal(*adapters, out=first)
    assert "overflows" in refusal(*adapters, "--coefficients", "3e38,3e38,3e38", "--rank", 2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["base", "fewer", "other"]


def test_what_a_killed_run_left_does_not_block_the_next(tenon, adapters, tmp_path):
    (tmp_path / ".tenon-0badf00d.partial").mkdir()
    tenon("adapter", "merge", *adapters, "--out", tmp_path)
    assert (tmp_path / "adapter_model.safetensors").exists()
