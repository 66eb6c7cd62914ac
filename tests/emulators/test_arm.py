"""The AArch64 plugins, cross-compiled, under qemu-user."""

import os
import tomllib

import pytest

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
    return build


@pytest.fixture(scope="module")
def emulate(run, emulator_files, arm_build):
    def output_of(cpu, program, *arguments):
        libraries = f"LD_LIBRARY_PATH={emulator_files}/arm64/usr/lib/aarch64-linux-gnu"
        qemu = ["qemu-aarch64", "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu", "-E", libraries]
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
