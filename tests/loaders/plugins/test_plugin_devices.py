"""Each device of a plugin gets its own verdict from the probe."""

import os
import time

import pytest

MODES = ["spawn", "in-process"]
REASONS = {"c": "Segmentation fault", "h": "it hung", "m": "it is full", "u": "it is too old"}


@pytest.fixture(autouse=True)
def faults(site):
    """A file with a letter for each of the adder's two devices, as adder.c describes."""
    site.add("adder")
    site.configure("backends.options.adder.devices = 2")
    file = site.root / "faults"
    file.write_text("..")
    site.env["ADDER_FAULTS"] = str(file)
    return file


@pytest.fixture
def listed(site):
    """The reason of each refused device, and the devices that had to be probed to tell."""

    def list_devices(**variables):
        site.loads()
        refused = dict(line.split("\t") for line in site("list", **variables)["device"])
        return refused, {int(name[-1]) for name in site.loads() if name.startswith("device-")}

    return list_devices


@pytest.mark.parametrize("mode", MODES)
def test_a_device_that_adds_wrongly_is_refused_alone(site, computes, listed, mode):
    site.configure("[backends.options.adder]\ndevices = 2\nsecond = 'broken'")
    site.env["TENON_PLUGIN_PROBE"] = mode
    refused, probed = listed()
    assert list(refused) == ["adder:1"] and probed == {0, 1}
    assert "adder:1 fails the known-answer test" in refused["adder:1"]
    assert listed() == (refused, set())

    result = computes(site("run"), "adder:0", "reference")
    assert result["candidate"] == ["adder:0", "reference"]
    assert f"adder:1 (an adding machine) is not used: {refused['adder:1']}" in result.stderr
    asked = site("run", expect=1, TENON_BACKEND="adder:1,reference").stderr
    assert "TENON_BACKEND" in asked and refused["adder:1"] in asked
    assert site("run", TENON_BACKEND="adder:0,reference").stderr == ""


@pytest.mark.parametrize("fault", "cmu")
def test_the_device_after_a_refused_one_keeps_its_index(site, computes, faults, fault):
    faults.write_text(f"{fault}.")
    for choice in [{}, {"TENON_BACKEND": "adder,reference"}]:
        result = computes(site("run", **choice), "adder:1", "reference")
        assert result.stderr.count("adder:0") == 1 and REASONS[fault] in result.stderr
    computes(site("run", TENON_BACKEND="adder:1,reference"), "adder:1", "reference")
    assert REASONS[fault] in site("run", expect=1, TENON_BACKEND="adder:0,reference").stderr


@pytest.mark.parametrize("fault", "cu")
def test_a_lasting_fault_is_cached_until_a_variable_may_reorder_the_devices(listed, faults, fault):
    faults.write_text(f"{fault}.")
    refused, _ = listed()
    faults.write_text(f".{fault}")
    assert listed() == (refused, set())
    refused, probed = listed(CUDA_VISIBLE_DEVICES="1,0")
    assert list(refused) == ["adder:1"] and probed == {0, 1}


@pytest.mark.parametrize("mode", MODES)
def test_a_full_device_is_probed_again_alone_until_it_passes(site, listed, faults, mode):
    site.env["TENON_PLUGIN_PROBE"] = mode
    faults.write_text(".m")
    refused, _ = listed()
    assert "it is full" in refused["adder:1"]
    assert listed() == (refused, {1})
    faults.write_text("..")
    assert listed() == ({}, {1})
    assert listed() == ({}, set())


def test_a_device_that_hangs_is_refused_for_ten_minutes(site, listed, faults):
    site.env["TENON_PLUGIN_PROBE_TIMEOUT"] = "2"
    faults.write_text("h.")
    refused, _ = listed()
    assert list(refused) == ["adder:0"] and "it hung" in refused["adder:0"]
    faults.write_text("..")
    assert listed() == (refused, set())
    for record in site.cache.iterdir():
        os.utime(record, (time.time() - 11 * 60,) * 2)
    assert listed() == ({}, {0})


def test_a_running_host_takes_a_device_that_has_recovered(site, computes, faults):
    faults.write_text("m.")
    with site.host() as run:
        computes(run(), "adder:1", "reference")
        faults.write_text("..")
        computes(run(), "adder:0", "reference")


@pytest.mark.parametrize(("letters", "is_cached"), [("cu", True), ("cm", False)])
def test_a_plugin_with_no_device_left_is_refused_and_not_loaded(site, faults, letters, is_cached):
    faults.write_text(letters)
    first, second = site("open", "adder", expect=1).stderr.split("; device 1: ")
    assert "device 0: it crashed" in first and REASONS[letters[1]] in second
    loads = site.loads()
    assert set(loads["adder"]) == {*loads["device-0"], *loads["device-1"]}
    site("open", "adder", expect=1)
    assert (site.loads() == {}) == is_cached


@pytest.mark.parametrize("failed", ["0,1", "7", "x", ""])
def test_a_damaged_list_of_failed_devices_is_probed_again(site, listed, faults, failed):
    faults.write_text(".u")
    refused, _ = listed()
    for record in site.cache.glob("adder-*"):
        record.write_text(record.read_text().replace("except 1", f"except {failed}"))
    assert listed() == (refused, {0, 1})


def test_a_crash_at_shutdown_still_refuses_the_plugin(site, faults):
    site.configure("backends.options.crash-on-exit.devices = 2")
    faults.write_text(".u")
    assert "crashed while shutting down" in site("open", site.add("crash-on-exit"), expect=1).stderr
