"""Tuning by measurement. Its results are planted in the cache, so that no test needs a clock."""

import json
import os
import re
import shutil
import time

import numpy as np
import pytest
from support.tiny_model_folder import write_tiny_model

TIMED, NOISY = 0, 1


@pytest.fixture(scope="module")
def model(build_dir, tmp_path_factory):
    return write_tiny_model(build_dir, tmp_path_factory.mktemp("tiny") / "model")


class Machine:
    """Has two tunable builds that any AVX2 machine runs."""

    def __init__(self, tenon, model, build_dir, folder):
        self.tenon, self.model, self.folder = tenon, model, folder
        self.cache = folder / "cache/tenon/tuning"
        plugins = build_dir / "lib/tenon/plugins"
        tables = (
            "[tune_prefill]" + (plugins / "cpu-avx2.toml").read_text().split("[tune_prefill]")[1]
        )
        for name, priority in {"cpu-avx2": 100, "cpu-baseline": 99}.items():
            manifest = (plugins / f"{name}.toml").read_text().split("[tune_prefill]")[0]
            manifest = re.sub(r"priority = \d+", f"priority = {priority}", manifest)
            (folder / f"{name}.toml").write_text(manifest + tables)
            shutil.copy(plugins / f"libtenon-{name}.so", folder)
        self.env = {
            "TENON_PLUGIN_PATH": str(folder),
            "TENON_PLUGIN_TUNE": "true",
            "TENON_THREADS": "1",
            "XDG_CACHE_HOME": str(folder / "cache"),
        }
        self.explain()

    def explain(self, *flags, **env):
        result = self.tenon("explain", self.model, "--json", *flags, env=self.env | env)
        report = json.loads(result.stdout)
        chosen = {each["setting"]: each["value"] for each in report["tuning"]}
        return report["devices"][0]["name"], chosen

    def plant(self, kind, winner, hours=0):
        for file in self.cache.iterdir():
            file.write_text(f"{kind} {winner} 1.5 end\n")
            os.utime(file, (time.time() - hours * 3600,) * 2)

    def is_as_planted(self):
        return {file.read_text().split()[2] == "1.5" for file in self.cache.iterdir()}


@pytest.fixture(scope="module")
def machine(tenon, model, build_dir, tmp_path_factory):
    return Machine(tenon, model, build_dir, tmp_path_factory.mktemp("tuning"))


DEFAULTS = {"build": "cpu-avx2", "tile_rows": "128", "prefetch": "long-runs"}


def test_a_cached_result_is_used_and_shown(machine):
    machine.plant(TIMED, 0)
    assert machine.explain() == ("cpu-avx2", DEFAULTS)
    assert machine.is_as_planted() == {True}
    text = machine.tenon("explain", machine.model, env=machine.env).stdout
    assert re.search(r"prefetch +long-runs +1\.50 times as fast as the slowest of long-runs", text)


@pytest.mark.parametrize(("kind", "hours"), [(NOISY, 2), (TIMED, 31 * 24)])
def test_a_result_does_not_stick(machine, kind, hours):
    machine.plant(kind, 0, hours - 1.5 if kind == NOISY else hours - 48)
    machine.explain("--backend=cpu-avx2")
    assert machine.is_as_planted() == {True}
    machine.plant(kind, 0, hours)
    machine.explain("--backend=cpu-avx2")
    assert False in machine.is_as_planted()


def test_a_damaged_result_is_measured_again(machine):
    machine.plant(TIMED, 7)
    assert machine.explain("--backend=cpu-avx2")[1].keys() == {"tile_rows", "prefetch"}
    assert False in machine.is_as_planted()


def test_the_user_has_the_last_word(machine, tmp_path):
    machine.plant(TIMED, 1)
    assert machine.explain(TENON_PLUGIN_TUNE="false") == ("cpu-avx2", {})
    config = tmp_path / "settings.toml"
    config.write_text('[backends.options.cpu]\nprefetch = "in-order"\ntile_rows = 40\n')
    assert machine.explain("--backend=cpu-avx2", "--config", config) == ("cpu-avx2", {})
    config.write_text('[backends.options.cpu]\nprefetch = "sideways"\n')
    result = machine.tenon("explain", machine.model, "--config", config, expect=None)
    assert result.returncode != 0 and "prefetch must be" in result.stderr


def test_nothing_is_timed_without_a_cache(machine):
    assert machine.explain(XDG_CACHE_HOME="/dev/null/cache") == ("cpu-avx2", DEFAULTS)


def test_the_winners_serve_and_change_no_bit(machine, tmp_path):
    def logits(**env):
        ids = ",".join(str(i % 200) for i in range(60))
        flags = ["--ids", ids, "--out", tmp_path / "logits.npy"]
        machine.tenon("logits", machine.model, *flags, env=machine.env | env)
        return np.load(tmp_path / "logits.npy").tobytes()

    machine.plant(TIMED, 1)
    assert machine.explain("--backend=cpu-avx2")[1] == {
        "tile_rows": "264",
        "prefetch": "short-runs",
    }
    assert machine.explain()[0] == "cpu-baseline"
    assert logits() == logits(TENON_PLUGIN_TUNE="false")
