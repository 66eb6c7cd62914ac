"""The probe program and the cache of its verdicts."""

import os
import resource
import shutil
import signal
import subprocess
import time

import pytest
from support.server import wait_until


@pytest.fixture(autouse=True)
def empty_cache(site):
    shutil.rmtree(site.cache)


@pytest.fixture
def probed(site):
    """Opens the adder, and tells whether a process other than the host loaded it."""
    site.add("adder")

    def open_adder(**variables):
        assert site("open", "adder", **variables).stderr == ""
        return len(site.loads()["adder"]) == 2

    return open_adder


def test_a_pass_holds_until_the_library_options_or_driver_change(site, probed):
    assert probed() and not probed()
    with open(site.bundled / "libtenon-adder.so", "ab") as library:
        library.write(b"\0")
    assert probed() and not probed()
    site.configure("backends.options.adder.devices = 1")
    assert probed() and not probed()
    assert probed(ADDER_DRIVER="2.0") and not probed(ADDER_DRIVER="2.0")


def test_a_pass_ends_when_a_library_that_the_plugin_needs_changes(site, build_dir):
    folder = shutil.copytree(build_dir / "tests/plugins/missing-dependency", site.root / "copy")
    site("open", folder)
    os.truncate(folder / "libadder_dependency.so", 4096)
    assert "crashed while its library was loading" in site("open", folder, expect=1).stderr


def test_a_pass_in_process_does_not_spare_a_plugin_the_real_probe(site, probed):
    assert not probed(TENON_PLUGIN_PROBE="in-process")
    assert probed()


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda text: text[:-5],
        lambda text: text.replace(b"format 1", b"format 2"),
        lambda _: bytes(range(256)) * 100,
    ],
)
def test_a_damaged_record_is_replaced(site, probed, damage):
    probed()
    [record] = site.cache.iterdir()
    record.write_bytes(damage(record.read_bytes()))
    assert probed() and not probed()
    assert list(site.cache.iterdir()) == [record]


@pytest.mark.parametrize("home", ["", "/proc/self/status"])
def test_without_a_home_to_write_in_each_start_is_probed(probed, home):
    assert probed(HOME=home) and probed(HOME=home)


def test_a_skipped_probe_is_not_cached(site):
    manifest = site.add("wrong-numbers")
    for which in (manifest, "wrong-numbers"):
        assert site("open", which, "--no-probe")["opened"] == ["wrong-numbers"]
    assert not site.cache.exists()


def test_a_pass_from_release_1_0_does_not_spare_a_plugin(site, probed):
    probed()
    [record] = site.cache.iterdir()
    record.write_text(record.read_text().replace("tenon probe, ", "tenon probe pass, "))
    assert probed()


@pytest.fixture
def refused_afresh(site):
    """Opens a plugin that is refused with those words, and tells whether its code ran."""

    def open_plugin(name, words, **options):
        assert words in site("open", name, expect=1, **options).stderr
        return name in site.loads()

    return open_plugin


@pytest.mark.parametrize(
    "name, words, mode",
    [
        ("wrong-numbers", "known-answer test of add", "spawn"),
        ("wrong-numbers", "known-answer test of add", "in-process"),
        ("crash-on-load", "Segmentation fault", "spawn"),
        ("illegal-instruction", "Illegal instruction", "spawn"),
    ],
)
def test_a_fault_is_cached_until_the_library_or_its_variables_change(
    site, refused_afresh, name, words, mode
):
    site.add(name)

    def ran(**variables):
        return refused_afresh(name, words, TENON_PLUGIN_PROBE=mode, **variables)

    assert ran() and not ran(UNRELATED="1")
    [record] = site.cache.iterdir()
    os.utime(record, (0, 0))
    assert not ran()
    with open(site.bundled / f"libtenon-{name}.so", "ab") as library:
        library.write(b"\0")
    assert ran() and not ran()
    assert ran(CUDA_VISIBLE_DEVICES="3") and not ran(CUDA_VISIBLE_DEVICES="3")
    assert ran(ROCM_PATH="/opt/rocm") and ran(HSA_OVERRIDE_GFX_VERSION="10.3.0")


def test_a_crash_is_forgotten_when_a_library_that_the_plugin_needs_is_mended(site, build_dir):
    original = build_dir / "tests/plugins/missing-dependency"
    folder = shutil.copytree(original, site.root / "copy")
    os.truncate(folder / "libadder_dependency.so", 4096)
    assert "crashed" in site("open", folder, expect=1).stderr
    assert len(list(site.cache.iterdir())) == 1
    shutil.copy(original / "libadder_dependency.so", folder)
    site("open", folder)


