"""What `imatrix` collects, against the inputs that transformers gives each matrix."""

import json
import shutil
from collections import defaultdict

import gguf
import numpy as np
import pytest
from parity.cases import NEMOTRON_MOE
from support.gguf_settings import ARCHITECTURES
from support.gguf_tensors import in_gguf_layout
from support.importance import read_gguf, write_records
from support.tiny_models import add_byte_tokenizer, make_tiny

TEXT = "The quick brown fox jumps over the lazy dog, and the café closes at nine. " * 6
WINDOW = 300


def expected_sums(folder, windows):
    """By GGUF's name and the expert: the sums of squares, and the number of rows."""
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    config, rows = model.config, defaultdict(list)
    names = gguf.get_tensor_name_map(ARCHITECTURES[config.model_type], config.num_hidden_layers)

    def watch_experts(module, inputs, layer):
        x, chosen = inputs[:2]
        for expert in chosen.unique().tolist():
            own = x[(chosen == expert).any(dim=1)]
            gate, up = (own @ module.gate_up_proj[expert].T).chunk(2, dim=1)
            for kind, seen in (("gate", own), ("up", own), ("down", module.act_fn(gate) * up)):
                rows[f"blk.{layer}.ffn_{kind}_exps.weight", expert].append(seen)

    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            key = f"{names.get_name(name)}.weight", 0
            module.register_forward_pre_hook(
                lambda _, inputs, key=key: rows[key].append(inputs[0].flatten(0, -2))
            )
        elif name.endswith(".experts"):
            layer = name.split(".")[2]
            module.register_forward_pre_hook(lambda m, x, at=layer: watch_experts(m, x, at))
    with torch.no_grad():
        for ids in windows:
            model(torch.tensor([ids]), use_cache=False)
    for (name, expert), parts in rows.items():
        x = torch.cat(parts).numpy()
        x = in_gguf_layout(name, x, config) if ".ssm_out." in name else x
        yield name, expert, (x**2).sum(axis=0), len(x)


@pytest.fixture
def collect(tenon, tmp_path):
    def run(model, *flags, out="imatrix.gguf"):
        flags = ["--file", "-", "--window", WINDOW, "--out", tmp_path / out, *flags]
        tenon("imatrix", model, *flags, stdin=TEXT, env={"TENON_KV_TYPE": "f32"})
        return tmp_path / out

    return run


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("kind", ["qwen3", "mistral", "qwen3_moe", "qwen3_5_moe_text"])
def test_sums_and_counts(tenon, collect, quantize, tmp_path, kind, backend):
    folder = add_byte_tokenizer(make_tiny(tmp_path / "model", kind))
    bos, *ids = json.loads(tenon("tokenize", folder, "--file", "-", stdin=TEXT).stdout)
    windows = [[bos, *ids[at : at + WINDOW - 1]] for at in range(0, len(ids), WINDOW - 1)]
    expected = list(expected_sums(folder, windows))
    assert len(expected) > 10
    for model in (folder, quantize(folder, "F32")):
        entries = read_gguf(collect(model, "--backend", backend))
        for name, expert, sums, count in expected:
            assert entries[name][1][expert] == count, name
            np.testing.assert_allclose(entries[name][0][expert], sums, rtol=1e-3, err_msg=name)


def test_experts_without_a_gate(collect, quantize, tmp_path):
    folder = add_byte_tokenizer(make_tiny(tmp_path / "model", "nemotron_h", **NEMOTRON_MOE))
    file = collect(folder)
    entries = read_gguf(file)
    up, down = (entries[f"blk.1.ffn_{kind}_exps.weight"] for kind in ("up", "down"))
    assert up[1].tolist() == down[1].tolist() and up[1].sum() > 0 and down[0].max() > 0
    quantize(folder, "Q4_0", "--imatrix", file)


@pytest.mark.parametrize("model_type", ["deepseek_v3", "deepseek_v4", "inkling2_loop_text"])
def test_matrices_that_are_used_by_heads(collect, quantize, tmp_path, model_type):
    folder = add_byte_tokenizer(make_tiny(tmp_path / "model", model_type))
    plain = quantize(folder, "Q4_0").read_bytes()
    assert quantize(folder, "Q4_0", "--imatrix", collect(folder)).read_bytes() != plain


def test_each_expert_is_fitted_to_its_own_importance(quantize, tmp_path):
    folder, name = make_tiny(tmp_path / "model", "qwen3_moe"), "blk.0.ffn_up_exps.weight"
    importance = np.where(np.arange(64) % 7 == np.arange(7)[:, None], 1000, 1)
    records = write_records(tmp_path / "imatrix.dat", {name: importance}, dataset="text")

    def weights(*arguments):
        (tensor,) = (t for t in gguf.GGUFReader(quantize(*arguments)).tensors if t.name == name)
        return gguf.dequantize(tensor.data, tensor.tensor_type)

    errors = ((weights(folder, "Q4_1", "--imatrix", records) - weights(folder, "F32")) ** 2).sum(1)
    assert list((errors @ importance.T / importance.sum(1)).argmin(axis=1)) == list(range(7))


def test_our_own_file_lowers_the_divergence(tenon, collect, quantize, wide_model, tmp_path):
    folder = add_byte_tokenizer(shutil.copytree(wide_model, tmp_path / "model"))

    def divergence(*flags):
        command = ["perplexity", quantize(folder, "Q2_K", *flags), "--against", folder, "--json"]
        return json.loads(tenon(*command, "--file", "-", stdin=TEXT).stdout)["mean_kl_divergence"]

    assert divergence("--imatrix", collect(folder)) < divergence()


def test_bad_importance_files(tenon, wide_model, tmp_path):
    def refusal(file, expect=1):
        flags = ["--imatrix", file, "--out", tmp_path / "out.gguf"]
        return tenon("quantize", wide_model, *flags, expect=expect).stderr

    def records(**entries):
        return write_records(tmp_path / "records", {f"{k}.weight": v for k, v in entries.items()})

    assert "made for this model" in refusal(records(output=np.ones(64)), expect=2)
    assert "names no tensor" in refusal(records(other=np.ones(256)), expect=2)
    assert "not finite" in refusal(records(output=np.full(256, np.nan)))
    whole = records(output=np.ones(256)).read_bytes()
    for damaged in (b"", whole[:3], whole[:-1], b"Some text, and no numbers.", b"\xff" * 64):
        (tmp_path / "damaged").write_bytes(damaged)
        assert "damaged" in refusal(tmp_path / "damaged")
    assert not (tmp_path / "out.gguf").exists()

    folder = add_byte_tokenizer(make_tiny(tmp_path / "model", "llama"))
    flags = ["--file", "-", "--out", tmp_path / "out.gguf"]
    assert "has no text" in tenon("imatrix", folder, *flags, expect=1).stderr
