"""The command line and the server, with emulated GPUs and with none."""

import json
import os
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest
from support.parity import assert_exact_gate
from support.server import Server
from support.tiny_model_folder import write_tiny_model
from support.tiny_models import make_tiny, random_ids

GREEDY = ["--temperature", "0", "--max-tokens"]

# A Ryzen's integrated GPU, for which there is no code, and then a card. The tests of HIP share
# these, and so one probe.
AMD_GPUS = {"count": 2, "gfx": "gfx90c,gfx942"}


@pytest.fixture(scope="module")
def model(build_dir, tmp_path_factory):
    return write_tiny_model(build_dir, tmp_path_factory.mktemp("tiny") / "model")


@pytest.fixture(scope="module")
def experts(real_model, tmp_path_factory):
    """Four layers of 1 MiB of experts, with the real model's tokenizer."""
    settings = {"num_hidden_layers": 4, "num_local_experts": 8, "vocab_size": 49152}
    folder = make_tiny(tmp_path_factory.mktemp("experts"), "mixtral", **settings)
    (folder / "tokenizer.json").symlink_to(real_model / "tokenizer.json")
    return folder


def logits(tenon, model, ids, file, *flags, env=None):
    words = ["--ids", ",".join(map(str, ids)), "--out", file, "--kv-type", "f32", "--context", 64]
    tenon("logits", model, *words, *flags, env=env)
    return np.load(file)


@pytest.mark.parametrize("name", ["cuda", "hip"])
def test_without_a_driver_it_is_no_device_and_the_cpu_serves(tenon, plugin_library, model, name):
    plugin_library(name)
    listed = {each["name"]: each for each in json.loads(tenon("plugin", "list", "--json").stdout)}
    assert listed[name]["refusal"].startswith("no device: ")
    assert listed[name]["evidence"] == "emulated"

    explained = tenon("explain", model, "--json")
    assert "warning" not in explained.stderr
    assert [device["name"][:4] for device in json.loads(explained.stdout)["devices"]] == ["cpu-"]
    assert "no device" in tenon("explain", model, "--backend", name, expect=1).stderr


def test_a_gpu_that_fails_to_start_is_a_warning_unless_it_was_asked_for(tenon, emulated, model):
    broken = emulated(fail="start:1")
    assert "cannot start the driver" in tenon("run", model, "hi", *GREEDY, 2, env=broken).stderr
    tenon("run", model, "hi", "--backend", "cuda,cpu", env=broken, expect=1)


@pytest.mark.parametrize(
    ("name", "gpus", "device"), [("cuda", {}, "cuda"), ("hip", AMD_GPUS, "hip:1")]
)
def test_a_gpu_is_chosen_by_default_and_has_a_ceiling(tenon, emulated, model, name, gpus, device):
    env = emulated(name, memory_mib=280, **gpus)
    flags = ["--prompt", 8, "--generate", 3, "--repeat", 1, "--profile", "--json"]
    report = json.loads(tenon("bench", model, *flags, env=env).stdout)
    assert report["profile"]["ceilings"]["device_bytes_per_s"][device] > 0
    (line,) = report["profile"]["decode"]["ops"]
    assert line["device"] == device and line["read_share"] > 0


def test_a_gpu_without_code_is_refused_alone_and_keeps_its_index(tenon, emulated, model):
    env = emulated("hip", memory_mib=280, **AMD_GPUS)
    listed = json.loads(tenon("plugin", "list", "--json", env=env).stdout)
    (hip,) = [each for each in listed if each["name"] == "hip"]
    assert hip["usable"] and [device["usable"] for device in hip["devices"]] == [False, True]
    reason = hip["devices"][0]["refusal"]
    assert "built for gfx90a" in reason and "known-answer" not in reason
    assert f"refused: {reason}" in tenon("plugin", "list", env=env).stdout

    explained = tenon("explain", model, "--json", "--verbose", env=env)
    assert [device["name"] for device in json.loads(explained.stdout)["devices"]] == ["hip:1"]
    assert f"hip:0 (Emulated gfx90c) is not used: {reason}" in explained.stderr
    assert "probing" not in explained.stderr
    assert reason in tenon("explain", model, "--backend", "hip:0", env=env, expect=1).stderr


