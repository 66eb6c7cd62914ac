"""Each bad plugin gets its own refusal, while the host lives and computes on the others."""

from pathlib import Path

import pytest

FAULTS = {
    "wrong-major": ["libtenon-wrong-major.so is built for backend ABI", "this host has"],
    "no-entry": ["lacks the symbol tenon_backend_entry"],
    "unresolved-symbol": ["undefined symbol: function_of_another_library"],
    "missing-dependency": ["libadder_dependency.so", "No such file"],
    "crash-on-load": ["crashed while its library was loading", "Segmentation fault"],
    "crash-on-exit": ["crashed while shutting down", "Aborted"],
    "exit-on-start": ["exited with status 0 while starting"],
    "illegal-instruction": ["crashed in the known-answer tests", "Illegal instruction"],
    "wrong-numbers": ["fails the known-answer test of add"],
}


@pytest.fixture
def refused(site, computes):
    def check(manifest, *words, **variables):
        refusal = site.refusals(**variables)[manifest]
        for word in words:
            assert word in refusal
        assert refusal in computes(site("run", **variables), "reference").stderr
        asked = site("run", expect=1, TENON_BACKEND=f"{manifest.stem},reference", **variables)
        assert "TENON_BACKEND" in asked.stderr and refusal in asked.stderr

    return check


@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_library(site, refused, name):
    refused(site.add(name), *FAULTS[name])


def test_a_hang_is_ended(site, refused):
    site("open", "reference")  # Only the plugin that hangs is to meet the short deadline.
    refused(site.add("hang"), "it hung", "timed out after 1 s", TENON_PLUGIN_PROBE_TIMEOUT=1)
    processes = site.loads()["hang"]
    assert not [process for process in processes if Path(f"/proc/{process}").exists()]


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"abi": "7.0"}, ["libtenon-adder.so is built for backend ABI 7.0, but this host has"]),
        ({"format": 2}, ["manifest format 2", "update Tenon"]),
        ({"architecture": "riscv64"}, ["built for riscv64"]),
        ({"cpu_features": ["avx9000"]}, ["avx9000", "cannot detect"]),
        ({"library": "libabsent.so"}, ["libabsent.so is missing"]),
        ({"library": "../libtenon-adder.so"}, ["adder.toml:6", "beside the manifest"]),
        ({"group": "../up"}, ["adder.toml:3", "a name made of"]),
        ({"abi": 1}, ["abi must be a string"]),
        ({"evidence": "hearsay"}, ["compiled, emulated, device"]),
        ({"version": ()}, ["lacks the key version"]),
    ],
)
def test_a_bad_manifest_runs_no_code(site, refused, changes, words):
    refused(site.add("adder", **changes), *words)
    assert site.loads() == {}


def test_a_cpu_without_the_instructions_runs_no_code(site, refused):
    lacking = site("features")["lacks"]
    if not lacking:
        pytest.skip("this CPU has every feature that the host can detect")
    manifest = site.add("adder", cpu_features=lacking[:1])
    refused(manifest, f"needs {lacking[0]}, which this CPU")
    assert lacking[0] in site("open", manifest, "--no-probe", expect=1).stderr
    assert site.loads() == {}


def test_cpu_features_are_those_that_linux_reports(site):
    reported = set(Path("/proc/cpuinfo").read_text().split())
    features = site("features")
    assert features["has"] and set(features["has"]) <= reported
    assert not set(features["lacks"]) & reported
    respelled = [name.upper().replace("_", ".") for name in features["has"]]
    assert site("open", site.add("adder", cpu_features=respelled))["opened"] == ["adder"]


def test_a_library_left_by_an_older_install(site, refused):
    site("open", site.add("adder"))  # A cached pass does not excuse it.
    refused(site.add("adder", version="2.0.0"), "libtenon-adder.so is adder 1.2.3", "adder 2.0.0")


def test_the_manifest_of_another_plugin(site, refused):
    site.add("newer-minor").unlink()
    manifest = site.add("adder", library="libtenon-newer-minor.so")
    refused(manifest, "is newer-minor 1.2.3, but its manifest says adder")


@pytest.mark.parametrize(
    "keep, tail, words",
    [
        (0, b"", "is not a shared library"),
        (0, b"<html>Not found</html>", "is not a shared library"),
        (100, b"", "does not load"),
        (4096, b"", "load"),
    ],
)
def test_a_file_that_is_no_library(site, refused, keep, tail, words):
    manifest = site.add("adder")
    library = site.bundled / "libtenon-adder.so"
    library.write_bytes(library.read_bytes()[:keep] + tail)
    refused(manifest, words)


def test_a_manifest_that_is_no_toml(site, refused):
    manifest = site.add("adder")
    manifest.write_text("format = 1\nname = ")
    refused(manifest, "adder.toml:2: not valid TOML")


@pytest.mark.parametrize(
    "options, words",
    [
        ("colour = 'red'", "no such option"),
        ("devices = 'endless'", "adder lists over 256 devices"),
    ],
)
@pytest.mark.parametrize("mode", ["spawn", "in-process"])
def test_a_device_that_fails(site, refused, options, words, mode):
    site.configure(f"[backends.options.adder]\n{options}")
    refused(site.add("adder"), words, TENON_PLUGIN_PROBE=mode)


@pytest.mark.parametrize("mode", ["spawn", "in-process"])
def test_no_device_is_an_error_only_if_it_was_asked_for(site, computes, mode):
    site.configure("[backends.options.adder]\ndevices = 0")
    manifest = site.add("adder")
    refusal = "no device: the driver is absent"
    assert site.refusals(TENON_PLUGIN_PROBE=mode)[manifest] == refusal
    assert computes(site("run", TENON_PLUGIN_PROBE=mode), "reference").stderr == ""
    asked = site("run", expect=1, TENON_BACKEND="adder,reference", TENON_PLUGIN_PROBE=mode)
    assert refusal in asked.stderr


def test_a_newer_minor_with_longer_tables_loads(site, computes):
    major = site("list")["plugin"][0].split("\t")[2].partition(".")[0]
    site.add("newer-minor", abi=f"{major}.99", key_of_a_later_host=True)
    assert computes(site("run"), "newer-minor", "reference").stderr == ""


def test_all_of_them_at_once(site, computes):
    for name in FAULTS:
        site.add(name)
    site.add("adder", priority=2)
    result = computes(site("run"), "adder", "reference")
    assert result.stderr.count("is not used") == len(FAULTS)
