"""cpu-amx, whose tiles no emulator runs, on a model of them."""

import re
from pathlib import Path

import pytest

IN_USE = "the tiles are in use"


def test_the_machine_code_has_the_modelled_instructions(run, build_dir):
    """Destinations come last here. Sums of low bytes are in even tiles, and of high ones in odd."""
    code = run("objdump", "-d", build_dir / "lib/tenon/plugins/libtenon-cpu-amx.so")
    assert set(re.findall(r"\s(tdp\w+) +%tmm(\d),%tmm(\d),%tmm(\d)", code)) == {
        *(("tdpbsud", "5", "4", sums) for sums in "02"),
        *(("tdpbssd", "6", "4", sums) for sums in "13"),
    }
    assert "ldtilecfg" in code and "tilerelease" in code


@pytest.mark.full
def test_the_model_gives_the_bits_of_avx2(run, build_dir, driver, avx2_logits):
    if "avx512_vnni" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("this CPU lacks AVX-512 VNNI")
    run("cmake", "--build", build_dir, "--target", "tenon-cpu-amx-model")
    plugin = build_dir / "tests/amx/libtenon-cpu-amx-model.so"
    for task, expected in (
        (["logits"], avx2_logits),
        (["scenarios", "linear"], run(driver, "cpu-avx2", "scenarios", "linear")),
    ):
        lines = run(driver, plugin, *task).splitlines()
        assert [line for line in lines if line != IN_USE] == expected.splitlines()
        assert IN_USE in lines, task