def test_a_timeout_is_cached_for_ten_minutes(site, refused_afresh):
    site.add("hang")

    def ran(seconds=1):
        return refused_afresh("hang", "it hung", TENON_PLUGIN_PROBE_TIMEOUT=seconds)

    assert ran() and not ran()
    [record] = site.cache.iterdir()
    for minutes, expected in ((9, False), (11, True)):
        os.utime(record, (time.time() - 60 * minutes,) * 2)
        assert ran() == expected
    assert ran(seconds=1.5)


@pytest.mark.parametrize("mode", ["spawn", "in-process"])
@pytest.mark.parametrize(
    "name, option, words",
    [("adder", "devices = 0", "no device"), ("faulty", "fault = 'no_memory'", "device is full")],
)
def test_a_lack_of_memory_or_of_a_device_is_never_cached(site, name, option, words, mode):
    site.configure(f"backends.options.{name}.{option}")
    assert words in site("open", site.add(name), expect=1, TENON_PLUGIN_PROBE=mode).stderr
    assert not site.cache.exists()


@pytest.mark.parametrize("mode", ["spawn", "in-process"])
def test_a_device_too_small_for_a_large_test_serves_but_its_pass_is_not_cached(site, mode):
    site.configure("[backends.options.faulty]\nfault = 'little_memory'\nonly = 'add'")
    assert site("open", site.add("faulty"), TENON_PLUGIN_PROBE=mode)["opened"] == ["faulty"]
    assert not site.cache.exists()


@pytest.mark.full
def test_the_deadline_is_for_each_test_and_not_for_the_whole_probe(site):
    # The adder has five tests. They outlast the deadline, and the host's grace of 5 s after it.
    result = site("open", site.add("adder"), ADDER_SLOW=2500, TENON_PLUGIN_PROBE_TIMEOUT=6)
    assert result["opened"] == ["adder"]


def test_a_probe_that_is_killed_as_if_for_memory_is_not_cached(site):
    site.add("hang")
    command = site.command("open", "hang")
    with subprocess.Popen(command, env=site.env, stderr=subprocess.PIPE, text=True) as host:
        trace = site.root / "trace"
        worker = wait_until(lambda: trace.exists() and trace.read_text().split()[1:])[0]
        os.kill(int(worker), signal.SIGKILL)
        assert "Killed" in host.stderr.read()
    assert not site.cache.exists()


def test_a_crash_under_a_cap_on_memory_is_not_cached(site):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 46, 1 << 46))

    assert "crashed" in site("open", site.add("crash-on-load"), expect=1, prepare=cap).stderr
    assert not site.cache.exists()


def test_in_process_mode_needs_no_program(site, probed):
    site.probe.unlink()
    error = site("open", "adder", expect=1).stderr
    assert str(site.probe) in error and "TENON_PLUGIN_PROBE=in-process" in error
    assert not probed(TENON_PLUGIN_PROBE="in-process")
    error = site(
        "open", site.add("wrong-numbers"), expect=1, TENON_PLUGIN_PROBE="in-process"
    ).stderr
    assert "known-answer test of add" in error


@pytest.mark.parametrize("script", ["exit 0", "echo hello", "exec yes"])
def test_a_program_that_gives_no_answer_passes_nothing(site, script):
    site.probe.unlink()
    site.probe.write_text(f"#!/bin/sh\n{script}\n")
    site.probe.chmod(0o755)
    assert "gave no answer" in site("open", "reference", expect=1).stderr


@pytest.mark.parametrize(
    "prepare",
    [
        lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
        lambda: signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()),
        lambda: os.close(0),
    ],
    ids=["ignores SIGCHLD", "blocks signals", "has closed stdin"],
)
def test_whatever_the_application_has_set_up(site, computes, prepare):
    site.add("crash-on-load")
    site.add("adder")
    result = computes(site("run", prepare=prepare), "adder", "reference")
    assert "Segmentation fault" in result.stderr


def test_a_plugins_output_reaches_neither_the_user_nor_the_protocol(site):
    result = site("open", site.add("wrong-numbers"), expect=1, ADDER_NOISY=1)
    assert "known-answer test of add" in result.stderr
    assert "pass\n" not in result.stdout + result.stderr
