"""The tarball, the .deb packages and a fresh clone each run the main job outside the checkout."""

import fnmatch
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from support.server import Server
from support.tiny_model_folder import write_tiny_model

UNIT = Path("usr/lib/systemd/system/tenon.service")


@pytest.fixture(scope="module")
def packages(run, build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", folder)
    return folder


@pytest.fixture(scope="module")
def debs(run, packages):
    return {run("dpkg-deb", "-f", deb, "Package").strip(): deb for deb in packages.glob("*.deb")}


@pytest.fixture(scope="module")
def contents(run, debs, tmp_path_factory):
    """The files and links of each package."""
    files = {}
    for name, deb in debs.items():
        root = tmp_path_factory.mktemp(name)
        run("dpkg-deb", "--extract", deb, root)
        files[name] = {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}
    return files


@pytest.fixture(scope="module")
def system(run, debs, tmp_path_factory):
    """A root folder with the packages that it takes to run a model."""
    root = tmp_path_factory.mktemp("system")
    for name in debs.keys() - {"tenon-sdk", "tenon-plugin-reference"}:
        run("dpkg-deb", "--extract", debs[name], root)
    return root


def test_the_host_the_sdk_and_each_plugin_are_apart(contents, build_dir):
    plugins = [manifest.stem for manifest in build_dir.glob("lib/tenon/plugins/*.toml")]
    assert set(contents) == {"tenon", "tenon-sdk", *(f"tenon-plugin-{name}" for name in plugins)}
    assert {"usr/bin/tenon", "usr/lib/tenon/tenon-probe", str(UNIT)} <= contents["tenon"]
    assert {"usr/include/tenon/tenon.h", "usr/lib/libtenon.so"} <= contents["tenon-sdk"]
    for name in plugins:
        assert contents[f"tenon-plugin-{name}"] == {
            f"usr/lib/tenon/plugins/{name}.toml",
            f"usr/lib/tenon/plugins/libtenon-{name}.so",
            f"usr/share/doc/tenon-plugin-{name}/copyright",
        }
    owners = Counter(file for files in contents.values() for file in files)
    assert [file for file, count in owners.items() if count > 1] == []


def test_dependencies(run, debs):
    def field(package, name):
        text = run("dpkg-deb", "-f", debs[package], name)
        return set(re.findall(r"(?:^|, )([^\s,]+)", text))

    libraries = {
        "libboost-url1.81.0",
        "libc6",
        "libcurl4",
        "libhwloc15",
        "libprometheus-cpp-core1.0",
    }
    assert libraries <= field("tenon", "Depends")
    assert field("tenon-sdk", "Depends") == {"tenon"}
    runtime = {"libc6", "libgcc-s1", "libstdc++6"}
    assert field("tenon-plugin-reference", "Depends") - runtime == field("tenon", "Provides")


def test_apt_can_install_them(run, debs):
    plan = run("apt-get", "install", "--simulate", "--reinstall", *debs.values())
    assert set(debs) <= set(re.findall(r"^Inst (\S+)", plan, re.MULTILINE))


def test_the_debs_run_the_main_job_without_the_sdk(system, assert_runs_main_job):
    assert_runs_main_job(system / "usr/bin/tenon")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit_and_finds_it_confined(run, system, tmp_path):
    """A key that systemd does not know is only a warning, so any output is a failure."""
    unit = tmp_path / UNIT.name
    unit.write_text((system / UNIT).read_text().replace("=tenon ", f"={system}/usr/bin/tenon "))
    assert run("sh", "-c", 'systemd-analyze verify "$0" 2>&1', unit) == ""
    run("systemd-analyze", "security", "--offline=true", "--threshold=15", unit)


def test_the_unit_allows_gpus_and_no_other_device(system):
    settings = re.findall(r"^(\w+)=(.*)", (system / UNIT).read_text(), re.MULTILINE)
    assert "PrivateDevices" not in dict(settings)
    assert dict(settings)["DevicePolicy"] == "closed"
    patterns = [value.split()[0] for key, value in settings if key == "DeviceAllow"]

    # Names in /proc/devices. NVIDIA's driver has had both of the first two.
    gpus = {"nvidia", "nvidia-frontend", "nvidiactl", "nvidia-uvm", "nvidia-caps", "kfd", "drm"}
    others = {"mem", "misc", "input", "nvme", "video4linux", "fb", "tty"}
    names = [f"char-{name}" for name in gpus | others]
    assert {name[5:] for each in patterns for name in fnmatch.filter(names, each)} == gpus


@pytest.mark.skipif(not shutil.which("systemd-sysusers"), reason="systemd is not installed")
def test_the_package_makes_the_units_groups(run, debs, system, tmp_path):
    assert "systemd-sysusers tenon.conf" in run("dpkg-deb", "--info", debs["tenon"], "postinst")
    (tmp_path / "etc").mkdir()
    run("systemd-sysusers", f"--root={tmp_path}", system / "usr/lib/sysusers.d/tenon.conf")
    made = re.findall(r"^\w+", (tmp_path / "etc/group").read_text(), re.MULTILINE)
    wanted = re.search(r"^SupplementaryGroups=(.*)", (system / UNIT).read_text(), re.MULTILINE)
    assert sorted(made) == wanted[1].split()


def test_the_units_command_serves_the_manuals_config(system, build_dir, tmp_path, monkeypatch):
    """With the unit's variables and no others, though outside its sandbox."""
    text = (system / UNIT).read_text().replace("%E", f"{tmp_path}/etc")
    unit = dict(re.findall(r"^(\w+)=(.*)", text.replace("%C", f"{tmp_path}/cache"), re.MULTILINE))
    manual = (system / "usr/share/doc/tenon/docs/server.md").read_text()
    config = re.search("```toml\n(.*?)```", manual.split("## Run under systemd")[1], re.DOTALL)[1]
    model = write_tiny_model(build_dir, tmp_path / "model", script="Paris")
    (tmp_path / "etc/tenon").mkdir(parents=True)
    (tmp_path / "etc/tenon/tenon.toml").write_text(re.sub('chat=[^"]+', f"chat={model}", config))

    program, command, *flags = unit["ExecStart"].split()
    assert (program, command) == ("tenon", "serve")
    for name in list(os.environ):
        monkeypatch.delenv(name)
    variables = dict(each.split("=") for each in unit["Environment"].split())
    with Server(system / "usr", *flags, api_key="secret", env=variables) as server:
        body = {"model": "chat", "messages": [{"role": "user", "content": "?"}], "temperature": 0}
        assert "Paris" in server.post("/v1/chat/completions", body).text
        assert "<title>Tenon</title>" in server.get("/").text
    assert os.listdir(tmp_path / "cache") == [unit["CacheDirectory"]]


def test_the_tarball_runs_the_main_job(run, packages, tmp_path, assert_runs_main_job):
    (tarball,) = packages.glob("*.tar.gz")
    run("tar", "-xf", tarball, "-C", tmp_path)
    (top,) = tmp_path.iterdir()
    assert_runs_main_job(top / "bin/tenon")


@pytest.mark.full
def test_a_clone_runs_the_quick_start(run, pytestconfig, tmp_path, assert_runs_main_job):
    """It builds what is committed, not what is in the working tree."""
    clone = tmp_path / "clone"
    run("git", "clone", "--quiet", pytestconfig.rootpath.as_uri(), clone)
    assert run(clone / "scripts/quickstart.sh", "Name a colour.", timeout=3600).strip()
    assert_runs_main_job(clone / "build/bin/tenon")
