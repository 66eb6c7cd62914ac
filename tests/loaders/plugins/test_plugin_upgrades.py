"""Plugins that are upgraded or removed while a host runs."""

import shutil

import pytest

NAMED = {"TENON_BACKEND": "adder,reference"}


@pytest.fixture(params=["installed", "replaced"])
def release(request, site):
    """Puts a version of the adder in place, by `plugin install` or as a package manager does."""
    versions = iter([b"1.2.3", b"1.2.4"])

    def publish():
        version = next(versions)
        manifest = site.add("adder", site.root / "download", version=version.decode())
        library = manifest.with_name("libtenon-adder.so")
        library.write_bytes(library.read_bytes().replace(b"1.2.3\0", version + b"\0"))
        if request.param == "installed":
            site("install", manifest)
        else:
            for file in (library, manifest):
                file.rename(site.bundled / file.name)
        return request.param

    publish()
    return publish


def test_a_host_that_has_not_loaded_it_takes_the_new_version(site, release, computes):
    with site.host(**NAMED) as run:
        release()
        computes(run(), "adder", "reference")


def test_a_host_goes_on_with_what_it_loaded_or_says_to_restart(site, release, computes):
    with site.host(**NAMED) as run:
        computes(run(), "adder", "reference")
        how = release()
        computes(run(), "adder", "reference")
        assert "restart the program" in run("tuned")["error"][0]
        if how == "installed":
            computes(run("fresh"), "adder", "reference")
        else:
            assert "restart the program" in run("fresh")["error"][0]


def test_a_host_takes_a_mended_plugin_that_it_had_refused(site, computes):
    site.add("adder", version="0.0.1")
    with site.host(**NAMED) as run:
        assert "its manifest says adder 0.0.1" in run()["error"][0]
        site.add("adder")
        computes(run(), "adder", "reference")


def test_a_host_forgets_a_plugin_that_was_removed_before_it_was_needed(site, computes):
    site("install", site.add("adder", site.root / "download"))
    with site.host() as run:
        site("remove", "adder")
        computes(run(), "reference")


def test_a_host_tries_a_plugin_again_once_what_it_lacked_is_there(site, build_dir, computes):
    site.add("missing-dependency")
    with site.host(TENON_BACKEND="missing-dependency,reference") as run:
        assert "does not load" in run()["error"][0]
        built = build_dir / "tests/plugins/missing-dependency"
        shutil.copy(built / "libadder_dependency.so", site.bundled)
        computes(run(), "missing-dependency", "reference")