@pytest.mark.parametrize("name", ["libamdhip64.so.6", "libamdhip64.so"])
@pytest.mark.parametrize("variable", ["ROCM_PATH", "LD_LIBRARY_PATH"])
def test_the_hip_runtime_is_found(tenon, emulated, build_dir, tmp_path, name, variable):
    (tmp_path / "lib").mkdir()
    shutil.copy(build_dir / "tests/gpu/libamdhip64.so.7", tmp_path / "lib" / name)
    folder = tmp_path if variable == "ROCM_PATH" else tmp_path / "lib"
    env = emulated("hip", count=0) | {"LD_LIBRARY_PATH": "", variable: str(folder)}
    refusal = tenon("plugin", "check", "hip", env=env, expect=1).stderr
    assert "the driver finds no GPU" in refusal


def test_a_driver_that_lacks_a_call_is_told_which_is_needed(tenon, emulated, tmp_path):
    subprocess.run(
        ["cc", "-shared", "-xc", "/dev/null", "-o", tmp_path / "libcuda.so.1"], check=True
    )
    env = emulated() | {"LD_LIBRARY_PATH": str(tmp_path)}
    refusal = tenon("plugin", "check", "cuda", env=env, expect=1).stderr
    assert "has no cuInit: the plugin needs NVIDIA driver 5" in refusal


def layer_count(layers):
    ends = [list(map(int, part.split("-"))) for part in (layers or "0").split(",")]
    return sum(each[-1] - each[0] + 1 for each in ends)


def test_a_model_on_two_gpus_and_the_cpu_makes_the_copies_that_explain_shows(
    tenon, emulated, tmp_path
):
    model = make_tiny(tmp_path / "model", "llama", num_hidden_layers=6, intermediate_size=256)
    config = tmp_path / "tenon.toml"
    config.write_text("step_rows = 1\n[backends.options.cuda]\nmemory_mib = 2\n")
    flags = ["--config", config, "--kv-type", "f32", "--context", 64]
    plan = json.loads(tenon("explain", model, *flags, "--json", env=emulated(count=2)).stdout)
    assert {device["name"][:6] for device in plan["devices"]} == {"cuda:0", "cuda:1", "cpu-av"}
    announced = Counter()
    for copy in plan["copies"]:
        times = layer_count(copy["layers"]) * len(copy["nodes"])
        announced[copy["from"], copy["to"]] += times * copy["bytes_per_row"]

    def traced(count):
        trace = tmp_path / f"trace-{count}"
        env = emulated(count=2, trace=trace)
        flags = ["--config", config, "--chunk", 1]
        result = logits(tenon, model, random_ids(20)[:count], tmp_path / "gpu.npy", *flags, env=env)
        copied = Counter()
        for kind, device, amount in map(str.split, trace.read_text().splitlines()):
            if kind in ("upload", "download"):
                route = ("host", f"cuda:{device}")
                copied[route if kind == "upload" else route[::-1]] += int(amount)
        return result, copied

    # The difference is one step, which also sends each GPU its description and attention's work.
    (actual, more), (_, fewer) = traced(20), traced(19)
    descriptions = Counter({("host", "cuda:0"): 388, ("host", "cuda:1"): 388})
    assert more - fewer == announced + descriptions
    assert len(announced) >= 3
    expected = logits(tenon, model, random_ids(20), tmp_path / "cpu.npy", "--backend=reference")
    assert_exact_gate(actual, expected)


@pytest.fixture(scope="module")
def profile(tenon, experts, tmp_path_factory):
    file = tmp_path_factory.mktemp("routing") / "routing.json"
    tenon("routing", experts, "--file", "-", "--out", file, stdin="The sky is blue. " * 9)
    return file


