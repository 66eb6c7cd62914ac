"""The tarball, the .deb packages and a fresh clone each run the main job outside the checkout."""

import re
from collections import Counter

import pytest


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


def test_the_host_the_sdk_and_each_plugin_are_apart(contents, build_dir):
    plugins = [manifest.stem for manifest in build_dir.glob("lib/tenon/plugins/*.toml")]
    assert set(contents) == {"tenon", "tenon-sdk", *(f"tenon-plugin-{name}" for name in plugins)}
    assert {"usr/bin/tenon", "usr/lib/tenon/tenon-probe"} <= contents["tenon"]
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

    assert {"libc6", "libcurl4", "libhwloc15"} <= field("tenon", "Depends")
    assert field("tenon-sdk", "Depends") == {"tenon"}
    runtime = {"libc6", "libgcc-s1", "libstdc++6"}
    assert field("tenon-plugin-reference", "Depends") - runtime == field("tenon", "Provides")


def test_apt_can_install_them(run, debs):
    plan = run("apt-get", "install", "--simulate", "--reinstall", *debs.values())
    assert set(debs) <= set(re.findall(r"^Inst (\S+)", plan, re.MULTILINE))


def test_the_debs_run_the_main_job_without_the_sdk(run, debs, tmp_path, assert_runs_main_job):
    for name in debs.keys() - {"tenon-sdk", "tenon-plugin-reference"}:
        run("dpkg-deb", "--extract", debs[name], tmp_path)
    assert_runs_main_job(tmp_path / "usr/bin/tenon")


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
