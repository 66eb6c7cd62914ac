"""The CPU plugins that this machine can run for itself."""

import json
from pathlib import Path

import pytest
from support.tiny_model_folder import write_tiny_model


@pytest.fixture(scope="module")
def usable(tenon):
    """Best first."""
    plugins = json.loads(tenon("plugin", "list", "--json").stdout)
    builds = [plugin for plugin in plugins if plugin["group"] == "cpu"]
    for plugin in builds:
        assert plugin["usable"] or "this CPU or its operating system lacks" in plugin["refusal"]
    return [p["name"] for p in sorted(builds, key=lambda p: -p["priority"]) if p["usable"]]


def test_the_host_finds_the_features_that_the_kernel_lists(run, build_dir):
    needed = {"avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512vl", "avx512_vnni"}
    needed |= {"avx_vnni", "amx_tile", "amx_int8"}
    found = run(build_dir / "tests/bin/print_features").split()
    listed = Path("/proc/cpuinfo").read_text().split()
    assert needed.intersection(found) == needed.intersection(listed)


def test_each_gives_the_bits_of_avx2(run, driver, usable, avx2_logits, avx2_scenarios):
    assert "cpu-baseline" in usable
    for name in set(usable) - {"cpu-avx2"}:
        assert run(driver, name, "logits") == avx2_logits, name
        assert run(driver, name, "scenarios").splitlines() == avx2_scenarios, name


def test_the_best_that_is_allowed_serves_without_a_warning(tenon, usable, build_dir, tmp_path):
    model = write_tiny_model(build_dir, tmp_path / "model")
    config = tmp_path / "deny.toml"
    for rank, name in enumerate(usable):
        config.write_text(f"[backends]\ndeny = {json.dumps(usable[:rank])}\n")
        result = tenon("explain", model, "--json", "--config", config)
        assert [device["name"] for device in json.loads(result.stdout)["devices"]] == [name]
        assert "not used" not in result.stderr


@pytest.mark.full
def test_each_passes_the_whole_kit(run, driver, usable, assert_all_passed):
    for name in set(usable) - {"cpu-avx2"}:
        assert_all_passed(run(driver, name, "kit"), at_least=1000)
