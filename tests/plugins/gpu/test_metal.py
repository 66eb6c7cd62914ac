"""What can be checked of the Metal plugin without a Mac."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tenon-dev"

# Apple's package for macOS, which holds a copy of metal-cpp.
WHEEL = "mlx-metal==0.32.5"
SYSTEM_HEADERS = [
    "CoreFoundation/CoreFoundation.h",
    "IOSurface/IOSurfaceRef.h",
    "TargetConditionals.h",
    "dispatch/dispatch.h",
    "mach/mach.h",
    "objc/message.h",
    "objc/runtime.h",
]


def complaints(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    return result.stdout + result.stderr if result.returncode != 0 else ""


def test_the_shaders_are_cpp14_with_an_address_space_on_each_reference(
    build_dir, pytestconfig, tmp_path
):
    shims = pytestconfig.rootpath / "tests/emulators/gpu/shims"
    check = ["clang++-22", "-xc++", "-std=c++14", "-fsyntax-only", "-Werror", f"-I{shims}"]
    check += ["-DTENON_LINT_SPACES", "-Wno-unknown-attributes"]
    shaders = build_dir / "plugins/metal/shaders.metal"
    assert complaints(*check, shaders) == ""

    careless = tmp_path / "careless.metal"
    careless.write_text(shaders.read_text().replace("TENON_SHARED float* warp", "float* warp"))
    assert "no matching function for call to 'sum_of_block'" in complaints(*check, careless)


def test_contraction_is_off_in_both_spellings_before_any_code(build_dir):
    preamble = (build_dir / "plugins/metal/shaders.metal").read_text().split("namespace")[0]
    for compiler in ["METAL", "clang"]:
        assert f"\n#pragma {compiler} fp contract(off)\n" in preamble


@pytest.fixture(scope="module")
def includes(tmp_path_factory):
    wheels = CACHE / WHEEL.replace("==", "-")
    if not list(wheels.glob("*.whl")):
        only = ["--no-deps", "--only-binary=:all:", "--platform=macosx_14_0_arm64"]
        pip = [sys.executable, "-m", "pip", "download", "--quiet", *only]
        subprocess.run([*pip, f"--dest={wheels}", WHEEL], check=True)
    folder = tmp_path_factory.mktemp("apple")
    with zipfile.ZipFile(next(wheels.glob("*.whl"))) as wheel:
        wheel.extractall(folder, [name for name in wheel.namelist() if "/metal_cpp/" in name])
    for name in SYSTEM_HEADERS:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f'#include "{HERE / "apple_types.inc"}"\n')
    return ["-isystem", folder, "-isystem", folder / "mlx/include/metal_cpp"]


def test_the_host_code_type_checks_against_metal_cpp(includes, pytestconfig):
    root = pytestconfig.rootpath
    own = [f"-I{root / part}" for part in ["abi/include", "plugin-api/include", "plugins/gpu"]]
    names = ['-DTENON_PLUGIN_NAME="metal"', '-DTENON_PLUGIN_VERSION="0"']
    flags = ["-std=c++20", "-fblocks", "-Wall", "-Wextra", "-Werror", *includes, *own, *names]
    source = root / "plugins/metal/plugin.cpp"
    assert complaints("clang++-22", "-fsyntax-only", source, *flags) == ""
    assert complaints("clang-tidy-22", "--quiet", source, "--", *flags) == ""
