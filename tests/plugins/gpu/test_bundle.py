"""The bundle that gathers evidence on a machine with a GPU, rehearsed on the emulator."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from evidence import origin, plan
from evidence.record import Record, matching
from evidence.targets import targets

FEW_CASES = ["--only", "linear/q4_k/plain"]

# Stands in for ncu and compute-sanitizer: it writes a log in their format, and runs the program.
TOOL = """\
#!/usr/bin/env bash
until [[ $1 == */gpu_evidence ]]; do
  if [[ $1 == --log-file ]]; then cat "$0.log" >"$2"; fi
  shift
done
exec "$@"
"""
NCU_LOG = """\
==PROF== Connected to process 7 (/somewhere/gpu_evidence)
"ID","Host Name","Kernel Name","Metric Name","Metric Unit","Metric Value"
"0","somehost","embed(Embed)","gpu__time_duration.sum","ns","2,048"
"0","somehost","embed(Embed)","launch__registers_per_thread","register/thread","32"
"1","somehost","gemv","dram__throughput.avg.pct_of_peak_sustained_elapsed","","n/a"
"2","somehost","embed(Embed)","gpu__time_duration.sum","ns","4,096"
"""
CLEAN_LOG = "========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n"
RACE_LOG = """\
========= Error: Race reported between Write access at gemv+0x10 in /some/where/gemv.hpp:7
========= RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)
"""
NVCC = """\
#!/usr/bin/env bash
printf '#!/bin/sh\\necho %q\\n' '{"mma": "m16n8k16"}' >"${!#}" && chmod +x "${!#}"
"""


@pytest.fixture(scope="module")
def bundle(build_dir, pytestconfig, plugin_library, tmp_path_factory):
    plugin_library("cuda"), plugin_library("hip")
    script = pytestconfig.rootpath / "scripts/gpu-bundle.sh"
    archive = Path(subprocess.check_output([script, build_dir], text=True).strip())
    folder = tmp_path_factory.mktemp("bundle")
    with tarfile.open(archive) as packed:
        assert sum(member.size for member in packed) < 50e6
        packed.extractall(folder)
    # Its first run unpacks the CUDA plugin.
    subprocess.run([folder / "tenon-gpu/run.sh", "--help"], stdout=subprocess.DEVNULL, check=True)
    return folder / "tenon-gpu"


@pytest.fixture
def tools(tmp_path):
    """The only folder on the PATH, which so has none of NVIDIA's tools."""
    folder = tmp_path / "tools"
    folder.mkdir()
    for name in ["bash", "cat", "chmod", "dirname", "readlink", "sleep"]:
        (folder / name).symlink_to(shutil.which(name))
    add_tool(folder, "python3", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    return folder


def add_tool(folder, name, script, log=""):
    (folder / name).write_text(script)
    (folder / name).chmod(0o755)
    (folder / f"{name}.log").write_text(log)


@pytest.fixture
def run(bundle, tools, tmp_path):
    """Returns the record's lines, and what it printed."""

    def run(*words, env, expect=0):
        command = [bundle / "run.sh", tmp_path / "out", *map(str, words), "--small"]
        kept = {key: value for key, value in os.environ.items() if "XDG" in key or "VISIBLE" in key}
        env = kept | {"PATH": str(tools)} | env
        result = subprocess.run(command, capture_output=True, text=True, env=env)
        assert result.returncode == expect, result.stderr + result.stdout
        record = tmp_path / "out/record.jsonl"
        text = record.read_text() if record.exists() else ""
        assert str(tmp_path.parent) not in text and "somehost" not in text
        return [json.loads(line) for line in text.splitlines()], result.stderr + result.stdout

    return run


def outcomes(lines):
    return {line["stage"]: line["outcome"] for line in lines if "outcome" in line}


def test_it_needs_only_the_c_and_cpp_runtimes(bundle):
    def outside(files, env):
        lines = subprocess.check_output([shutil.which("ldd"), *files], text=True, env=env)
        return {x.split()[0] for x in lines.splitlines() if "=>" in x and str(bundle) not in x}

    runtimes = {"libc.so.6", "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6"}
    assert outside([bundle / "bin/gpu_evidence"], {}) == runtimes
    files = [bundle / "bin/tenon", bundle / "lib/tenon/tenon-probe"]
    files += bundle.glob("lib/tenon/plugins/*.so")
    env = {"LD_LIBRARY_PATH": str(bundle / "lib")}
    assert outside(files, env) - {"libresolv.so.2"} == runtimes


@pytest.mark.parametrize("plugin", ["cuda", "hip"])
def test_it_writes_a_record_for_each_kind_of_gpu(bundle, run, emulated, plugin):
    stages = ["kit", "ops", "steps", "invariance"] if plugin == "cuda" else ["kit", "ops"]
    lines, printed = run(
        *stages, "ncu", "--plugin", plugin, *FEW_CASES, env=emulated(memory_mib=400)
    )
    assert outcomes(lines) == dict.fromkeys(stages, "passed") | {"ncu": "skipped"}
    assert "ncu" in printed and ("not on the PATH" if plugin == "cuda" else "NVIDIA") in printed

    device = lines[0]
    assert device["plugin"] == plugin and device["device"].startswith("Emulated")
    assert device["driver"] and device["date"] and device["read_gb_per_s"] > 0
    assert device["commit"] == json.loads((bundle / "origin.json").read_text())["commit"]
    assert device["kernels"] == origin.kernel_hash(origin.ROOT, plugin)
    assert matching(lines, "kit")[0]["passed"] > 5
    assert "us" in matching(lines, "ops", op="gate_up", encoding="bf16", rows=17)[0]
    if plugin == "cuda":
        assert matching(lines, "steps", model="moe", step="1x1@40")[0]["bandwidth_share"] > 0
        assert len(matching(lines, "invariance", steps="mixed", passes=True)) == 6


def test_a_failure_is_recorded_and_the_run_goes_on(run, emulated):
    lines, printed = run(
        "kit",
        "ncu",
        "--only",
        "linear/q4_k/plain,no_op",
        env=emulated(memory_mib=400, fail="lose:60"),
        expect=1,
    )
    assert outcomes(lines) == {"kit": "failed", "ncu": "skipped"}
    assert "the GPU is lost" in json.dumps(matching(lines, "kit", cases="linear/q4_k/plain"))
    assert "no case is called 'no_op'" in printed


def test_a_stage_that_hangs_is_stopped_and_keeps_its_results(run, emulated, tools):
    add_tool(tools, "ncu", TOOL.replace("exec", "[[ $* == *bf16* ]] && sleep 600\n#"), NCU_LOG)
    lines, _ = run("ncu", "--seconds", 4, env=emulated(memory_mib=400), expect=1)
    assert matching(lines, "ncu", model="q4_k_m", kernel="embed")[0] == {
        **{"stage": "ncu", "model": "q4_k_m", "step": "1x1@8"},
        **{"kernel": "embed", "ns": 2048, "registers": 32},
    }
    assert matching(lines, "ncu", model="q4_k_m", step="1x17@0")[0]["ns"] == 4096
    assert lines[-1]["outcome"] == "failed" and "past its limit" in lines[-1]["reason"]


def test_a_race_fails_its_stage(run, emulated, tools):
    add_tool(tools, "compute-sanitizer", TOOL, RACE_LOG)
    lines, _ = run("racecheck", env=emulated(memory_mib=400), expect=1)
    (finding,) = matching(lines, "racecheck", passes=False)
    assert finding["steps"] == 6 and "at gemv+0x10 in gemv.hpp:7" in finding["error"]


def gpu_evidence(build_dir, stage, plugin, *flags):
    reference = build_dir / "lib/tenon/plugins/libtenon-reference.so"
    library = build_dir / f"tests/plugins/{plugin}/libtenon-{plugin}.so"
    command = [build_dir / "tests/bin/gpu_evidence", stage, library, "--reference", reference]
    result = subprocess.run([*command, *flags], capture_output=True, text=True)
    return result.returncode, [json.loads(line) for line in result.stdout.splitlines()]


def test_sums_that_depend_on_the_batch_are_found(build_dir):
    flags = ["--small", "--models", "bf16", "--option", "fault=batch"]
    status, lines = gpu_evidence(build_dir, "invariance", "faulty", *flags)
    assert status == 1 and not lines[0]["passes"]
    assert lines[0]["error"].startswith("at position 0, in a step of 1 rows")
    assert lines[1] == lines[1] | {"steps": "17 against 20", "passes": True}


@pytest.mark.full
def test_the_parts_of_the_kit_cover_it(build_dir):
    def cases(*flags):
        _, lines = gpu_evidence(build_dir, "kit", "adder", *flags)
        named = sorted(name for line in lines for name in line["refused"] | line["failed"])
        return named, sum(line["passed"] for line in lines)

    assert cases() == cases("--only", "/")


def test_without_a_gpu_there_is_no_record(run, tmp_path):
    assert "No plugin found a GPU" in run(env={}, expect=1)[1]
    assert not (tmp_path / "out").exists()


def test_an_unknown_stage_is_refused(run):
    assert "no part or stage is called three" in run("three", env={}, expect=2)[1]


def test_a_record_goes_stale_when_a_kernel_changes(tmp_path):
    for folder in ["plugins/gpu/kernels", "plugins/cuda"]:
        shutil.copytree(origin.ROOT / folder, tmp_path / folder)
    (tmp_path / "tests/evidence/records").mkdir(parents=True)
    script = shutil.copy(origin.__file__, tmp_path / "tests/evidence")
    record = Record(tmp_path / "tests/evidence/records/gpu.jsonl")
    record.add("device", {"plugin": "cuda", "kernels": origin.kernel_hash(origin.ROOT, "cuda")})

    def check():
        result = subprocess.run([sys.executable, script, "check"], capture_output=True, text=True)
        return result.returncode, result.stdout

    (tmp_path / "plugins/cuda/plugin.cpp").write_text("// No kernel.")
    assert check() == (0, "gpu.jsonl: current\n")
    (tmp_path / "plugins/cuda/mma").mkdir(exist_ok=True)
    (tmp_path / "plugins/cuda/mma/new.hpp").write_text("// A kernel.")
    assert check() == (1, "gpu.jsonl: stale\n")


def test_the_targets_follow_from_the_record():
    def bench(model, depth, sequences, **rates):
        return {"stage": "bench", "model": model, "depth": depth, "sequences": sequences, **rates}

    cublas = {"qkv": (1, 400), "output": (1, 400), "gate_up": (4, 700), "down": (2, 600)}
    lines = [
        {"stage": "device", "read_gb_per_s": 2000},
        {"stage": "baselines", "op": "copy", "gb_per_s": 3000},
        *(
            {"stage": "baselines", "op": op, "rows": 512, "us": us, "top_per_s": rate}
            for op, (us, rate) in cublas.items()
        ),
        {"stage": "baselines", "step": "1x8192@0", "top_per_s": 350},
        {"stage": "baselines", "step": "1x8192@0", "top_per_s": 550},
        {"stage": "ops", "step": "1x8192@0", "top_per_s": 200},
        bench("q4_k_m", 0, 1, decode_gb_per_s=1500, prefill_top_per_s=180),
        bench("bf16", 0, 1, decode_gb_per_s=2400, prefill_top_per_s=360),
        bench("q4_k_m", 1024, 1, decode_tokens_per_s=300),
        bench("q4_k_m", 1024, 32, decode_tokens_per_s=3600),
    ]
    assert [each.measured for each in targets(lines)] == [50, 80, 180, 60, 200, 12]
    assert targets(lines)[4].aim == 550
    assert [each.measured for each in targets(lines[:1])] == [None] * 6


@pytest.mark.full
def test_both_parts(bundle, run, emulated, tools, tmp_path):
    add_tool(tools, "ncu", TOOL, NCU_LOG)
    add_tool(tools, "compute-sanitizer", TOOL, CLEAN_LOG)
    add_tool(tools, "nvcc", NVCC)
    (bundle / "mma_vectors.cu").touch()
    lines, printed = run(*FEW_CASES, env=emulated(memory_mib=400, sm=90))

    assert outcomes(lines) == {stage.name: "passed" for part in plan.select([]) for stage in part}
    assert len(list((tmp_path / "out").iterdir())) <= 8
    assert len(matching(lines, "parity", is_invariant=True)) == 6
    assert len(matching(lines, "transformers", passes=True)) == 6
    assert matching(lines, "server", load="mixed", passes=True)
    assert matching(lines, "mma", mma="m16n8k16")
    assert len({line.get("variant") for line in matching(lines, "variant-times", rows=1)}) > 1
    assert len(matching(lines, "split", placement="split")[0]["backends"]) == 2
    assert matching(lines, "threads", threads=1)[0]["decode_tokens_per_s"] > 0
    assert "Targets on an H100" in printed and "32 sequences at 1k" in printed
