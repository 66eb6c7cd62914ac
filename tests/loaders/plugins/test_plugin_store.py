"""Installing and removing plugins."""

import os
import shutil
import subprocess

import pytest


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def source(site):
    return site.add("adder", site.root / "download").parent


@pytest.mark.parametrize("part", ["", "adder.toml", "libtenon-adder.so"])
def test_remove_undoes_install(site, source, computes, part):
    assert site("install", source / part)["installed"] == [str(site.user / "adder.toml")]
    shutil.rmtree(source)
    computes(site("run"), "adder", "reference")
    site("remove", "adder")
    assert list(site.user.iterdir()) == []
    computes(site("run"), "reference")
    assert "no plugin called adder is installed" in site("remove", "adder", expect=1).stderr


def test_a_system_plugin_is_for_every_user(site, source, computes):
    site("install", source, "--system", prepare=lambda: os.umask(0o077))
    for path in [site.system.parent, *site.system.parent.rglob("*")]:
        assert path.stat().st_mode & 0o777 == (0o755 if path.is_dir() else 0o644)
    computes(site("run", HOME=site.root / "another"), "adder", "reference")
    assert "remove it with --system" in site("remove", "adder", expect=1).stderr
    site("remove", "adder", "--system")
    assert list(site.system.iterdir()) == []


def test_an_install_replaces_the_older_one_and_what_a_killed_one_left(site, source):
    site("install", source)
    site("install", site.add("newer-minor", site.root / "other"))
    (site.user / "installed/adder.killed").mkdir()
    site("install", site.add("adder", source, priority=7))
    site("install", site.user / "adder.toml")
    assert "priority = 7" in (site.user / "adder.toml").read_text()
    copies = sorted(copy.stem for copy in (site.user / "installed").iterdir())
    assert copies == ["adder", "newer-minor"]
    assert set(site.refusals().values()) == {""}


@pytest.mark.parametrize(
    "plugin, changes, words",
    [
        ("adder", {"version": "2.0"}, "download/libtenon-adder.so is adder 1.2.3"),
        ("adder", {"abi": "7.0"}, "ABI 7.0"),
        ("adder", {"architecture": "riscv64"}, "riscv64"),
        ("crash-on-load", {"name": "adder"}, "crashed"),
        ("wrong-numbers", {}, "known-answer test"),
    ],
)
def test_a_refused_plugin_changes_nothing(site, source, plugin, changes, words):
    site("install", source)
    before = contents(site.user)
    assert words in site("install", site.add(plugin, source, **changes), expect=1).stderr
    assert contents(site.user) == before


def test_a_plugin_that_needs_its_neighbours_is_not_installed(site, build_dir):
    folder = build_dir / "tests/plugins/missing-dependency"
    site("open", folder)
    assert "libadder_dependency.so" in site("install", folder, expect=1).stderr
    assert list(site.user.iterdir()) == []


def test_what_it_did_not_install_is_left_alone(site, source):
    site.add("adder", site.user)
    before = contents(site.root / "lib") | contents(site.user)
    for arguments in (["install", source], ["remove", "adder"], ["remove", "reference"]):
        assert "was not put there by" in site(*arguments, expect=1).stderr
    assert "not the name of a plugin" in site("remove", "../adder", expect=1).stderr
    assert contents(site.root / "lib") | contents(site.user) == before


def test_a_folder_that_cannot_be_written_is_named(site, source):
    home = source / "adder.toml"
    assert "cannot change the plugin folder" in site("install", source, expect=1, HOME=home).stderr
    assert "set HOME" in site("install", source, expect=1, HOME="").stderr


def test_installs_at_the_same_time_take_turns(site, source):
    processes = [subprocess.Popen(site.command("install", source), env=site.env) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert len(list((site.user / "installed").iterdir())) == 1
    assert site.refusals()[site.user / "adder.toml"] == ""


@pytest.mark.parametrize(
    "op, fault, words",
    [
        ("linear", "late_row", "test of linear (f32): at 530 rows, row 256 is off"),
        ("linear", "late_column", "at 4352 outputs, row 0 is off"),
        ("kv_write attention", "late_position", "in a context of 4352 positions"),
        ("linear", "batch", "its bits depend on the batch size"),
        ("norm", "large_batch", "its bits depend on the batch size"),
    ],
)
def test_a_fault_at_real_sizes_is_refused_at_install_and_at_load(site, op, fault, words):
    site.configure(f"[backends.options.faulty]\nfault = '{fault}'\nonly = '{op}'")
    assert words in site("install", site.add("faulty", site.root / "download"), expect=1).stderr
    assert list(site.user.iterdir()) == []
    next(site.cache.glob("faulty-*")).unlink()
    site.add("faulty")
    assert words in site("run", expect=1, TENON_BACKEND="faulty,reference").stderr


@pytest.mark.parametrize(
    "name, words",
    [("wrapped-rows", "row 256 is off"), ("wrapped-outputs", "the first wrong column is 1024")],
)
def test_the_template_with_an_index_that_wraps_is_not_installed(site, build_dir, name, words):
    assert words in site("install", build_dir / "tests/plugins" / name, expect=1).stderr


def test_a_prefill_fault_is_found_in_a_plugin_that_takes_only_very_wide_inputs(site):
    options = "fault = 'prefill_column'\nonly = 'linear'\nmin_columns = 4097"
    site.configure(f"[backends.options.faulty]\n{options}")
    result = site("install", site.add("faulty", site.root / "download"), expect=1)
    assert "at 4352 outputs, row 0 is off" in result.stderr


def test_a_plugin_that_takes_only_wide_inputs_is_installed(site):
    site.configure("[backends.options.faulty]\nmin_columns = 512\nonly = 'linear'")
    assert site("install", site.add("faulty", site.root / "download"))["installed"]
