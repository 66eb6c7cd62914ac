"""The host and the x86-64 plugins, as built, on CPUs that Bochs emulates."""

import hashlib
import json

import pytest
from support.bochs import run_in_guest
from support.tiny_model_folder import write_tiny_model

pytestmark = pytest.mark.full

# Each is the best plugin for its CPU. The first Athlon 64 has nothing beyond SSE2.
CPUS = {
    "cpu-baseline": "athlon64_clawhammer",
    "cpu-avx-vnni": "arrow_lake",
    "cpu-avx512": "corei7_skylake_x",
    "cpu-avx512-vnni": "corei7_icelake_u",
}
TUNED = ["cpu-avx-vnni", "cpu-avx512", "cpu-avx512-vnni"]

# The whole kit is too slow here. These get all of its checks, and the rest are held to AVX2's bits.
CASES = [
    "embed/q4_k/tied",
    "select_rows/ragged",
    "norm/layer/ragged",
    "activation/gated_silu/extreme",
    "add/extreme",
    "mul/vector/extreme",
    "rope/halves/head80_partial",
    "lora/output_rows",
    "moe_route/softmax/ragged",
    "linear/q4_k/exact_ragged",
    "linear/q6_k/saturating",
    "linear/q8_0/exact_ragged",
    "linear/mixed/grouped",
    "kv_write/f16",
    "attention/f16/head96_window5",
    "attention/q8/head16",
    "moe_experts/mixed/ragged",
    "moe_combine/ragged",
    "causal_conv1d/ragged",
    "selective_scan/ragged",
    "moe_route/sigmoid/ragged",
    "gated_delta/grouped/extreme",
]

# The first two share the object code of all but the integer products with another build.
SCENARIOS = {"cpu-avx-vnni": "linear", "cpu-avx512": "linear", "cpu-avx512-vnni": ""}

GENERATE = ["hello", "--raw", "--temperature", "1", "--seed", "1", "--max-tokens", "12"]
SCORE = ["--ids", "256,1,2,3,4,5,6,7,8", "--out"]


@pytest.fixture(scope="module")
def model(build_dir, tmp_path_factory):
    return write_tiny_model(build_dir, tmp_path_factory.mktemp("tiny") / "model")


@pytest.fixture(scope="module")
def guest(request, build_dir, driver, model, emulator_files, tmp_path_factory):
    """A plugin's name, and what one boot of its CPU printed."""
    plugin, program = request.param, build_dir / "bin/tenon"
    commands = {
        "explain": [program, "explain", model, "--json"],
        "generate": [program, "run", model, *GENERATE],
        "score": [program, "logits", model, *SCORE, "/tmp/logits.npy"],
        "scores": ["sha256sum", "/tmp/logits.npy"],
    }
    if plugin in TUNED:
        commands["logits"] = [driver, plugin, "logits"]
        commands["scenarios"] = [driver, plugin, "scenarios", SCENARIOS[plugin]]
        commands["kit"] = [driver, plugin, "kit", *CASES]
    helpers = [file for file in (build_dir / "lib/tenon").rglob("*") if file.is_file()]
    files = [program, driver, *helpers, *model.iterdir()]
    folder = tmp_path_factory.mktemp(plugin)
    return plugin, run_in_guest(folder, CPUS[plugin], emulator_files, files, commands)


def on(plugins):
    return pytest.mark.parametrize("guest", plugins, indirect=True)


@on([*TUNED, "cpu-baseline"])
def test_the_host_picks_the_best_plugin_and_generates(guest, tenon, model, tmp_path):
    plugin, printed = guest
    assert [device["name"] for device in json.loads(printed["explain"])["devices"]] == [plugin]
    assert printed["generate"].strip()
    assert printed["generate"] == tenon("run", model, *GENERATE, "--backend=cpu-avx2").stdout
    tenon("logits", model, *SCORE, tmp_path / "logits.npy", "--backend=cpu-avx2")
    assert hashlib.sha256((tmp_path / "logits.npy").read_bytes()).hexdigest() in printed["scores"]


@on(TUNED)
def test_it_gives_the_bits_of_avx2(guest, avx2_logits, avx2_scenarios):
    plugin, printed = guest
    assert printed["logits"] == avx2_logits
    expected = [line for line in avx2_scenarios if line.startswith(SCENARIOS[plugin])]
    assert printed["scenarios"].splitlines() == expected


@on(TUNED)
def test_it_passes_the_kit(guest, assert_all_passed):
    assert_all_passed(guest[1]["kit"], at_least=150)