def test_routing_counts_the_choices_that_transformers_makes(tenon, emulated, experts, profile):
    import torch
    from transformers import AutoModelForCausalLM

    text = "The sky is blue. " * 9
    ids = json.loads(tenon("tokenize", experts, "--file", "-", stdin=text).stdout)
    oracle = AutoModelForCausalLM.from_pretrained(experts)
    scores = oracle(torch.tensor([ids]), output_router_logits=True).router_logits
    ranks = oracle.config.num_experts_per_tok
    counts = [each.topk(ranks).indices.flatten().bincount(minlength=8).tolist() for each in scores]
    layers = {str(layer): each for layer, each in enumerate(counts)}
    expected = {"format": "tenon-routing/1", "tokens": len(ids), "layers": layers}
    assert json.loads(profile.read_text()) == expected

    on_gpu = profile.with_name("gpu.json")
    tenon("routing", experts, "--file", "-", "--out", on_gpu, stdin=text, env=emulated())
    assert json.loads(on_gpu.read_text()) == expected


def split_config(folder, profile, lines='backends = ["cuda", "cpu"]'):
    config = folder / "tenon.toml"
    config.write_text(f'[backends.split]\nprofile = "{profile}"\nspeed_ratio = 2\n{lines}\n')
    return ["--config", config]


def test_experts_split_by_a_recorded_profile(tenon, emulated, experts, profile, tmp_path):
    flags = split_config(tmp_path, profile)
    plan = json.loads(tenon("explain", experts, *flags, "--json", env=emulated()).stdout)
    rows = [row for row in plan["ops"] if row["op"] == "moe_experts"]
    homes = {(row["nodes"][0], row["layers"], row["device"][:4]) for row in rows}
    assert homes == {("hot_experts", "0-3", "cuda"), ("cold_experts", "0-3", "cpu-")}

    ids = random_ids(6)
    actual = logits(tenon, experts, ids, tmp_path / "gpu.npy", *flags, env=emulated())
    assert_exact_gate(
        actual, logits(tenon, experts, ids, tmp_path / "cpu.npy", "--backend=reference")
    )


@pytest.mark.parametrize(
    ("content", "lines", "complaint"),
    [
        (None, "", "backends.split.backends must be set too"),
        (None, 'backends = ["cpu"]', "two backends, the faster first"),
        (None, 'backends = ["cpu", "cpu"]', "needs two devices"),
        (None, 'backend = ["cpu"]', "unknown key"),
        ("{}", 'backends = ["cpu", "reference"]', "is not a routing profile"),
        (
            '{"format": "tenon-routing/1", "layers": {"0": [-1]}}',
            'backends = ["cpu", "reference"]',
            "layers.0[0] is -1, but must be an integer of 0 or more",
        ),
        (
            '{"format": "tenon-routing/1", "layers": {}}',
            'backends = ["cpu", "reference"]',
            "counts 0 experts in layer 0",
        ),
    ],
)
def test_a_bad_split_names_its_fault(
    build_dir, experts, profile, tmp_path, content, lines, complaint
):
    if content:
        profile = tmp_path / "other.json"
        profile.write_text(content)
    command = [build_dir / "bin/tenon", "explain", experts, *split_config(tmp_path, profile, lines)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode in (1, 2)
    assert complaint in result.stderr


def test_routing_refuses_a_dense_model_and_writes_nothing(tenon, model, tmp_path):
    result = tenon("routing", model, "--file", "-", "--out", tmp_path / "out", stdin="hi", expect=1)
    assert "has no experts" in result.stderr
    assert os.listdir(tmp_path) == []


def test_a_lost_gpu_fails_its_requests_and_the_server_lives(build_dir, tenon, emulated, model):
    tenon("plugin", "list", env=emulated())  # So that the probe is not what loses it.
    request = {"prompt": "hi", "max_tokens": 200, "ignore_eos": True}
    with Server(build_dir, model, env=emulated(fail="lose:40")) as server:
        for _ in range(2):
            response = server.post("/v1/completions", request)
            assert response.status == 500
            assert "the GPU is lost" in response.text
        assert server.get("/health").status == 200


def test_the_real_model_answers_on_emulated_cuda(tenon, emulated, real_model):
    words = ["run", real_model, "The capital of France is", "--raw", *GREEDY, 4, "--context", 64]
    answer = tenon(*words, "--backend", "cuda", env=emulated()).stdout
    assert answer.startswith(" Paris")
    assert answer == tenon(*words, "--backend", "cpu").stdout
