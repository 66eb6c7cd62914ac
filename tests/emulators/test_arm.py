"""The host and the AArch64 plugins, cross-compiled, under qemu-user."""

import json
import os
import shutil
import subprocess
import tomllib

import pytest
from support.server import Server
from support.tiny_model_folder import write_tiny_model

pytestmark = pytest.mark.full

# Each is the best plugin for its CPU.
CPUS = {"cpu-i8mm": "max,sve=off", "cpu-neon": "neoverse-n1", "cpu-baseline": "cortex-a72"}


@pytest.fixture(scope="module")
def arm_build(run, emulator_files, build_dir, pytestconfig):
    root, build = emulator_files / "arm64", build_dir / "arm"
    source = pytestconfig.rootpath / "tests/emulators/arm"
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", f"-DARM_ROOT={root}")
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "2")
    run("cmake", "--build", build, "--parallel", jobs)
    return build / "tenon"


@pytest.fixture(scope="module")
def emulate(run, emulator_files, arm_build):
    def output_of(cpu, program, *arguments):
        qemu = ["qemu-aarch64", "-cpu", cpu, "-L", emulator_files / "arm64"]
        return run(*qemu, arm_build / "bin" / program, *arguments)

    return output_of


@pytest.fixture(scope="module")
def arm_driver(emulate):
    return lambda plugin, *arguments: emulate(CPUS[plugin], "cpu_driver", plugin, *arguments)


def test_the_host_finds_what_i8mm_needs_only_where_it_is(emulate, arm_build):
    manifest = tomllib.loads(next(arm_build.rglob("plugins/cpu-i8mm.toml")).read_text())
    lacking = [
        set(manifest["cpu_features"]) - set(emulate(cpu, "print_features").split())
        for cpu in CPUS.values()
    ]
    assert lacking == [set(), {"i8mm"}, {"i8mm", "asimddp"}]


@pytest.mark.parametrize("plugin", CPUS)
def test_it_gives_the_bits_of_avx2(arm_driver, plugin, avx2_logits, avx2_scenarios):
    assert arm_driver(plugin, "logits") == avx2_logits
    assert arm_driver(plugin, "scenarios").splitlines() == avx2_scenarios


def test_neon_passes_the_kit(arm_driver, assert_all_passed):
    assert_all_passed(arm_driver("cpu-neon", "kit"), at_least=1000)


@pytest.fixture(scope="module", params=CPUS)
def arm_host(request, emulator_files, arm_build, tmp_path_factory):
    """A plugin, and a build folder whose programs start themselves in qemu on that plugin's CPU."""
    folder = tmp_path_factory.mktemp(request.param)
    for part in ("bin", "lib"):
        shutil.copytree(arm_build / part, folder / part, symlinks=True)
    qemu = f'qemu-aarch64 -cpu {CPUS[request.param]} -L "{emulator_files}/arm64"'
    for program in (folder / "bin/tenon", next(folder.rglob("tenon-probe"))):
        program.rename(program.with_suffix(".arm"))
        program.write_text(f'#!/bin/sh\nexec {qemu} "$0.arm" "$@"\n')
        program.chmod(0o755)
    return request.param, folder


def test_the_host_probes_quantizes_and_serves_as_on_x86(
    arm_host, tenon, serve, build_dir, tmp_path
):
    plugin, folder = arm_host

    def arm(*arguments):
        return subprocess.check_output([folder / "bin/tenon", *arguments], text=True)

    source = write_tiny_model(build_dir, tmp_path / "source")
    plan = json.loads(arm("explain", source, "--json"))
    assert [device["name"] for device in plan["devices"]] == [plugin]

    model = tmp_path / "model.gguf"
    for name, command in {"arm": arm, "x86": tenon}.items():
        command("quantize", source, "--type", "Q4_K_M", "--out", tmp_path / f"{name}.gguf")
        shutil.copy(tmp_path / f"{name}.gguf", model)
        command("logits", model, "--ids", "1,2,3,4,5", "--out", tmp_path / f"{name}.npy")
    for kind in ("gguf", "npy"):
        assert (tmp_path / f"arm.{kind}").read_bytes() == (tmp_path / f"x86.{kind}").read_bytes()

    request = {"prompt": "Grüße, 世界", "max_tokens": 8, "seed": 1, "temperature": 1}
    with Server(folder, model) as server:
        reply = server.post("/v1/completions", request).json()
    assert reply["choices"] == serve(model).post("/v1/completions", request).json()["choices"]
