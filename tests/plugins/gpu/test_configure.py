"""The GPU plugins' CMake files, each alone against the installed SDK."""

import subprocess

import pytest


@pytest.fixture(scope="module")
def configure(build_dir, pytestconfig, tmp_path_factory):
    sdk = tmp_path_factory.mktemp("sdk")
    subprocess.run(
        ["cmake", "--install", build_dir, "--prefix", sdk], check=True, capture_output=True
    )

    def run(plugin, *settings):
        folder = tmp_path_factory.mktemp(plugin)
        source = pytestconfig.rootpath / "plugins" / plugin
        command = [
            "cmake",
            "-GNinja",
            "-S",
            source,
            "-B",
            folder,
            f"-DCMAKE_PREFIX_PATH={sdk}",
            *settings,
        ]
        result = subprocess.run(command, capture_output=True, text=True)
        said = " ".join((result.stdout + result.stderr).split())
        return result.returncode, said, (folder / f"{plugin}.toml").exists()

    return run


@pytest.mark.parametrize("plugin", ["cuda", "hip"])
def test_it_configures_alone(configure, plugin_library, plugin):
    plugin_library(plugin)
    status, said, has_manifest = configure(plugin)
    assert (status, has_manifest) == (0, True), said


@pytest.mark.parametrize(
    ("plugin", "name"),
    [("cuda", "85"), ("cuda", "sm_80"), ("hip", "gfx999"), ("hip", "gfx11-generic")],
)
def test_an_unknown_architecture_stops_it(configure, plugin_library, plugin, name):
    plugin_library(plugin)
    status, said, _ = configure(plugin, f"-DTENON_{plugin.upper()}_ARCHITECTURES={name}")
    assert status != 0
    assert f"ARCHITECTURES has '{name}'" in said


@pytest.mark.parametrize(
    ("plugin", "tool"), [("cuda", "NVCC"), ("hip", "HIP_CLANG"), ("metal", "METAL_CPP")]
)
def test_a_missing_toolchain_leaves_it_out_with_one_line(configure, plugin, tool):
    status, said, has_manifest = configure(plugin, f"-DTENON_{tool}=")
    assert (status, has_manifest) == (0, False)
    assert said.count("plugin is left out") == 1
    assert f"TENON_{tool}" in said
